/* Built with two values of FRAME_BYTES, this gives libraries with the same addresses and different rules. */
#ifndef FRAME_BYTES
#define FRAME_BYTES 256
#endif

int plugin_call(void (*function)(void)) {
    volatile char frame[FRAME_BYTES];
    frame[0] = 1;
    function();
    return frame[0];
}
