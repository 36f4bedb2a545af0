#include "entry/access.h"

void gh_print_access_report(void) {}
