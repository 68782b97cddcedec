#!/bin/sh
# Runs every fuzz target on its corpus. After a fault, the last line of the log names the input.
set -eu
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

for archive in "$(dirname "$0")"/corpus/*.tar.xz; do
    name=$(basename "$archive" .tar.xz)
    mkdir "$work/$name"
    tar -xJf "$archive" -C "$work/$name"
    tests/fuzz/replay "$name" "$work/$name"/*
done
