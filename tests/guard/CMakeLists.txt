gh_add_scenarios(guarded accesses.c pool.c signals.c supply.c)
target_compile_options(guarded PRIVATE -O1 -g)
gh_add_pytests()
