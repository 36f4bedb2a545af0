gh_add_scenarios(misuse frees.c limits.c overflows.c operators.cc strict.c unsteerable.c)
gh_add_pytests()
