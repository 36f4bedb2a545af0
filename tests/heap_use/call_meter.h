/* Counts what the kernel does for single calls of the allocator, which no load on the machine can change.
 *
 * A seccomp filter turns each system call on memory into a signal, whose handler counts it and makes it. So
 * calls that bypass libc count too. For one thread. */
#ifndef GH_TESTS_HEAP_USE_CALL_METER_H
#define GH_TESTS_HEAP_USE_CALL_METER_H

void meter_install(void);

/* These go around each call. */
void meter_begin(void);
void meter_end(void);

/* Prints the most `system_calls`, `released` bytes and `faulted` bytes of one call. */
void meter_print(void);

#endif
