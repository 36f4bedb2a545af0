/* Options that a program builds in. */
const char *__scudo_default_options(void) {
    return "pattern_fill_contents=true:dealloc_type_mismatch=true";
}
