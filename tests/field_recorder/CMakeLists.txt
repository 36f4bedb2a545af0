# These run the program that tests/recorder builds.
gh_add_pytests(CLI)
