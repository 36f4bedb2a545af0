/* EfficiencySanitizer's interface, for programs built with `glassheap cc`.
 *
 * The functions are weak, so one source builds and runs with or without glassheap:
 *
 *     if (__esan_report)
 *         __esan_report();
 */
#ifndef SANITIZER_ESAN_INTERFACE_H
#define SANITIZER_ESAN_INTERFACE_H

#include "../glassheap.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Prints the working set so far, and under --fields the field report. Any thread may call it at any time, and
 * it changes nothing that a later report shows. In a program that is not instrumented it prints nothing. */
GLASSHEAP_API void __esan_report(void);

/* The number of samples in the first series so far. */
GLASSHEAP_API unsigned int __esan_get_sample_count(void);

#ifdef GLASSHEAP_DEFINE_ADDRESS
GLASSHEAP_DEFINE_ADDRESS(__esan_report)
GLASSHEAP_DEFINE_ADDRESS(__esan_get_sample_count)
#define __esan_report __esan_report_address()
#define __esan_get_sample_count __esan_get_sample_count_address()
#endif

#ifdef __cplusplus
}
#endif

#endif
