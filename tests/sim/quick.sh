#!/bin/sh
# A fixed set of simulations; proof that a seed replays; and proof that the simulator notices sabotage.
set -eu
sim=tests/sim/sim

"$sim" --runs 100

if [ "$("$sim" --seed 7 --runs 3)" != "$("$sim" --seed 7 --runs 3)" ]; then
    echo "one seed gave two different runs"
    exit 1
fi

for sabotage in journal-sync checkpoint-sync folder-sync split-move; do
    if ! "$sim" --runs 50 --sabotage "$sabotage" | grep '^FAILED'; then
        echo "$sabotage went unnoticed"
        exit 1
    fi
done
