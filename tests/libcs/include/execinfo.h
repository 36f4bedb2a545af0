/* For musl, which has none. for_musl.c defines this. */
int backtrace(void **frames, int capacity);
