#include "text/nfc.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { LONGEST_DECOMPOSITION = 4 };

// Code points that wait to be composed.
typedef struct {
    int32_t *points;
    size_t count, capacity;
} pending;

// transformers normalizes by Unicode 9, so it neither moves nor composes these later marks.
static const int32_t later_marks[][2] = {
    {0x7fd, 0x7fd},     {0x898, 0x89f},     {0x8ca, 0x8d3},     {0x9fe, 0x9fe},
    {0xc3c, 0xc3c},     {0xd3b, 0xd3c},     {0xeba, 0xeba},     {0x1715, 0x1715},
    {0x1abf, 0x1ace},   {0x1df6, 0x1dfa},   {0xa82c, 0xa82c},   {0x10d24, 0x10d27},
    {0x10eab, 0x10eac}, {0x10efd, 0x10eff}, {0x10f46, 0x10f50}, {0x10f82, 0x10f85},
    {0x11070, 0x11070}, {0x1133b, 0x1133b}, {0x1145e, 0x1145e}, {0x11839, 0x1183a},
    {0x11930, 0x11943}, {0x119e0, 0x119e0}, {0x11a34, 0x11a34}, {0x11a47, 0x11a47},
    {0x11a99, 0x11a99}, {0x11d42, 0x11d45}, {0x11d97, 0x11d97}, {0x11f41, 0x11f42},
    {0x16ff0, 0x16ff1}, {0x1e08f, 0x1e08f}, {0x1e130, 0x1e136}, {0x1e2ae, 0x1e2ae},
    {0x1e2ec, 0x1e2ef}, {0x1e4ec, 0x1e4ef},
};

static bool is_later_mark(int32_t point) {
    for (size_t i = 0; i < HR_COUNT(later_marks) && later_marks[i][0] <= point; i++)
        if (point <= later_marks[i][1])
            return true;
    return false;
}

// utf8proc 2.8 drops U+11A7 after a Hangul syllable.
static bool is_inert(int32_t point) {
    return point == 0x11a7 || is_later_mark(point);
}

static int combining_class(int32_t point) {
    return utf8proc_get_property(point)->combining_class;
}

// A stable merge sort by class: utf8proc's own ordering is quadratic in a run of accents.
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
    if (count < 2)
        return;
    size_t half = count / 2;
    sort_marks(marks, half, spare);
    sort_marks(marks + half, count - half, spare);
    memcpy(spare, marks, half * sizeof *marks);
    for (size_t left = 0, right = half, to = 0; left < half; to++) {
        bool overtakes =
            right < count && combining_class(marks[right]) < combining_class(spare[left]);
        marks[to] = overtakes ? marks[right++] : spare[left++];
    }
}

static void compose(hr_buf *out, pending *run) {
    size_t count = run->count;
    run->count = 0;
    if (count == 0)
        return;
    // The second half is room for the sort, and for the NUL that utf8proc writes.
    if (!hr_grow(&run->points, &run->capacity, 2 * count, sizeof *run->points)) {
        out->failed = true;
        return;
    }
    for (size_t start = 0, end = 0; end <= count; end++)
        if (end == count || combining_class(run->points[end]) == 0) {
            sort_marks(run->points + start, end - start, run->points + count);
            start = end + 1;
        }
    ssize_t size = utf8proc_reencode(run->points, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    hr_buf_append(out, run->points, size);
}

static void decompose(hr_buf *out, pending *run, int32_t point) {
    if (!hr_grow(&run->points, &run->capacity, run->count + LONGEST_DECOMPOSITION, sizeof point)) {
        out->failed = true;
        return;
    }
    run->count += utf8proc_decompose_char(point, run->points + run->count, LONGEST_DECOMPOSITION,
                                          UTF8PROC_COMPOSE, NULL);
}

void hr_nfc_append(hr_buf *out, const char *text, size_t size) {
    const uint8_t *bytes = (const uint8_t *)text;
    pending run = {0};
    for (size_t at = 0; at < size;) {
        // Of a stretch of ASCII, only the last character can change.
        size_t end = at;
        while (end < size && bytes[end] < 0x80 && (end + 1 == size || bytes[end + 1] < 0x80))
            end++;
        int32_t point;
        ssize_t length = end > at ? 0 : utf8proc_iterate(bytes + at, size - at, &point);
        if (length > 0 && !is_inert(point)) {
            decompose(out, &run, point);
            at += length;
            continue;
        }
        if (length)
            end += length > 0 ? length : 1;
        compose(out, &run);
        hr_buf_append(out, text + at, end - at);
        at = end;
    }
    compose(out, &run);
    free(run.points);
}
