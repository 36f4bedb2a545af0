set(heap gh_heap_checked gh_base_checked)

gh_add_cmocka(heap_parts SOURCES test_parts.c LIBRARIES ${heap} m)
gh_add_cmocka(heap_books SOURCES test_books.c core.c LIBRARIES ${heap} m)
gh_add_program(heap_stress stress.c core.c)
target_link_libraries(heap_stress PRIVATE ${heap})
gh_add_program(heap_failing_calls failing_calls.c)
target_link_libraries(heap_failing_calls PRIVATE glassheap_checked)
target_compile_definitions(heap_failing_calls PRIVATE GH_CHECKED)

gh_add_pytests()
