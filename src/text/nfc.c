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
        if (length > 0) {
            decompose(out, &run, point);
            at += length;
            continue;
        }
        end += end == at;
        compose(out, &run);
        hr_buf_append(out, text + at, end - at);
        at = end;
    }
    compose(out, &run);
    free(run.points);
}
