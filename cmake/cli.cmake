# The glassheap command. All of it but two files is the archive gh_cli, which tests link too.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(GH_CLI_DEPS REQUIRED IMPORTED_TARGET sqlite3 libdw libelf jansson zlib libdeflate
                  liblzma)
# Not linked: the commands that need these load them.
pkg_check_modules(GH_CURSES REQUIRED ncursesw)
pkg_check_modules(GH_ZSTD REQUIRED libzstd)
pkg_check_modules(GH_LZ4 REQUIRED liblz4)
pkg_check_modules(GH_HTTP REQUIRED libmicrohttpd)
pkg_check_modules(GH_CAPSTONE REQUIRED capstone)
string(REGEX MATCH "^[0-9]+" GH_CAPSTONE_MAJOR ${GH_CAPSTONE_VERSION})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.c)
list(FILTER sources EXCLUDE REGEX "/src/cli/commands/(main|deferred_calls)\\.c$")
add_library(gh_cli STATIC ${sources} $<TARGET_OBJECTS:gh_base> $<TARGET_OBJECTS:gh_inspect>)
target_link_libraries(gh_cli PUBLIC PkgConfig::GH_CLI_DEPS Threads::Threads iberty m ${CMAKE_DL_LIBS})
target_include_directories(gh_cli SYSTEM PUBLIC ${GH_HTTP_INCLUDE_DIRS} ${GH_CAPSTONE_INCLUDE_DIRS}
                           ${GH_CURSES_INCLUDE_DIRS} ${GH_ZSTD_INCLUDE_DIRS} ${GH_LZ4_INCLUDE_DIRS})

add_executable(glassheap src/cli/commands/main.c src/cli/commands/deferred_calls.c)
target_link_libraries(glassheap PRIVATE gh_cli)
# That leaves out the libraries of src/cli/common/deferred.h.
target_link_options(glassheap PRIVATE LINKER:--as-needed)
