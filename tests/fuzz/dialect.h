/* Just enough about each protocol to cut its bytes into frames, and to mend a frame's length. */
#ifndef FUZZ_DIALECT_H
#define FUZZ_DIALECT_H

#include "base/str.h"

struct dialect {
    const char *name;     /* of its target */
    const char *protocol; /* as in struct protocol */
    struct str preamble;  /* how the eight bytes that open a connection start; empty if there are none */
    size_t length_at;     /* of a frame's 32-bit length */
    size_t uncounted;     /* the bytes that the length leaves out */
    bool textual;         /* frames end with a NUL, and have no length */
};

#define DIALECT_COUNT 6
/* The native one is the first. */
extern const struct dialect dialects[DIALECT_COUNT];

/* The size of the frame that `bytes` start with; all of them if it is not whole. */
size_t dialect_frame_size(const struct dialect *dialect, struct str bytes);
bool dialect_frames_whole(const struct dialect *dialect, struct str bytes);
void dialect_mend(const struct dialect *dialect, char *frame, size_t size);

#endif
