// The commands that set up and change the game.
#include "base/file.h"
#include "go/gtp/engine.h"

#include <math.h>
#include <string.h>

enum { LARGEST_KOMI = 1000 };

static bool can_play_on(const hr_gtp_engine *engine, int size) {
    const hr_go_shape *shape = &engine->network->shape;
    return size >= HR_GO_MIN_SIZE && size <= HR_GO_MAX_SIZE &&
           (shape->architecture == HR_GO_FAST || size == shape->size);
}

// Takes the record over, even after a failure. The thinkers are made ready now, off the clock.
static bool adopt(hr_gtp_engine *engine, hr_go_record *record, hr_error *err) {
    hr_go_board board;
    if (!hr_go_record_replay(record, record->count, &board, err) ||
        !hr_go_thinker_set_board(engine->thinker, &board, err) ||
        !hr_go_thinker_set_board(engine->judge, &board, err)) {
        hr_go_record_free(record);
        return false;
    }
    hr_go_record_free(&engine->record);
    engine->record = *record;
    hr_go_copy(&engine->board, &board);
    return true;
}

static bool new_game(hr_gtp_engine *engine, int size, hr_error *err) {
    if (!adopt(engine, &(hr_go_record){.size = size, .komi = engine->record.komi}, err))
        return false;
    hr_gtp_restart_clocks(engine);
    return true;
}

// Sabaki and Lizzie give a height too for a board that is not square.
bool hr_gtp_boardsize(hr_gtp_engine *engine, hr_error *err) {
    const hr_gtp_request *request = &engine->request;
    int width, height;
    if (!hr_gtp_read_integer(request->words[0], &width, err) ||
        !hr_gtp_read_integer(request->words[request->count - 1], &height, err))
        return false;
    if (width != height || !can_play_on(engine, width))
        return hr_reject(err, "unacceptable size");
    return new_game(engine, width, err);
}

bool hr_gtp_clear_board(hr_gtp_engine *engine, hr_error *err) {
    return new_game(engine, engine->record.size, err);
}

bool hr_gtp_komi(hr_gtp_engine *engine, hr_error *err) {
    double komi;
    if (!hr_gtp_read_real(engine->request.words[0], &komi, err))
        return false;
    if (fabs(komi) > LARGEST_KOMI)
        return hr_reject(err, "the komi is %g, but must be from -%d to %d", komi, LARGEST_KOMI,
                         LARGEST_KOMI);
    engine->record.komi = engine->board.komi = (float)komi;
    return true;
}

bool hr_gtp_add_move(hr_gtp_engine *engine, hr_go_color color, int move, hr_error *err) {
    if (!hr_go_record_add(&engine->record, color, move, err))
        return false;
    engine->record.ending = HR_GO_UNFINISHED;
    engine->board.to_move = color;
    hr_go_play(&engine->board, move);
    return true;
}

bool hr_gtp_play(hr_gtp_engine *engine, hr_error *err) {
    hr_go_board trial;
    int move;
    hr_go_copy(&trial, &engine->board);
    return hr_gtp_read_color(engine->request.words[0], &trial.to_move, err) &&
           hr_gtp_read_move(engine->request.words[1], trial.size, &move, err) &&
           (hr_go_is_legal(&trial, move) || hr_reject(err, "illegal move")) &&
           hr_gtp_add_move(engine, trial.to_move, move, err);
}

static void keep_turns(hr_go_record *record, size_t count) {
    if (count >= record->count)
        return;
    record->next = record->turns[count].color;
    record->count = count;
    record->ending = HR_GO_UNFINISHED;
}

bool hr_gtp_undo(hr_gtp_engine *engine, hr_error *err) {
    hr_go_record *record = &engine->record;
    if (!record->count)
        return hr_reject(err, "cannot undo");
    keep_turns(record, record->count - 1);
    return hr_go_record_replay(record, record->count, &engine->board, err);
}

static bool check_empty(const hr_go_board *board, hr_error *err) {
    for (int point = 0; point < hr_go_pass(board); point++)
        if (board->stones[point])
            return hr_reject(err, "board not empty");
    return true;
}

static bool set_handicap(hr_gtp_engine *engine, const uint16_t *points, int count, hr_error *err) {
    hr_go_record record = {.size = engine->record.size,
                           .komi = engine->record.komi,
                           .handicap = count,
                           .first = HR_GO_WHITE};
    for (int i = 0; i < count; i++)
        record.stones[points[i]] = HR_GO_BLACK;
    return adopt(engine, &record, err);
}

static bool choose_handicap(hr_gtp_engine *engine, bool (*place)(int, int, uint16_t *),
                            hr_error *err) {
    int size = engine->board.size, count;
    uint16_t points[HR_GO_MAX_POINTS];
    if (!hr_gtp_read_integer(engine->request.words[0], &count, err) ||
        !check_empty(&engine->board, err))
        return false;
    if (!place(size, count, points))
        return hr_reject(err, "invalid number of stones");
    for (int i = 0; i < count; i++)
        hr_buf_printf(&engine->answer, "%s%s", i ? " " : "", hr_go_vertex_of(size, points[i]).text);
    return set_handicap(engine, points, count, err);
}

bool hr_gtp_fixed_handicap(hr_gtp_engine *engine, hr_error *err) {
    return choose_handicap(engine, hr_go_fixed_handicap, err);
}

bool hr_gtp_place_free_handicap(hr_gtp_engine *engine, hr_error *err) {
    return choose_handicap(engine, hr_go_free_handicap, err);
}

bool hr_gtp_set_free_handicap(hr_gtp_engine *engine, hr_error *err) {
    const hr_gtp_request *request = &engine->request;
    int pass = hr_go_pass(&engine->board);
    if (!check_empty(&engine->board, err))
        return false;
    if (request->count < 2 || request->count >= pass)
        return hr_reject(err, "bad vertex list");
    uint16_t points[HR_GO_MAX_POINTS];
    bool taken[HR_GO_MAX_POINTS] = {0};
    for (int i = 0; i < request->count; i++) {
        int point = hr_go_vertex_parse(engine->board.size, request->words[i]);
        if (point == HR_GO_NO_MOVE || point == pass || taken[point])
            return hr_reject(err, "bad vertex list");
        taken[point] = true;
        points[i] = point;
    }
    return set_handicap(engine, points, request->count, err);
}

// GTP has no quoting, so a name with spaces is all the words but a last number.
bool hr_gtp_loadsgf(hr_gtp_engine *engine, hr_error *err) {
    const hr_gtp_request *request = &engine->request;
    const char *last = request->words[request->count - 1];
    int number = INT32_MAX, length = (int)strlen(request->rest);
    if (request->count > 1 && !hr_file_exists(request->rest) &&
        hr_gtp_read_integer(last, &number, err)) {
        length -= (int)strlen(last);
        while (request->rest[length - 1] == ' ')
            length--;
    }
    hr_path path = hr_path_format("%.*s", length, request->rest);
    hr_go_record record = {0};
    if (!hr_sgf_load(&record, path.text, err) ||
        !(can_play_on(engine, record.size) ||
          hr_reject(err, "%s is on %dx%d, but the network plays only on %dx%d", path.text,
                    record.size, record.size, engine->board.size, engine->board.size))) {
        hr_go_record_free(&record);
        return hr_fail_in(err, "cannot load file");
    }
    keep_turns(&record, number ? (size_t)number - 1 : 0);
    return adopt(engine, &record, err);
}

bool hr_gtp_printsgf(hr_gtp_engine *engine, hr_error *err) {
    const char *path = engine->request.rest;
    hr_buf *text = &engine->answer;
    hr_sgf_append(text, &engine->record);
    if (!*path || strcmp(path, "-") == 0)
        return true;
    bool ok = hr_buf_check(text, err) && hr_file_write(path, text->data, text->size, err);
    hr_buf_truncate(text, 0);
    return ok;
}
