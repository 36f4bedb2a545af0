# The folder that lets one LD_PRELOAD suit every child of `run`: it names preload/$PLATFORM/libglassheap.so.
# glibc's loader puts its processor's name in, and finds the library, or an empty one if it is a 32-bit loader.
# musl's takes the name as it stands, finds nothing, and goes on in silence.

include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ features.h GH_HAS_GLIBC)
if(NOT GH_HAS_GLIBC)
  return()
endif()

set(built ${PROJECT_BINARY_DIR}/preload)
set(staged ${PROJECT_BINARY_DIR}/packaging/preload)
# The second is what make leaves of the variable, which it takes for $P. The third is what src/entry/sandbox.c puts
# in its place.
string(ASCII 11 vertical_tab)
set(platforms ${CMAKE_SYSTEM_PROCESSOR} LATFORM "glibc${vertical_tab}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND platforms haswell xeon_phi)
  file(MAKE_DIRECTORY ${built}/i686)
  add_custom_command(OUTPUT ${built}/i686/libglassheap.so VERBATIM
    COMMAND ${CMAKE_C_COMPILER} -m32 -shared -nostdlib -s -Wl,-z,noexecstack -x c /dev/null
            -o ${built}/i686/libglassheap.so)
  add_custom_target(empty_32_bit_library DEPENDS ${built}/i686/libglassheap.so)
  add_dependencies(glassheap empty_32_bit_library)
  install(FILES ${built}/i686/libglassheap.so DESTINATION lib/glassheap/preload/i686)
endif()

foreach(platform ${platforms})
  file(MAKE_DIRECTORY ${built}/${platform} ${staged}/${platform})
  file(CREATE_LINK ../../libglassheap.so ${built}/${platform}/libglassheap.so SYMBOLIC)
  file(CREATE_LINK ../../../libglassheap.so ${staged}/${platform}/libglassheap.so SYMBOLIC)
endforeach()
# For a script that lets a shell expand the variable, to nothing.
file(CREATE_LINK ../libglassheap.so ${built}/libglassheap.so SYMBOLIC)
file(CREATE_LINK ../../libglassheap.so ${staged}/libglassheap.so SYMBOLIC)
install(DIRECTORY ${staged} DESTINATION lib/glassheap)
