gh_add_program(cored cored.c)
target_compile_options(cored PRIVATE -g)
gh_add_program(cored_static cored.c)
target_link_libraries(cored_static PRIVATE glassheap_static -static)
gh_add_program(cored_without_id cored.c)
target_link_options(cored_without_id PRIVATE -Wl,--build-id=none)
gh_add_program(find_blocks find_blocks.c)
target_link_libraries(find_blocks PRIVATE gh_cli)
gh_add_pytests(CLI)

set(cli ${PROJECT_SOURCE_DIR}/src/cli)
file(GLOB sources CONFIGURE_DEPENDS ${cli}/probes/core/*.c ${cli}/probes/blocks/*.c ${cli}/probes/check/*.c
     ${PROJECT_SOURCE_DIR}/src/inspect/*.c ${PROJECT_SOURCE_DIR}/src/base/*.c)
gh_add_fuzzer(fuzz_core RUNS 600 FLAGS -lelf -lz -llzma -ldl -liberty -lm
              SOURCES fuzz_core.c ../inspect/fake_process.c ${sources} ${cli}/common/memory.c ${cli}/common/words.c
                      ${cli}/common/files.c ${cli}/common/message.c ${cli}/common/format.c
                      ${cli}/common/libraries.c)
gh_add_fuzzer(fuzz_unpack RUNS 1500 FLAGS -lz -llzma -lzstd -llz4 -ldl -liberty
              SOURCES fuzz_unpack.c ${cli}/probes/core/unpack.c ${cli}/common/libraries.c)
