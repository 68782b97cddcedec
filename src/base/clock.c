#include "base/clock.h"

#include <stdio.h>
#include <time.h>

int64_t clock_monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t clock_wall_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct str time_format(int64_t wall_ms, char text_r[TIME_TEXT_SIZE])
{
    /* Every failure of a message is stamped, and thousands share a millisecond. */
    static _Thread_local int64_t last_ms = -1;
    static _Thread_local char last[TIME_TEXT_SIZE];

    wall_ms = MAX(wall_ms, 0);
    if (wall_ms != last_ms) {
        time_t seconds = wall_ms / 1000;
        struct tm parts = {0};

        gmtime_r(&seconds, &parts);
        size_t length = strftime(last, sizeof(last), "%Y-%m-%dT%H:%M:%S", &parts);

        snprintf(last + length, sizeof(last) - length, ".%03dZ", (int)(wall_ms % 1000));
        last_ms = wall_ms;
    }
    return str_from(memcpy(text_r, last, sizeof(last)));
}
