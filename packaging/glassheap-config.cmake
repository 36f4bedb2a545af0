# find_package(glassheap) defines:
#
#   glassheap::glassheap   the shared library
#   glassheap::static      the archive
#   glassheap::headers     <glassheap.h> alone, for a program that is to run with or without the library
#   glassheap::command     the glassheap command

if(TARGET glassheap::glassheap)
  return()
endif()

# Where /lib is a link to /usr/lib, the prefix is only right once links are resolved.
get_filename_component(_glassheap_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_glassheap_prefix "${_glassheap_prefix}/../../.." ABSOLUTE)

add_library(glassheap::headers INTERFACE IMPORTED)
set_target_properties(glassheap::headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_glassheap_prefix}/include")

# The link options keep the library even in a program that allocates only through other libraries.
add_library(glassheap::glassheap SHARED IMPORTED)
set_target_properties(glassheap::glassheap PROPERTIES
  IMPORTED_LOCATION "${_glassheap_prefix}/lib/libglassheap.so"
  IMPORTED_SONAME libglassheap.so
  INTERFACE_LINK_LIBRARIES glassheap::headers
  INTERFACE_LINK_OPTIONS
    "SHELL:-Wl,--push-state,--no-as-needed \"${_glassheap_prefix}/lib/libglassheap.so\" -Wl,--pop-state")

# gcc -static leaves out the index of .eh_frame, which the unwinder needs.
add_library(glassheap::static STATIC IMPORTED)
set_target_properties(glassheap::static PROPERTIES
  IMPORTED_LOCATION "${_glassheap_prefix}/lib/libglassheap.a"
  INTERFACE_LINK_LIBRARIES glassheap::headers
  INTERFACE_LINK_OPTIONS "LINKER:--undefined=glassheap_report,--eh-frame-hdr")

add_executable(glassheap::command IMPORTED)
set_target_properties(glassheap::command PROPERTIES IMPORTED_LOCATION "${_glassheap_prefix}/bin/glassheap")

unset(_glassheap_prefix)
