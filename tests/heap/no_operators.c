/* These tests leave C++'s operators out. */
#include "entry/allocate.h"

bool gh_operators_are_replaced(void) {
    return false;
}
