# CPack runs this on the staged tree. In the tarball, the command moves to libexec/bundle with every shared
# library that it uses, glibc included, and launcher.c takes its place.

if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()

set(tree ${CPACK_TEMPORARY_DIRECTORY})
set(bundle ${tree}/libexec/bundle)
file(MAKE_DIRECTORY ${bundle})
file(RENAME ${tree}/bin/glassheap ${bundle}/command)

function(copy_file from to)
  file(REAL_PATH ${from} from)
  configure_file(${from} ${to} COPYONLY)
endfunction()

# Debian keeps each package's terms under its name. Its database may know a file with or without /usr.
function(copy_licence file)
  file(REAL_PATH ${file} file)
  string(REGEX REPLACE "^/usr" "" file ${file})
  execute_process(COMMAND dpkg-query --search ${file} /usr${file} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  copy_file(/usr/share/doc/${package}/copyright ${tree}/share/doc/glassheap/bundled/${package})
endfunction()

copy_file(${CPACK_GH_LAUNCHER} ${tree}/bin/glassheap)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${bundle}/command LIBRARIES ${CPACK_GH_LOADED_LATER}
     RESOLVED_DEPENDENCIES_VAR libraries)
foreach(library ${libraries} ${CPACK_GH_LOADED_LATER})
  get_filename_component(name ${library} NAME)
  if(name MATCHES "^ld-linux")
    copy_file(${library} ${tree}/libexec/glassheap)
  else()
    copy_file(${library} ${bundle}/${name})
  endif()
  copy_licence(${library})
endforeach()
