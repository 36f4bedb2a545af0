if(NOT GLASSHEAP_CLI)
  return()
endif()

gh_add_program(outputs_toucher toucher.c)
gh_add_pytests(CLI)
