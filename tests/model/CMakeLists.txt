gh_add_pytests()
