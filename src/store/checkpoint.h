/* The checkpoint file: a place in the journal, the shelves up to there, and the caller's state as events. */
#ifndef STORE_CHECKPOINT_H
#define STORE_CHECKPOINT_H

#include "store/shelf.h"

struct checkpoint_head {
    uint64_t salt;
    struct position tail; /* replay goes on from here, in the last shelf's segment */
    uint64_t next_sequence;
    uint64_t next_blob;
};

/* Events are gathered in pages, so that a large state is never copied. A zeroed checkpoint is empty. */
struct checkpoint {
    struct checkpoint_head head;
    struct shelves shelves; /* borrowed */
    struct buf *pages;
    size_t page_count;
    size_t page_capacity;
    uint64_t file_bytes; /* once it is written */
};

void checkpoint_add_event(struct checkpoint *checkpoint, struct str event);
/* Replaces the folder's checkpoint durably, or leaves the old one. It consumes the events. */
bool checkpoint_write(struct checkpoint *checkpoint, const struct folder *folder, struct error *error);
/* The same, having first made the segment that `head.tail` names: one block, for the link to a real one. */
bool checkpoint_write_with_new_tail(struct checkpoint *checkpoint, const struct folder *folder,
                                    struct error *error);
void checkpoint_free(struct checkpoint *checkpoint);

/* Reads a checkpoint frame by frame. */
struct checkpoint_reader {
    struct file file;
    uint64_t file_bytes;
    uint64_t frame_offset; /* of the frame that was read last */
    uint64_t next_offset;
    struct buf bytes;
};

/* Refuses another format with ERROR_UNSUPPORTED. Close the reader whatever this returns. */
bool checkpoint_open(struct checkpoint_reader *reader_r, const struct folder *folder, uint64_t file_bytes,
                     struct error *error);
bool checkpoint_next(struct checkpoint_reader *reader, enum frame_kind *kind_r, struct str *payload_r,
                     struct error *error);
/* After damage, moves on to the next intact frame header. False if there is none. */
bool checkpoint_skip_damage(struct checkpoint_reader *reader);
void checkpoint_close(struct checkpoint_reader *reader);
bool checkpoint_head_decode(struct str payload, struct checkpoint_head *head_r);

#endif
