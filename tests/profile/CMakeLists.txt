set(profiler gh_profile_checked gh_base_checked)
set(folder ${PROJECT_SOURCE_DIR}/src/profile)

gh_add_cmocka(profile_depot SOURCES test_depot.c LIBRARIES ${profiler})
gh_add_cmocka(profile_samples SOURCES test_samples.c LIBRARIES ${profiler} m)
gh_add_cmocka(profile_watch SOURCES test_watch.c LIBRARIES ${profiler} m)
gh_add_cmocka(profile_eh_frame SOURCES test_eh_frame.c LIBRARIES ${profiler})
gh_add_cmocka(profile_cold_history SOURCES test_cold_history.c LIBRARIES gh_cli)
gh_add_fuzzer(profile_fuzz_eh_frame RUNS 100000
  SOURCES fuzz_eh_frame.c ${folder}/eh_frame.c ${folder}/cfi.c ${folder}/cursor.c)

gh_add_program(profile_unwind_cases unwind_cases.c)
target_link_libraries(profile_unwind_cases PRIVATE gh_profile gh_base)
target_link_options(profile_unwind_cases PRIVATE -Wl,-z,now)
gh_add_program(profile_throw throw.cpp)
gh_add_program(profile_sites sites.c)
gh_add_program(profile_cold cold.c)
gh_add_program(profile_threads threads.c)
target_link_libraries(profile_threads PRIVATE ${profiler})

add_library(profile_compare MODULE compare_backtrace.c)
target_link_libraries(profile_compare PRIVATE gh_profile gh_base)
set_target_properties(profile_compare PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

gh_add_pytests()
