gh_add_cmocka(base_parse SOURCES parse_test.c LIBRARIES gh_base)
gh_add_cmocka(base_print SOURCES print_test.c LIBRARIES gh_base)

gh_add_program(options_host options_host.c)
target_link_libraries(options_host PRIVATE gh_base)
gh_add_pytests()

file(GLOB parsers ${PROJECT_SOURCE_DIR}/src/base/option*.c ${PROJECT_SOURCE_DIR}/src/base/p*.c
     ${PROJECT_SOURCE_DIR}/src/base/libc.c)
gh_add_fuzzer(options_fuzzer SOURCES options_fuzzer.c ${parsers} CORPUS ${CMAKE_CURRENT_SOURCE_DIR}/options_corpus
              RUNS 5000)
