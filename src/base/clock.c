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
    time_t seconds = MAX(wall_ms, 0) / 1000;
    struct tm parts = {0};

    gmtime_r(&seconds, &parts);
    size_t length = strftime(text_r, TIME_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);

    snprintf(text_r + length, TIME_TEXT_SIZE - length, ".%03dZ", (int)(MAX(wall_ms, 0) % 1000));
    return str_from(text_r);
}
