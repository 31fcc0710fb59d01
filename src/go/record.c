#include "go/record.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char columns[] = "ABCDEFGHJKLMNOPQRST";

bool hr_go_record_add(hr_go_record *record, hr_go_color color, int move, hr_error *err) {
    if (record->count >= HR_GO_MAX_TURNS)
        return hr_reject(err, "a game may have at most %d moves; start another", HR_GO_MAX_TURNS);
    if (!hr_grow(&record->turns, &record->capacity, record->count + 1, sizeof *record->turns))
        return hr_no_memory(err);
    record->turns[record->count++] = (hr_go_turn){.move = move, .color = color};
    record->next = HR_GO_EMPTY;
    return true;
}

hr_go_color hr_go_leader(float lead) {
    return lead > 0 ? HR_GO_BLACK : lead < 0 ? HR_GO_WHITE : HR_GO_EMPTY;
}

void hr_go_record_score(hr_go_record *record, float lead) {
    record->ending = HR_GO_BY_SCORE;
    record->winner = hr_go_leader(lead);
    record->margin = fabsf(lead);
}

void hr_go_record_free(hr_go_record *record) {
    free(record->turns);
    *record = (hr_go_record){0};
}

bool hr_go_record_replay(const hr_go_record *record, size_t count, hr_go_board *board,
                         hr_error *err) {
    if (record->size < HR_GO_MIN_SIZE || record->size > HR_GO_MAX_SIZE)
        return hr_reject(err, "the board's size is %d, but must be from %d to %d", record->size,
                         HR_GO_MIN_SIZE, HR_GO_MAX_SIZE);
    if (count > record->count)
        return hr_reject(err, "the game has %zu moves, not %zu", record->count, count);
    hr_go_start(board, record->size, record->komi);
    if (!hr_go_set_up(board, record->stones, record->first, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        hr_go_turn turn = record->turns[i];
        board->to_move = turn.color;
        if ((turn.color != HR_GO_BLACK && turn.color != HR_GO_WHITE) ||
            !hr_go_is_playable(board, turn.move))
            return hr_reject(err, "move %zu, %s, is illegal", i + 1,
                             hr_go_vertex_of(record->size, turn.move).text);
        hr_go_play(board, turn.move);
    }
    hr_go_color next = count < record->count ? record->turns[count].color : record->next;
    if (next == HR_GO_BLACK || next == HR_GO_WHITE)
        board->to_move = next;
    return true;
}

hr_go_vertex hr_go_vertex_of(int size, int move) {
    if (move < 0 || move >= size * size)
        return move == size * size ? (hr_go_vertex){"pass"} : (hr_go_vertex){"none"};
    hr_go_vertex vertex;
    snprintf(vertex.text, sizeof vertex.text, "%c%d", columns[move % size],
             (uint8_t)(move / size + 1));
    return vertex;
}

int hr_go_vertex_parse(int size, const char *text) {
    if (strcasecmp(text, "pass") == 0)
        return size * size;
    const char *column = memchr(columns, toupper((uint8_t)text[0]), size);
    if (!column || !isdigit((uint8_t)text[1]))
        return HR_GO_NO_MOVE;
    char *end;
    long row = strtol(text + 1, &end, 10);
    if (*end || row < 1 || row > size)
        return HR_GO_NO_MOVE;
    return (int)(row - 1) * size + (int)(column - columns);
}
