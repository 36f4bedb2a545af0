gh_add_scenarios(scudo_client client.c ../misuse/frees.c ../misuse/overflows.c ../misuse/operators.cc)

gh_add_scenarios(scudo_client_with_defaults client.c defaults.c ../misuse/operators.cc)
set_target_properties(scudo_client_with_defaults PROPERTIES ENABLE_EXPORTS ON)

gh_add_pytests()
