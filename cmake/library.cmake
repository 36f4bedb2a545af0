# The library, one object target a folder. Each exists twice: gh_FOLDER as shipped, and gh_FOLDER_checked
# with our own assertions and the hook that makes system calls fail (GH_CHECKED).

set(GH_FOLDERS base heap profile inspect entry)

# The library is malloc: the compiler must not turn its code into calls of the functions that it defines.
set(GH_LIBRARY_FLAGS -fvisibility=hidden -ftls-model=initial-exec -fexceptions -fno-strict-aliasing
    -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free -U_FORTIFY_SOURCE)

# On Intel's Skylake family, code with a jump across a 32-byte boundary is decoded anew each time it runs, and the
# fast paths are full of jumps. clang takes the first spelling, gcc the second, and other processors neither.
include(CheckCCompilerFlag)
foreach(flag -mbranches-within-32B-boundaries -Wa,-mbranches-within-32B-boundaries)
  string(MAKE_C_IDENTIFIER GH_HAS${flag} works)
  check_c_compiler_flag(${flag} ${works})
  if(${works})
    set(GH_HOT_FLAGS ${flag})
    break()
  endif()
endforeach()

function(gh_add_folder target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.c)
  if(folder STREQUAL "heap")
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/heap/*.c)
  endif()
  if(sources)
    add_library(${target} OBJECT ${sources})
    target_compile_options(${target} PRIVATE ${GH_LIBRARY_FLAGS})
    if(target MATCHES "^gh_(heap|entry)$")
      target_compile_options(${target} PRIVATE ${GH_HOT_FLAGS} -falign-functions=32)
    endif()
  endif()
endfunction()

foreach(folder ${GH_FOLDERS})
  gh_add_folder(gh_${folder} ${folder})
  if(TARGET gh_${folder})
    list(APPEND GH_OBJECTS $<TARGET_OBJECTS:gh_${folder}>)
    if(GLASSHEAP_TESTS)
      gh_add_folder(gh_${folder}_checked ${folder})
      target_compile_definitions(gh_${folder}_checked PUBLIC GH_CHECKED)
      set_target_properties(gh_${folder}_checked PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
      list(APPEND GH_CHECKED_OBJECTS $<TARGET_OBJECTS:gh_${folder}_checked>)
    endif()
  endif()
endforeach()

# Only libglassheap_access and the command print an instrumented program's reports.
foreach(objects GH_OBJECTS GH_CHECKED_OBJECTS)
  list(TRANSFORM ${objects} REPLACE "(.*gh_inspect.*)" "$<FILTER:\\1,EXCLUDE,_text.c.o$>")
endforeach()

# Bound at load time, so that no lazy symbol look-up runs under a heap lock; never unloaded, because threads
# keep its destructors.
set(GH_LINK_FLAGS -Wl,-z,now,-z,relro,-z,nodelete,-z,defs,--as-needed)

# The version of glibc's posix_spawn that src/entry/exec.c stands in front of, and that of musl_decoys.c. The
# latter comes second, since glibc binds a reference without a version to the first.
if(GH_HAS_GLIBC)
  set(version $<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,GLIBC_2.15,GLIBC_2.17>)
  file(GENERATE OUTPUT ${GH_LIBC_FOLDER}/versions.map
       CONTENT "${version} { local: gh_posix_spawn*; };\nGLASSHEAP_DECOY { local: gh_decoy_*; };\n")
  set_property(SOURCE src/entry/exec.c PROPERTY COMPILE_DEFINITIONS GH_SPAWN_VERSION="${version}")
endif()

function(gh_add_shared_library target)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME glassheap INSTALL_RPATH "" SKIP_BUILD_RPATH ON)
  target_link_options(${target} PRIVATE ${GH_LINK_FLAGS})
  gh_link_libc(${target})
  if(GH_HAS_GLIBC)
    target_link_options(${target} PRIVATE -Wl,--version-script=${GH_LIBC_FOLDER}/versions.map -Wl,-rpath,/none)
    add_custom_command(TARGET ${target} POST_BUILD VERBATIM
      COMMAND ${PROJECT_SOURCE_DIR}/scripts/hide-versions-from-musl ${CMAKE_READELF} $<TARGET_FILE:${target}>)
  endif()
endfunction()

gh_add_shared_library(glassheap_shared ${GH_OBJECTS})

# The archive holds one object, so that a program that takes any symbol from it gets the whole library. It
# leaves new(std::nothrow) to the C++ library, whose version can catch what ours throws, and syscall and exec to
# libc, since ours serve only a preload.
list(TRANSFORM GH_OBJECTS REPLACE "(.*gh_entry.*)" "$<FILTER:\\1,EXCLUDE,/(exec|musl_decoys).c.o$>"
     OUTPUT_VARIABLE archived)
add_custom_command(OUTPUT glassheap.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o glassheap.o ${archived}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --localize-symbol=_Zn*nothrow_t
          --localize-symbol=syscall glassheap.o
  DEPENDS glassheap_shared ${archived} COMMAND_EXPAND_LISTS VERBATIM)
add_library(glassheap_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/glassheap.o)
set_target_properties(glassheap_static PROPERTIES OUTPUT_NAME glassheap LINKER_LANGUAGE C)

if(GLASSHEAP_TESTS)
  gh_add_shared_library(glassheap_checked ${GH_CHECKED_OBJECTS})
  set_target_properties(glassheap_checked PROPERTIES LIBRARY_OUTPUT_DIRECTORY checked)
endif()
