gh_add_program(jail jail.c)
gh_add_program(marking_threads marking_threads.c)
gh_add_program(many_stacks many_stacks.c)
gh_add_pytests(CLI)
