gh_add_program(web_server server.c)
gh_add_program(web_many_sites many_sites.c)
gh_add_program(web_paths paths.c)
# Unoptimised, so that no function is merged with another or loses its frame.
target_compile_options(web_server PRIVATE -O0)
target_compile_options(web_many_sites PRIVATE -O0)
target_compile_options(web_paths PRIVATE -O0 -g)
gh_add_pytests(CLI)

add_test(NAME web/tools COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target web_tools)
set_tests_properties(web/tools PROPERTIES FIXTURES_SETUP web_tools RUN_SERIAL ON)
add_test(NAME web/browser COMMAND npm test --silent WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/web)
set_tests_properties(web/browser PROPERTIES FIXTURES_REQUIRED web_tools TIMEOUT 900
                     ENVIRONMENT GLASSHEAP_BUILD=${PROJECT_BINARY_DIR})
