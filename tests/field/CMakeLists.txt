gh_add_scenarios(field threads.c memory.c host.c)
gh_add_scenarios(field_own_operators own_operators.cc)
gh_add_scenarios(field_fortified fortified.c)
target_compile_options(field_fortified PRIVATE -O2 -fbuiltin -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3)

add_library(field_locking SHARED locking_library.c)
target_compile_options(field_locking PRIVATE -fno-builtin)
gh_add_scenarios(field_forks forks.c)
target_link_libraries(field_forks PRIVATE field_locking)

gh_add_plugin(field_wrapper wrapper.c)
gh_add_plugin(field_plugin plugin.cc)
gh_add_plugin(field_linked_plugin plugin.cc)
target_link_libraries(field_linked_plugin PRIVATE glassheap_shared)

gh_add_pytests()
