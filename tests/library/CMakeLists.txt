gh_add_scenarios(contracts malloc_family.c operators.cc guest.c)

# The same scenarios, linked with the library in each way.
foreach(way shared static all_static)
  gh_add_scenarios(contracts_${way} malloc_family.c operators.cc guest.c)
endforeach()
target_link_libraries(contracts_shared PRIVATE glassheap_shared)
target_link_libraries(contracts_static PRIVATE glassheap_static)
target_link_libraries(contracts_all_static PRIVATE glassheap_static -static)

gh_add_pytests()
