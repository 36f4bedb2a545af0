# Each folder with a CMakeLists.txt adds its own tests through the functions below.

option(GLASSHEAP_SANITIZE "Build the glassheap command with ASan and UBSan" OFF)

cmake_policy(VERSION 3.20)
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(GH_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# The command shares gh_base and gh_inspect with the library, which cannot run under ASan, so it gets copies of
# its own. ASan is linked statically, because the tests also run the command with LD_PRELOAD set.
if(GLASSHEAP_SANITIZE)
  get_target_property(sources gh_cli SOURCES)
  list(FILTER sources EXCLUDE REGEX "TARGET_OBJECTS:.*gh_(base|inspect)")
  file(GLOB shared CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/base/*.c ${PROJECT_SOURCE_DIR}/src/inspect/*.c)
  set_target_properties(gh_cli PROPERTIES SOURCES "${sources};${shared}")
  target_compile_options(gh_cli PUBLIC -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(gh_cli PUBLIC -fsanitize=address,undefined)
endif()

# gh_add_program(NAME SOURCES...): a program for tests to run, built as build/tests/bin/NAME.
function(gh_add_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name} PRIVATE -fno-builtin)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

# gh_add_scenarios(NAME SOURCES...): such a program, made of the scenarios of scenario.h.
add_library(gh_scenario OBJECT scenario.c)
target_compile_options(gh_scenario PRIVATE -fno-builtin)
function(gh_add_scenarios name)
  gh_add_program(${name} ${ARGN} $<TARGET_OBJECTS:gh_scenario>)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fsized-deallocation>)
endfunction()

# gh_add_plugin(NAME SOURCES...): a shared object for tests to load, built as build/tests/bin/NAME.so.
function(gh_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name} PRIVATE -fno-builtin)
endfunction()

# gh_add_cmocka(NAME SOURCES files... LIBRARIES targets...): a cmocka test.
function(gh_add_cmocka name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  gh_add_program(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA ${ARG_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT GLASSHEAP_BUILD=${PROJECT_BINARY_DIR})
  if(gh_cli IN_LIST ARG_LIBRARIES)
    set_tests_properties(${name} PROPERTIES LABELS cli)
  endif()
endfunction()

# gh_add_pytests([CLI]): each test_*.py of this folder as one test. GLASSHEAP_BUILD names the build folder.
# CLI marks tests of the glassheap command, which CI runs once more under ASan and UBSan.
function(gh_add_pytests)
  cmake_parse_arguments(ARG "CLI" "" "" ${ARGN})
  file(GLOB files CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/test_*.py)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    add_test(NAME ${folder}/${name} COMMAND ${GH_PYTHON} -B -m pytest -q -p no:cacheprovider ${file})
    set_tests_properties(${folder}/${name} PROPERTIES TIMEOUT 900
                         ENVIRONMENT GLASSHEAP_BUILD=${PROJECT_BINARY_DIR})
    if(ARG_CLI)
      set_tests_properties(${folder}/${name} PROPERTIES LABELS cli)
    endif()
  endforeach()
endfunction()

# gh_add_fuzzer(NAME SOURCES files... [CORPUS folder] [RUNS count] [FLAGS compiler flags...]): a libFuzzer target,
# built as build/tests/bin/NAME, and a test that runs it briefly from a fixed seed. SOURCES holds the file with
# LLVMFuzzerTestOneInput and every source under test: clang compiles them all, with ASan and UBSan, whichever
# compiler builds the rest. FLAGS may name libraries.
function(gh_add_fuzzer name)
  cmake_parse_arguments(ARG "" "CORPUS;RUNS" "SOURCES;FLAGS" ${ARGN})
  if(GLASSHEAP_SANITIZE)
    return() # The ordinary build has the very same program.
  endif()
  set(clang clang-19 -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
      -Wno-unused-command-line-argument)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.fuzz)
  set(program ${PROJECT_BINARY_DIR}/tests/bin/${name})
  file(MAKE_DIRECTORY ${folder} ${PROJECT_BINARY_DIR}/tests/bin)
  foreach(source ${ARG_SOURCES})
    get_filename_component(source ${source} ABSOLUTE)
    file(RELATIVE_PATH object ${PROJECT_SOURCE_DIR} ${source})
    string(MAKE_C_IDENTIFIER ${object} object)
    set(object ${folder}/${object}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
      COMMAND ${clang} -std=gnu11 -fno-strict-aliasing -D_GNU_SOURCE -DGH_VERSION="${PROJECT_VERSION}"
              -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/tests
              ${ARG_FLAGS} -MD -MF ${object}.d -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  add_custom_command(OUTPUT ${program} DEPENDS ${objects} VERBATIM
    COMMAND ${clang} ${objects} ${ARG_FLAGS} -o ${program})
  add_custom_target(${name} ALL DEPENDS ${program})

  if(NOT ARG_RUNS)
    set(ARG_RUNS 50000)
  endif()
  if(ARG_CORPUS)
    # libFuzzer writes what it finds to the first folder, which must not be the one in the source tree.
    get_filename_component(seeds ${ARG_CORPUS} ABSOLUTE)
    file(MAKE_DIRECTORY ${folder}/corpus)
    set(corpus ${folder}/corpus ${seeds})
  endif()
  add_test(NAME ${name} COMMAND ${program} -seed=1 -runs=${ARG_RUNS} -artifact_prefix=${folder}/ ${corpus})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS fuzz)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
