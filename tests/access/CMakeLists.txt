# The tests compile these again with `glassheap cc`. The plain builds show that the same source needs no glassheap.
gh_add_program(access_lines lines.c)
gh_add_program(access_life life.c)
gh_add_program(access_structs structs.c)
gh_add_program(access_classes classes.cc)
gh_add_program(access_particles ${PROJECT_SOURCE_DIR}/examples/particles.c)
gh_add_pytests(CLI)
