gh_add_plugin(stress_ng_shim stress_ng_shim.c)
gh_add_pytests()
