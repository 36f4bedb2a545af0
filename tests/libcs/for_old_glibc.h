/* Included first in each test program on glibc 2.28, where only the library has this. */
#pragma weak mallinfo2
