/* The empty library of cmake/preload.cmake, in one segment: each more costs every process a mapping. */
PHDRS {
    all PT_LOAD FILEHDR PHDRS FLAGS(6);
    dynamic PT_DYNAMIC;
    stack PT_GNU_STACK FLAGS(6);
}
SECTIONS {
    . = SIZEOF_HEADERS;
    .dynamic : { *(.dynamic) } :all :dynamic
    .dynsym : { *(.dynsym) } :all
}
