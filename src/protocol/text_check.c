#include "protocol/text_check.h"

#include "base/utf.h"

static size_t character_length(char first)
{
    uint8_t byte = (uint8_t)first;

    return byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
}

static bool continues(struct text_check *check, struct str piece)
{
    while (check->split_length > 0 && piece.len > 0) {
        check->split[check->split_length++] = piece.ptr[0];
        piece = str_skip(piece, 1);
        if (check->split_length < character_length(check->split[0]))
            continue;
        if (!utf8_valid(str_make(check->split, check->split_length)))
            return false;
        check->split_length = 0;
    }
    for (size_t back = 1; back < sizeof(check->split) && back <= piece.len; back++) {
        if (character_length(piece.ptr[piece.len - back]) > back) {
            piece.len -= back;
            memcpy(check->split, piece.ptr + piece.len, back);
            check->split_length = (uint8_t)back;
            break;
        }
    }
    return utf8_valid(piece);
}

bool text_check_add(struct text_check *check, struct str piece)
{
    check->failed = check->failed || !continues(check, piece);
    return !check->failed;
}
