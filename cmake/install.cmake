# The installed tree, the .deb and the tarball. The folders under the prefix are the same on every system and
# nothing records the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

set(GH_PACKAGING ${PROJECT_SOURCE_DIR}/packaging)
set(GH_GENERATED ${PROJECT_BINARY_DIR}/packaging)
set(GH_SUMMARY "Hardened malloc that says where a program's resident memory is")

install(TARGETS glassheap glassheap_shared glassheap_static
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY docs DESTINATION share/doc/glassheap)
install(FILES README.md DESTINATION share/doc/glassheap OPTIONAL)
install(FILES LICENSE DESTINATION share/doc/glassheap RENAME copyright)
install(FILES ${GH_WEB_BUILD}/licenses.txt DESTINATION share/doc/glassheap RENAME page-licenses.txt)

# Manual pages and completion, from the tables of commands and options.
file(GLOB sources CONFIGURE_DEPENDS ${GH_PACKAGING}/manual/*.c)
add_executable(gh_manual ${sources})
target_link_libraries(gh_manual PRIVATE -Wl,--whole-archive gh_cli -Wl,--no-whole-archive)
set_target_properties(gh_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GH_GENERATED})
string(TIMESTAMP today %Y-%m-%d UTC)
target_compile_definitions(gh_manual PRIVATE GH_MANUAL_DATE="${today}")

function(gh_install_generated name destination installed_name)
  add_custom_command(OUTPUT ${GH_GENERATED}/${name}
    COMMAND gh_manual ${GH_PACKAGING}/${name}.in ${GH_GENERATED}/${name}
    DEPENDS gh_manual ${GH_PACKAGING}/${name}.in VERBATIM)
  add_custom_target(generate_${name} ALL DEPENDS ${GH_GENERATED}/${name})
  install(FILES ${GH_GENERATED}/${name} DESTINATION ${destination} RENAME ${installed_name})
endfunction()

foreach(section 1 3 7)
  gh_install_generated(glassheap.${section} share/man/man${section} glassheap.${section})
endforeach()
gh_install_generated(completion.bash share/bash-completion/completions glassheap)
add_custom_target(commands_page
  COMMAND gh_manual ${GH_PACKAGING}/commands.md.in ${PROJECT_SOURCE_DIR}/docs/commands.md VERBATIM)

# pkg-config. Outside /usr the loader may not search our folder, so programs are told where it is.
configure_file(${GH_PACKAGING}/glassheap.pc.in ${GH_GENERATED}/system/glassheap.pc @ONLY)
set(GH_RUN_PATH "-Wl,-rpath,\${libdir} ")
configure_file(${GH_PACKAGING}/glassheap.pc.in ${GH_GENERATED}/private/glassheap.pc @ONLY)
install(CODE "
  set(kind private)
  if(CMAKE_INSTALL_PREFIX MATCHES \"(^|/_CPack_Packages/.*)/usr/?$\")
    set(kind system)
  endif()
  file(INSTALL \"${GH_GENERATED}/\${kind}/glassheap.pc\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/lib/pkgconfig\")")
configure_file(${GH_PACKAGING}/glassheap-static.pc.in ${GH_GENERATED}/glassheap-static.pc @ONLY)
install(FILES ${GH_GENERATED}/glassheap-static.pc DESTINATION lib/pkgconfig)

write_basic_package_version_file(${GH_GENERATED}/glassheap-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${GH_PACKAGING}/glassheap-config.cmake ${GH_GENERATED}/glassheap-config-version.cmake
        DESTINATION lib/cmake/glassheap)

# Only packages and their tests need the launcher, and with it a static libc.
add_executable(gh_launcher ${GH_PACKAGING}/launcher.c)
if(NOT GLASSHEAP_TESTS)
  set_target_properties(gh_launcher PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
target_link_options(gh_launcher PRIVATE -static -s)
set_target_properties(gh_launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GH_GENERATED})
set(CPACK_GH_LAUNCHER ${GH_GENERATED}/gh_launcher)
foreach(name libsqlite3.so.0 libdw.so.1 libjansson.so.4 libdeflate.so.0 liblzma.so.5 libelf.so.1 libz.so.1
             libm.so.6 libmicrohttpd.so.12 libcapstone.so.${GH_CAPSTONE_MAJOR} libncursesw.so.6 libzstd.so.1
             liblz4.so.1)
  find_library(GH_PATH_OF_${name} ${name})
  list(APPEND CPACK_GH_LOADED_LATER ${GH_PATH_OF_${name}})
endforeach()
set(CPACK_PRE_BUILD_SCRIPTS ${GH_PACKAGING}/bundle.cmake)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_FILE_NAME glassheap-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The glassheap authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${GH_SUMMARY}")
set(CPACK_PACKAGE_DESCRIPTION "glassheap replaces malloc in any dynamically linked program, stops heap misuse
with a report, and tells while the program runs where every resident byte is,
which code asked for it and whether anything still touches it.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Loaded later, where the scan does not see them.
string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS
       "libsqlite3-0 (>= 3.36.0)" "libdw1 (>= 0.171)" "libjansson4 (>= 2.14)" libdeflate0 liblzma5 libelf1
       zlib1g libmicrohttpd12 libcapstone${GH_CAPSTONE_MAJOR} libncursesw6 libzstd1 liblz4-1)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gcc | clang, lld, bash-completion, libdebuginfod1")
include(CPack)
