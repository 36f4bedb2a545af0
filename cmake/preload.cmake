# What `run` preloads: an empty library that names the real one as its auxiliary filter. glibc's loader puts that
# in its place. musl's, which could not load the real one, does not know the entry and goes on. It has the real one's
# name and version, so that a program that needs those gets no second copy, and a folder that ldconfig does not read.

if(NOT GH_HAS_GLIBC)
  return()
endif()

set(file ${PROJECT_BINARY_DIR}/runtime/libglassheap_preload.so)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/runtime)
set(layout ${PROJECT_SOURCE_DIR}/packaging/preload.ld)
add_custom_command(OUTPUT ${file} DEPENDS ${layout} VERBATIM
  COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib -s -x c /dev/null -o ${file}
          -T ${layout} ${GH_SPAWN_SCRIPT} -Wl,--build-id=none,-z,norelro,-soname,libglassheap.so
          "-Wl,--auxiliary,$ORIGIN/../libglassheap.so")
add_custom_target(preload_library DEPENDS ${file})
add_dependencies(glassheap preload_library)
install(FILES ${file} DESTINATION lib/glassheap)
