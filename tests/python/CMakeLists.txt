gh_add_plugin(python_helper helper.c)
gh_add_program(python_host host.c)
gh_add_cmocka(python_source SOURCES test_source.c LIBRARIES gh_cli)
gh_add_fuzzer(python_fuzz_texts RUNS 30000 FLAGS -liberty
  SOURCES fuzz_texts.c ${PROJECT_SOURCE_DIR}/src/cli/symbols/python_source.c
          ${PROJECT_SOURCE_DIR}/src/cli/common/memory.c ${PROJECT_SOURCE_DIR}/src/profile/python_lines.c)

gh_add_pytests(CLI)
