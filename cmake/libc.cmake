# The build's side of src/base/libc.h. gh_link_libc(TARGET) makes a shared library load on every libc that we
# support of the compiler's kind.

include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ features.h GH_HAS_GLIBC)
set(GH_LIBC_FOLDER ${PROJECT_BINARY_DIR}/libc)

if(NOT GH_HAS_GLIBC)
  # Debian's musl-gcc hides all of /usr/include, and the kernel's headers with it.
  file(MAKE_DIRECTORY ${GH_LIBC_FOLDER})
  foreach(folder linux asm-generic ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu/asm)
    get_filename_component(name ${folder} NAME)
    file(CREATE_LINK /usr/include/${folder} ${GH_LIBC_FOLDER}/${name} SYMBOLIC)
  endforeach()
  add_compile_options(-idirafter${GH_LIBC_FOLDER})
  # Nor does it ask for the table by which stacks and exceptions get through our frames.
  function(gh_link_libc target)
    target_link_options(${target} PRIVATE -Wl,--eh-frame-hdr,--build-id)
  endfunction()
  return()
endif()

# Until 2.34, glibc had these functions in libpthread and libdl, and a linker gives each the version of its move
# into libc. So the library is linked against stand-ins for the two old files, which are never loaded. Every
# later glibc still has the files and the versions. __libc_start_main, of which we need only the address, got a new
# version then too.
set(GH_IN_libpthread
    pthread_create pthread_detach pthread_getcpuclockid pthread_getspecific pthread_join pthread_key_create
    pthread_key_delete pthread_mutex_trylock pthread_once pthread_setspecific pthread_sigmask
    sem_init sem_post sem_wait __libc_start_main)
set(GH_IN_libdl dladdr dlclose dlerror dlopen dlsym dlvsym)
# These get no version, so that a weak reference is null where glibc lacks them.
set(GH_UNVERSIONED "void _dl_find_object(void) {}\nchar __libc_single_threaded = 1;\n")

function(gh_add_stand_in name number more_source)
  set(version $<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,GLIBC_2.2.5,GLIBC_2.17>)
  list(JOIN GH_IN_${name} "(void) {}\nvoid " functions)
  set(stem ${GH_LIBC_FOLDER}/${name})
  file(GENERATE OUTPUT ${stem}.c CONTENT "void ${functions}(void) {}\n${more_source}")
  file(GENERATE OUTPUT ${stem}.map CONTENT "${version} { ${GH_IN_${name}}; };\n")
  add_custom_command(OUTPUT ${stem}.stand-in DEPENDS ${stem}.c ${stem}.map VERBATIM
    COMMAND ${CMAKE_C_COMPILER} -shared -fPIC -nostdlib -w -o ${stem}.stand-in ${stem}.c
            -Wl,-soname,${name}.so.${number} -Xlinker --version-script=${stem}.map)
endfunction()

gh_add_stand_in(libpthread 0 "")
gh_add_stand_in(libdl 2 "${GH_UNVERSIONED}")
set(GH_STAND_INS ${GH_LIBC_FOLDER}/libpthread.stand-in ${GH_LIBC_FOLDER}/libdl.stand-in)
add_custom_target(gh_stand_ins DEPENDS ${GH_STAND_INS})

# As options, so that they come before libc and CMake records no path to them.
function(gh_link_libc target)
  target_link_options(${target} PRIVATE -Wl,--push-state,--no-as-needed ${GH_STAND_INS} -Wl,--pop-state)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${GH_STAND_INS})
  add_dependencies(${target} gh_stand_ins)
endfunction()
