#!/bin/sh
# usage: embed.sh TABLE FILE...
# Prints C that defines TABLE, an array of struct asset with the files' bytes.
set -eu
table=$1
shift

echo '#include "server/http/internal.h"'
echo "const struct asset ${table}[] = {"
for file in "$@"; do
    echo "{\"${file##*/}\", (const unsigned char[]){"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo "}, $(wc -c <"$file")},"
done
echo '{0}};'
