/* What the relay and its dialect say. A producer opens with a greeting, and then sends bare bodies. The relay
 * answers a greeting with a count of 0, and confirms by the count of whole messages. A consumer gets the same
 * bytes, and acknowledges each message with one byte. Both ends are on one machine, and share its byte order.
 */
#ifndef BENCH_RELAY_H
#define BENCH_RELAY_H

#include <stdint.h>

struct relay_greeting {
    uint64_t produces;
    uint64_t durable;
    uint64_t size;
};

#endif
