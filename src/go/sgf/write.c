#include "base/utf8.h"
#include "go/record.h"

#include <string.h>

static char letter_of(hr_go_color color) {
    return color == HR_GO_WHITE ? 'W' : 'B';
}

static void append_point(hr_buf *out, int size, int move) {
    if (move == size * size)
        hr_buf_puts(out, "[]");
    else
        hr_buf_printf(out, "[%c%c]", 'a' + move % size, 'a' + size - 1 - move / size);
}

static void append_name(hr_buf *out, const char *property, const char *name, size_t room) {
    size_t size = strnlen(name, room);
    if (!size)
        return;
    hr_buf text = {0};
    hr_utf8_append_repaired(&text, name, size - hr_utf8_unfinished(name, size));
    hr_buf_printf(out, "%s[", property);
    for (const char *at = hr_buf_text(&text); *at; at++) {
        if (*at == ']' || *at == '\\')
            hr_buf_putc(out, '\\');
        hr_buf_putc(out, (uint8_t)*at < ' ' ? ' ' : *at);
    }
    hr_buf_putc(out, ']');
    out->failed |= text.failed;
    hr_buf_free(&text);
}

void hr_sgf_append_result(hr_buf *out, const hr_go_record *record) {
    static const char *const how[] = {[HR_GO_BY_SCORE] = "",
                                      [HR_GO_BY_RESIGNATION] = "R",
                                      [HR_GO_BY_TIME] = "T",
                                      [HR_GO_BY_FORFEIT] = "F"};
    if (!record->winner)
        hr_buf_putc(out, '0');
    else if (record->ending == HR_GO_BY_SCORE && record->margin > 0)
        hr_buf_printf(out, "%c+%g", letter_of(record->winner), record->margin);
    else
        hr_buf_printf(out, "%c+%s", letter_of(record->winner), how[record->ending]);
}

static void append_start(hr_buf *out, const hr_go_record *record) {
    bool any = false;
    for (hr_go_color color = HR_GO_BLACK; color <= HR_GO_WHITE; color++) {
        bool named = false;
        for (int point = 0; point < record->size * record->size; point++) {
            if (record->stones[point] != color)
                continue;
            if (!named)
                hr_buf_printf(out, "A%c", letter_of(color));
            append_point(out, record->size, point);
            any = named = true;
        }
    }
    if (any || record->first == HR_GO_WHITE)
        hr_buf_printf(out, "PL[%c]", letter_of(record->first));
}

// Without stones or a first move by Black, readers take HA for the fixed points.
static bool shows_handicap(const hr_go_record *record) {
    return memchr(record->stones, HR_GO_BLACK, sizeof record->stones) ||
           memchr(record->stones, HR_GO_WHITE, sizeof record->stones) ||
           (record->count && record->turns[0].color == HR_GO_BLACK);
}

void hr_sgf_append(hr_buf *out, const hr_go_record *record) {
    enum { MOVES_A_LINE = 12 };
    hr_buf_printf(out, "(;GM[1]FF[4]CA[UTF-8]AP[Headrace:%s]RU[Chinese]SZ[%d]KM[%g]", HR_VERSION,
                  record->size, record->komi);
    if (record->handicap == 1 || (record->handicap && shows_handicap(record)))
        hr_buf_printf(out, "HA[%d]", record->handicap);
    append_name(out, "PB", record->black, sizeof record->black);
    append_name(out, "PW", record->white, sizeof record->white);
    if (record->ending != HR_GO_UNFINISHED) {
        hr_buf_puts(out, "RE[");
        hr_sgf_append_result(out, record);
        hr_buf_putc(out, ']');
    }
    append_start(out, record);
    for (size_t i = 0; i < record->count; i++) {
        hr_buf_printf(out, "%s;%c", i % MOVES_A_LINE ? "" : "\n",
                      letter_of(record->turns[i].color));
        append_point(out, record->size, record->turns[i].move);
    }
    if (record->next)
        hr_buf_printf(out, ";PL[%c]", letter_of(record->next));
    hr_buf_puts(out, ")\n");
}
