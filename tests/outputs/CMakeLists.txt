if(NOT GLASSHEAP_CLI)
  return()
endif()

gh_add_program(outputs_toucher toucher.c)
gh_add_program(outputs_subject subject.c)
target_compile_options(outputs_subject PRIVATE -g -fno-optimize-sibling-calls)
gh_add_cmocka(outputs_export SOURCES export_test.c LIBRARIES gh_cli)
gh_add_pytests(CLI)
