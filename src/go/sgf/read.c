// A game's stones and moves, each checked on a board.
#include "base/bounded.h"
#include "base/memory.h"
#include "go/sgf/sgf.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    hr_sgf_reader *reader;
    hr_go_record *record;
    hr_go_board board;
    const hr_sgf_property *set_up; // the last change of stones that the board has yet to get
} replay;

static bool is_named(const hr_sgf_property *property, const char *name) {
    return strcmp(property->name, name) == 0;
}

typedef struct {
    char text[8];
} word;

// The value without the spaces and line breaks that mail puts anywhere. Cut if it is too long for
// a point or a rectangle.
static word word_of(const hr_sgf_property *property) {
    word found = {""};
    for (size_t i = 0, length = 0; i < property->size && length < sizeof found.text - 1; i++)
        if ((uint8_t)property->value[i] > ' ')
            found.text[length++] = property->value[i];
    return found;
}

// SGF counts rows from the top.
static int point_of(int size, const char *letters) {
    int x = letters[0] - 'a', row = letters[1] - 'a';
    bool inside = x >= 0 && x < size && row >= 0 && row < size;
    return inside ? (size - 1 - row) * size + x : HR_GO_NO_MOVE;
}

static bool refuse_point(replay *r, const hr_sgf_property *property, hr_error *err) {
    char problem[64];
    int size = r->record->size;
    snprintf(problem, sizeof problem, "is not a point of the %dx%d board", size, size);
    return hr_sgf_refuse(r->reader, property, problem, err);
}

// A record has set-up stones only before its first move, so later ones start it anew.
static bool place(replay *r, const hr_sgf_property *property, hr_go_color color, hr_error *err) {
    hr_go_record *record = r->record;
    word given = word_of(property);
    size_t length = strlen(given.text);
    if (!length)
        return true;
    int size = record->size, from = point_of(size, given.text);
    int to = length == 5 && given.text[2] == ':' ? point_of(size, given.text + 3)
             : length == 2                       ? from
                                                 : HR_GO_NO_MOVE;
    if (from < 0 || to < 0)
        return refuse_point(r, property, err);
    for (int y = hr_min(from, to) / size; y <= hr_max(from, to) / size; y++) {
        for (int x = hr_min(from % size, to % size); x <= hr_max(from % size, to % size); x++) {
            if (record->count && r->board.stones[y * size + x] != color) {
                memcpy(record->stones, r->board.stones, sizeof record->stones);
                record->first = record->next ? record->next : r->board.to_move;
                record->next = HR_GO_EMPTY;
                record->count = record->handicap = 0;
            }
            if (!record->count) {
                record->stones[y * size + x] = color;
                r->set_up = property;
            }
        }
    }
    return true;
}

static bool name_mover(replay *r, const hr_sgf_property *property, hr_error *err) {
    char letter = word_of(property).text[0];
    if (!letter)
        return true;
    if (!strchr("Bb1Ww2", letter))
        return hr_sgf_refuse(r->reader, property, "names neither B nor W", err);
    hr_go_color color = strchr("Bb1", letter) ? HR_GO_BLACK : HR_GO_WHITE;
    *(r->record->count ? &r->record->next : &r->record->first) = color;
    return true;
}

// Settles the start, once `mover` is about to play from it or, with HR_GO_EMPTY, the game ends.
static bool start(replay *r, hr_go_color mover, hr_error *err) {
    hr_go_record *record = r->record;
    // Some servers give a handicap as a count alone, and others as Black's first moves.
    bool handicapped = record->handicap >= 2 && mover != HR_GO_BLACK;
    uint16_t points[9];
    if (handicapped && !r->set_up && hr_go_fixed_handicap(record->size, record->handicap, points))
        for (int i = 0; i < record->handicap; i++)
            record->stones[points[i]] = HR_GO_BLACK;
    if (!record->first)
        record->first = mover ? mover : handicapped ? HR_GO_WHITE : HR_GO_BLACK;
    return hr_go_set_up(&r->board, record->stones, record->first, err) ||
           hr_sgf_fault_at(r->reader, r->set_up ? r->set_up->start : r->reader->text, err);
}

static bool play(replay *r, const hr_sgf_property *property, hr_go_color color, hr_error *err) {
    if (!r->record->count && !start(r, color, err))
        return false;
    if (*property->start == '[')
        return hr_sgf_refuse(r->reader, property, "is a second value of one move", err);
    word given = word_of(property);
    bool passes = !*given.text || !strcmp(given.text, "tt") || !strcasecmp(given.text, "pass");
    int move = passes ? hr_go_pass(&r->board) : point_of(r->board.size, given.text);
    if (move < 0 || (!passes && given.text[2]))
        return refuse_point(r, property, err);
    r->board.to_move = color;
    if (!hr_go_is_playable(&r->board, move)) {
        char problem[96];
        snprintf(problem, sizeof problem, "is illegal: move %zu, at %s, is %s",
                 r->record->count + 1, hr_go_vertex_of(r->board.size, move).text,
                 r->board.stones[move] ? "on a stone" : "suicide");
        return hr_sgf_refuse(r->reader, property, problem, err);
    }
    hr_go_play(&r->board, move);
    return hr_go_record_add(r->record, color, move, err) ||
           hr_sgf_fault_at(r->reader, property->start, err);
}

// The order within a node means nothing: its stones come first, and a move overrules PL.
static bool read_node(replay *r, const hr_sgf_property *first, const hr_sgf_property *end,
                      hr_error *err) {
    static const char *const placing[] = {"AE", "AB", "AW"}, *const playing[] = {"", "B", "W"};
    for (const hr_sgf_property *at = first; at < end; at++)
        for (hr_go_color color = HR_GO_EMPTY; color <= HR_GO_WHITE; color++)
            if (is_named(at, placing[color]) && !place(r, at, color, err))
                return false;
    bool moved = false;
    for (const hr_sgf_property *at = first; at < end; at++) {
        for (hr_go_color color = HR_GO_BLACK; color <= HR_GO_WHITE; color++) {
            moved |= is_named(at, playing[color]);
            if (is_named(at, playing[color]) && !play(r, at, color, err))
                return false;
        }
    }
    for (const hr_sgf_property *at = first; at < end && !moved; at++)
        if (is_named(at, "PL") && !name_mover(r, at, err))
            return false;
    return true;
}

bool hr_sgf_reader_next(hr_sgf_reader *reader, hr_go_record *record, hr_error *err) {
    *record = (hr_go_record){0};
    if (!hr_sgf_scan(reader, err) || !hr_sgf_read_facts(reader, record, err))
        return false;
    replay r;
    r.reader = reader;
    r.record = record;
    r.set_up = NULL;
    hr_go_start(&r.board, record->size, record->komi);
    const hr_sgf_property *all = reader->properties;
    for (size_t first = 0, end = 0; first < reader->count; first = end) {
        while (end < reader->count && all[end].node == all[first].node)
            end++;
        if (!read_node(&r, all + first, all + end, err))
            return false;
    }
    return record->count || start(&r, HR_GO_EMPTY, err);
}

bool hr_sgf_reader_open(hr_sgf_reader **out, const char *bytes, size_t size, hr_error *err) {
    hr_sgf_reader *reader = *out = calloc(1, sizeof *reader);
    if (!reader)
        return hr_no_memory(err);
    if (hr_sgf_decode(reader, bytes, size, err)) {
        hr_sgf_seek(reader, reader->text);
        if (hr_sgf_reader_has_more(reader))
            return true;
        hr_error_set(err, HR_BAD_INPUT,
                     "line 1, column 1: this is not SGF, whose games start with (;");
    }
    hr_sgf_reader_close(reader);
    *out = NULL;
    return false;
}

void hr_sgf_reader_close(hr_sgf_reader *reader) {
    if (!reader)
        return;
    hr_buf_free(&reader->decoded);
    free(reader->properties);
    free(reader);
}

bool hr_sgf_reader_has_more(const hr_sgf_reader *reader) {
    return reader->game < reader->end;
}

bool hr_sgf_parse(hr_go_record *record, const char *bytes, size_t size, hr_error *err) {
    *record = (hr_go_record){0};
    hr_sgf_reader *reader;
    bool ok =
        hr_sgf_reader_open(&reader, bytes, size, err) && hr_sgf_reader_next(reader, record, err);
    hr_sgf_reader_close(reader);
    return ok;
}

bool hr_sgf_load(hr_go_record *record, const char *path, hr_error *err) {
    *record = (hr_go_record){0};
    hr_buf bytes = {0};
    bool ok = hr_file_read_bounded(path, HR_MAX_SGF_MIB, "an SGF file", &bytes, err) &&
              (hr_sgf_parse(record, bytes.data, bytes.size, err) || hr_fail_in(err, "%s", path));
    hr_buf_free(&bytes);
    return ok;
}
