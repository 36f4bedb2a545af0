/* Libraries that most commands need, but not at once: `run` starts its program before it loads them, which
 * takes over a millisecond. The command reaches them through commands/deferred_calls.c. A function that is
 * missing here makes the linker add its library again. cmake/install.cmake names their packages. */
#ifndef GH_CLI_COMMON_DEFERRED_H
#define GH_CLI_COMMON_DEFERRED_H

#include "base/compiler.h"

// clang-format off
#define GH_SQLITE_FUNCTIONS(each) \
    each(sqlite3_backup_finish) each(sqlite3_backup_init) each(sqlite3_backup_step) \
    each(sqlite3_bind_double) each(sqlite3_bind_int) each(sqlite3_bind_int64) each(sqlite3_bind_null) \
    each(sqlite3_bind_parameter_count) each(sqlite3_bind_text) each(sqlite3_busy_timeout) \
    each(sqlite3_changes) each(sqlite3_close) each(sqlite3_column_double) each(sqlite3_column_int) \
    each(sqlite3_column_int64) each(sqlite3_column_text) each(sqlite3_column_type) each(sqlite3_config) \
    each(sqlite3_db_config) each(sqlite3_db_filename) each(sqlite3_errstr) each(sqlite3_exec) \
    each(sqlite3_file_control) each(sqlite3_filename_wal) each(sqlite3_finalize) each(sqlite3_free) \
    each(sqlite3_open_v2) each(sqlite3_prepare_v2) each(sqlite3_reset) each(sqlite3_serialize) \
    each(sqlite3_step) each(sqlite3_str_appendall) each(sqlite3_str_appendf) each(sqlite3_str_finish) \
    each(sqlite3_str_new) each(sqlite3_system_errno) each(sqlite3_table_column_metadata) \
    each(sqlite3_vfs_find) each(sqlite3_vfs_register) each(sqlite3_wal_checkpoint_v2) \
    each(sqlite3_wal_hook)
#define GH_DWARF_FUNCTIONS(each) \
    each(dwarf_aggregate_size) each(dwarf_attr) each(dwarf_attr_integrate) each(dwarf_begin_elf) \
    each(dwarf_bytesize) each(dwarf_cfi_addrframe) each(dwarf_cfi_end) each(dwarf_child) \
    each(dwarf_cu_getdwarf) each(dwarf_cu_info) each(dwarf_decl_file) each(dwarf_decl_line) \
    each(dwarf_diecu) each(dwarf_diename) each(dwarf_dieoffset) each(dwarf_end) each(dwarf_entrypc) \
    each(dwarf_filesrc) each(dwarf_formaddr) each(dwarf_formref_die) each(dwarf_formsdata) \
    each(dwarf_formstring) each(dwarf_formudata) each(dwarf_frame_cfa) each(dwarf_frame_register) \
    each(dwarf_get_units) each(dwarf_getabbrev) each(dwarf_getabbrevattr) each(dwarf_getcfi_elf) \
    each(dwarf_getelf) each(dwarf_getlocation) each(dwarf_getlocation_addr) each(dwarf_getlocation_attr) \
    each(dwarf_getlocations) each(dwarf_getscopes_die) each(dwarf_getsrc_die) each(dwarf_getsrcfiles) \
    each(dwarf_hasattr) each(dwarf_hasattr_integrate) each(dwarf_haschildren) each(dwarf_hasform) \
    each(dwarf_haspc) each(dwarf_highpc) each(dwarf_lineno) each(dwarf_linesrc) each(dwarf_lowpc) \
    each(dwarf_nextcu) each(dwarf_offdie) each(dwarf_peel_type) each(dwarf_ranges) each(dwarf_setalt) \
    each(dwarf_siblingof) each(dwarf_srclang) each(dwarf_tag) each(dwarf_whatform) \
    each(dwelf_elf_gnu_build_id) each(dwelf_elf_gnu_debuglink)
#define GH_JANSSON_FUNCTIONS(each) \
    each(json_array) each(json_array_append_new) each(json_array_get) each(json_array_insert_new) \
    each(json_array_size) each(json_delete) each(json_dumpf) each(json_dumps) each(json_equal) \
    each(json_false) each(json_integer) each(json_integer_value) each(json_loads) each(json_null) \
    each(json_number_value) each(json_object) each(json_object_get) each(json_object_getn) \
    each(json_object_set_new) each(json_object_set_new_nocheck) each(json_object_setn_new_nocheck) \
    each(json_pack) each(json_real) each(json_sprintf) each(json_string) each(json_string_value) \
    each(json_stringn) each(json_true)
#define GH_DEFLATE_FUNCTIONS(each) \
    each(libdeflate_alloc_compressor) each(libdeflate_alloc_decompressor) each(libdeflate_free_compressor) \
    each(libdeflate_free_decompressor) each(libdeflate_gzip_compress) each(libdeflate_gzip_compress_bound) \
    each(libdeflate_zlib_compress) each(libdeflate_zlib_compress_bound) each(libdeflate_zlib_decompress)
#define GH_LZMA_FUNCTIONS(each) \
    each(lzma_code) each(lzma_end) each(lzma_stream_decoder)
#define GH_ELF_FUNCTIONS(each) \
    each(elf_begin) each(elf_cntl) each(elf_compress) each(elf_end) each(elf_getdata) \
    each(elf_getdata_rawchunk) each(elf_getphdrnum) each(elf_getscn) each(elf_getshdrstrndx) each(elf_kind) \
    each(elf_memory) each(elf_nextscn) each(elf_rawdata) each(elf_rawfile) each(elf_strptr) \
    each(elf_version) each(gelf_fsize) each(gelf_getchdr) each(gelf_getclass) each(gelf_getehdr) \
    each(gelf_getnote) each(gelf_getphdr) each(gelf_getrela) each(gelf_getshdr) each(gelf_getsym) \
    each(gelf_update_shdr)
#define GH_ZLIB_FUNCTIONS(each) \
    each(crc32_z) each(inflate) each(inflateEnd) each(inflateInit2_) each(inflateInit_) each(inflateReset)
#define GH_MATH_FUNCTIONS(each) \
    each(exp) each(llround) each(lround) each(pow) each(sqrt)
#define GH_DEFERRED_FUNCTIONS(each) \
    GH_SQLITE_FUNCTIONS(each) GH_DWARF_FUNCTIONS(each) GH_JANSSON_FUNCTIONS(each) \
    GH_DEFLATE_FUNCTIONS(each) GH_LZMA_FUNCTIONS(each) GH_ELF_FUNCTIONS(each) GH_ZLIB_FUNCTIONS(each) \
    GH_MATH_FUNCTIONS(each)
// clang-format on

/* None of those functions may be called before this. The first call says what is wrong if it gives false. */
bool gh_load_deferred(void);

#endif
