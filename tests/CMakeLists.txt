# Each folder with a CMakeLists.txt adds its own tests through the functions below.

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(GH_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# gh_add_program(NAME SOURCES...): a program for tests to run, built as build/tests/bin/NAME.
function(gh_add_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name} PRIVATE -fno-builtin)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

# gh_add_cmocka(NAME SOURCES files... LIBRARIES targets...): a cmocka test.
function(gh_add_cmocka name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  gh_add_program(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA ${ARG_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT GLASSHEAP_BUILD=${PROJECT_BINARY_DIR})
endfunction()

# gh_add_pytests(): each test_*.py of this folder as one test. GLASSHEAP_BUILD names the build folder.
function(gh_add_pytests)
  file(GLOB files CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/test_*.py)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    add_test(NAME ${folder}/${name} COMMAND ${GH_PYTHON} -B -m pytest -q -p no:cacheprovider ${file})
    set_tests_properties(${folder}/${name} PROPERTIES TIMEOUT 900
                         ENVIRONMENT GLASSHEAP_BUILD=${PROJECT_BINARY_DIR})
  endforeach()
endfunction()

file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
