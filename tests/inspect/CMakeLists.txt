gh_add_cmocka(test_made_up_process SOURCES test_made_up_process.c fake_process.c LIBRARIES gh_inspect gh_base)

file(GLOB collector CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/inspect/*.c ${PROJECT_SOURCE_DIR}/src/base/*.c)
gh_add_fuzzer(fuzz_proc SOURCES fuzz_proc.c fake_process.c ${collector} CORPUS proc_seeds RUNS 3000)
gh_add_fuzzer(fuzz_books SOURCES fuzz_books.c fake_process.c ${collector} RUNS 3000)
