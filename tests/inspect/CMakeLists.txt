gh_add_cmocka(test_made_up_process SOURCES test_made_up_process.c fake_process.c LIBRARIES gh_inspect gh_base)
gh_add_cmocka(test_typed_source SOURCES test_typed_source.c fake_process.c LIBRARIES gh_inspect gh_base)
gh_add_cmocka(test_recount SOURCES test_recount.c LIBRARIES gh_inspect gh_base)

file(GLOB collector CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/inspect/*.c ${PROJECT_SOURCE_DIR}/src/base/*.c)
gh_add_fuzzer(fuzz_proc SOURCES fuzz_proc.c fake_process.c ${collector} CORPUS proc_seeds RUNS 2000)
gh_add_fuzzer(fuzz_books SOURCES fuzz_books.c fake_process.c ${collector} CORPUS books_seeds RUNS 1500)

gh_add_program(older_kernel older_kernel.c)
gh_add_program(grower grower.c)
gh_add_program(known_memory known_memory.c)
gh_add_program(known_memory_static known_memory.c)
target_link_libraries(known_memory_static PRIVATE glassheap_static -static -s -Wl,--gc-sections)
gh_add_pytests(CLI)
