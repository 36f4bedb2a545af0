gh_add_pytests(CLI)
