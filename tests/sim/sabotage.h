/* Faults put into the broker from outside, to show that the simulator notices them. */
#ifndef SIM_SABOTAGE_H
#define SIM_SABOTAGE_H

#include "store/disk.h"

enum sabotage {
    SABOTAGE_NONE,
    SABOTAGE_JOURNAL_SYNC,
    SABOTAGE_CHECKPOINT_SYNC,
    SABOTAGE_FOLDER_SYNC,
    SABOTAGE_SPLIT_MOVE,
};

void sabotage_apply(struct disk *disk, enum sabotage sabotage);

#endif
