/* The system's clocks, for the server, the client and the command. The broker reads struct runtime. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include "base/str.h"

#define TIME_TEXT_SIZE 40

int64_t clock_monotonic_ns(void);
int64_t clock_wall_ms(void);
/* "2027-01-02T07:11:14.123Z" */
struct str time_format(int64_t wall_ms, char text_r[TIME_TEXT_SIZE]);

#endif
