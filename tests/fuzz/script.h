/* The input of a target that has a course of events: runs of bytes, with steps between them. A step is a mark
 * and one byte, so that inserting or deleting bytes elsewhere leaves it what it was. */
#ifndef FUZZ_SCRIPT_H
#define FUZZ_SCRIPT_H

#include "base/buf.h"

#define SCRIPT_MARK "\xFE\xED\xFA"
#define SCRIPT_STEP_BYTES sizeof(SCRIPT_MARK)

/* Takes the bytes before the next step. */
static inline struct str script_take_bytes(struct str *script)
{
    struct str bytes;
    struct str rest;

    str_cut(*script, STR(SCRIPT_MARK), &bytes, &rest);
    *script = str_skip(*script, bytes.len);
    return bytes;
}

/* Takes the step that follows those bytes. False at the end. */
static inline bool script_take_step(struct str *script, unsigned *step_r)
{
    if (script->len < SCRIPT_STEP_BYTES)
        return false;
    *step_r = (uint8_t)script->ptr[SCRIPT_STEP_BYTES - 1];
    *script = str_skip(*script, SCRIPT_STEP_BYTES);
    return true;
}

static inline void script_put_step(struct buf *script, unsigned step)
{
    buf_put_str(script, STR(SCRIPT_MARK));
    buf_put_u8(script, (uint8_t)step);
}

/* In a conversation, the bytes come from the current peer, which connects when it first speaks. The broker
 * runs after each step. */
#define PEER_COUNT 4
enum conversation_step {
    STEP_PEER, /* plus the number of the peer that becomes the current one */
    STEP_TURN = PEER_COUNT,
    STEP_SECOND,
    STEP_MINUTES,
    STEP_DROP,
    STEP_HANG_UP,
    STEP_STALL, /* the peer stops reading, or reads again */
    STEP_STOCK, /* messages of every format arrive */
    STEP_WITNESS,
    STEP_EVICT,
    STEP_DELETE,
    STEP_RELOAD,
    STEP_RESTART,
    STEP_POWER_CUT,
    STEP_ECHO, /* once: the last bytes, if they are about 1 KiB, are repeated until they make a large body */
    STEP_COUNT,
};

/* In a journal, the bytes belong to the step before them. */
enum journal_step {
    JOURNAL_EVENT,
    JOURNAL_BLOB,
    JOURNAL_DAMAGE,
    JOURNAL_FORGERY,
    JOURNAL_STEP_COUNT,
};

/* For the client library, the bytes come from the broker, and a step is the type of the frame that the
 * application is to cause. */

#endif
