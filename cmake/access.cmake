# What `glassheap cc` compiles or links into programs. libglassheap_access.so lies beside libglassheap.so. The rest lies
# in build/runtime, and is installed as lib/glassheap.

# The library takes from the archive only the helpers that it calls and that src/access/host.c does not define.
gh_add_folder(gh_access access)
target_sources(gh_access PRIVATE src/access/misses/distances.c src/access/misses/report.c src/access/misses/sites.c)
set_source_files_properties(src/access/misses/distances.c PROPERTIES COMPILE_OPTIONS "-mgeneral-regs-only;-fno-builtin")
add_library(gh_access_helpers STATIC $<TARGET_OBJECTS:gh_base> $<TARGET_OBJECTS:gh_inspect>)
add_library(glassheap_access SHARED $<TARGET_OBJECTS:gh_access>)
target_link_libraries(glassheap_access PRIVATE gh_access_helpers -Wl,--push-state,--no-as-needed glassheap_shared
                      -Wl,--pop-state)
target_link_options(glassheap_access PRIVATE ${GH_LINK_FLAGS})
set_target_properties(glassheap_access PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
gh_link_libc(glassheap_access)
install(TARGETS glassheap_access LIBRARY DESTINATION lib)

set(runtime_source ${PROJECT_SOURCE_DIR}/src/access/runtime)
set(runtime ${PROJECT_BINARY_DIR}/runtime)
set(wrappers ${runtime_source}/wrap_memory.c ${runtime_source}/wrap_io.c)
set(hooks ${runtime_source}/hooks.c ${runtime_source}/atomics.c ${runtime_source}/start.c ${wrappers})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND hooks ${runtime_source}/marks_x86.c)
  set_source_files_properties(${runtime_source}/marks_x86.c PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)
endif()

add_library(gh_hooks_lines STATIC ${hooks})
add_library(gh_hooks_fields STATIC ${hooks})
add_library(gh_hooks_early STATIC ${runtime_source}/early.c)
target_compile_definitions(gh_hooks_fields PRIVATE GH_COUNTS_FIELDS)
set(archives gh_hooks_lines gh_hooks_fields gh_hooks_early)
foreach(archive gh_hooks_lines gh_hooks_fields gh_hooks_early)
  add_library(${archive}_misses STATIC $<TARGET_PROPERTY:${archive},SOURCES>)
  target_compile_definitions(${archive}_misses PRIVATE GH_COUNTS_MISSES $<TARGET_PROPERTY:${archive},COMPILE_DEFINITIONS>)
  list(APPEND archives ${archive}_misses)
endforeach()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(gh_hooks_lines_misses PRIVATE ${runtime_source}/stamps_x86.c)
endif()
foreach(archive ${archives})
  set_target_properties(${archive} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${runtime})
  # -O2 in every build type, because a field hook must end in a jump. -g0, so that a program's debug information
  # is its own. No stack protector, because a static program calls the wrappers before it has TLS.
  target_compile_options(${archive} PRIVATE -O2 -g0 -fno-builtin -fno-stack-protector -fno-plt
                         -U_FORTIFY_SOURCE $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-mcx16>)
endforeach()

set(wrap_flags "")
set(unwrap_flags "")
foreach(file ${wrappers})
  file(READ ${file} text)
  string(REGEX MATCHALL "\nWRAP[A-Z_]*\\([^,]+, [a-z0-9_]+" uses "${text}")
  foreach(use ${uses})
    string(REGEX REPLACE ".*, " "" name "${use}")
    string(APPEND wrap_flags "-Wl,--wrap=${name}\n")
    if(name MATCHES "^(mem|str|bcmp)")
      list(APPEND unwrap_flags --redefine-sym=${name}=__real_${name})
    endif()
  endforeach()
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${wrappers})
file(CONFIGURE OUTPUT ${runtime}/wrap.flags CONTENT "${wrap_flags}")

# For static programs: both libraries, with their own calls led past the wrappers, so that a report touches nothing.
add_custom_command(OUTPUT ${runtime}/libglassheap_unwrapped.a DEPENDS glassheap_static glassheap_access VERBATIM
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o glassheap_access.o $<TARGET_OBJECTS:gh_access>
          $<TARGET_FILE:gh_access_helpers>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden glassheap_access.o
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:glassheap_static> ${runtime}/libglassheap_unwrapped.a
  COMMAND ${CMAKE_AR} rs ${runtime}/libglassheap_unwrapped.a glassheap_access.o
  COMMAND ${CMAKE_OBJCOPY} ${unwrap_flags} ${runtime}/libglassheap_unwrapped.a COMMAND_EXPAND_LISTS)
add_custom_target(gh_runtime ALL DEPENDS ${runtime}/libglassheap_unwrapped.a)
add_dependencies(gh_runtime ${archives})

set(files ${runtime}/wrap.flags ${runtime}/libglassheap_unwrapped.a)
foreach(file clang_x86.h gate_x86.h gcc_misses_x86.h gcc_x86.h hooks.c library.h shadow.h stamp_x86.h stamps.h thread.specs)
  configure_file(${runtime_source}/${file} ${runtime}/${file} COPYONLY)
  list(APPEND files ${runtime}/${file})
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${runtime}/include SYMBOLIC)

install(TARGETS ${archives} ARCHIVE DESTINATION lib/glassheap)
install(FILES ${files} DESTINATION lib/glassheap)
