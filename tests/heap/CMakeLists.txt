set(heap gh_heap_checked gh_base_checked)

# The real entry points, under the names of renamed.h.
set(entry allocate.c guarding.c malloc.c misuse.c misuse_text.c start.c tuning.c)
list(TRANSFORM entry PREPEND ${PROJECT_SOURCE_DIR}/src/entry/)
add_library(gh_renamed OBJECT ${entry} no_operators.c)
set_target_properties(gh_renamed PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(gh_renamed PUBLIC GH_CHECKED)
target_compile_options(gh_renamed PRIVATE ${GH_LIBRARY_FLAGS} PUBLIC -include ${CMAKE_CURRENT_SOURCE_DIR}/renamed.h)

gh_add_cmocka(heap_parts SOURCES test_parts.c LIBRARIES ${heap} m)
gh_add_cmocka(heap_policy SOURCES test_policy.c LIBRARIES ${heap})
gh_add_cmocka(heap_books SOURCES test_books.c LIBRARIES gh_renamed gh_profile_checked ${heap} m)
gh_add_cmocka(heap_races SOURCES test_races.c LIBRARIES gh_renamed gh_profile_checked ${heap})
gh_add_program(heap_stress stress.c)
target_link_libraries(heap_stress PRIVATE gh_renamed gh_profile_checked ${heap})
gh_add_program(heap_failing_calls failing_calls.c)
target_link_libraries(heap_failing_calls PRIVATE glassheap_checked)
target_compile_definitions(heap_failing_calls PRIVATE GH_CHECKED)

gh_add_pytests()
