#include "task/go/exchange/example.h"

#include "training_example.pb-c.h"

#include <math.h>
#include <string.h>

enum { PLANES = 2 * HR_GO_HISTORY + 1, LONGEST_VARINT = 5, MAX_EXAMPLE_BYTES = 1 << 20 };

void hr_go_example_of(const hr_go_board *board, hr_go_example *example) {
    *example = (hr_go_example){.size = board->size, .to_move = board->to_move};
    // As a `zero` network sees it, the board was empty before the start, even of a handicap.
    int ages = board->move_count < HR_GO_HISTORY ? (2 << board->move_count) - 1 : 0xff;
    for (int point = 0; point < hr_go_pass(board); point++)
        example->past[point] = board->past[point] & (ages | ages << 8);
}

static void stones_at(const hr_go_example *example, int age, uint8_t *stones) {
    for (int point = 0; point < example->size * example->size; point++)
        stones[point] = (example->past[point] >> age & 1) | (example->past[point] >> (age + 7) & 2);
}

// Plays the move that leads to `stones` and returns it, if there is one. Otherwise the board is
// junk.
static int follow(hr_go_board *board, const uint8_t *stones) {
    int points = hr_go_pass(board), move = 0;
    while (move < points && (board->stones[move] || !stones[move]))
        move++;
    if (move < points)
        board->to_move = stones[move];
    // A board that stays empty is one before the start, and not a pass.
    bool any = memchr(stones, HR_GO_BLACK, points) || memchr(stones, HR_GO_WHITE, points);
    if (!any || !hr_go_is_playable(board, move))
        return HR_GO_NO_MOVE;
    hr_go_play(board, move);
    return memcmp(board->stones, stones, points) == 0 ? move : HR_GO_NO_MOVE;
}

bool hr_go_example_game(const hr_go_example *example, hr_go_record *game, hr_error *err) {
    *game = (hr_go_record){.size = example->size};
    hr_go_board board;
    hr_go_start(&board, example->size, 0);
    for (int age = HR_GO_HISTORY - 1; age >= 0; age--) {
        uint8_t stones[HR_GO_MAX_POINTS] = {0};
        stones_at(example, age, stones);
        int move = age < HR_GO_HISTORY - 1 ? follow(&board, stones) : HR_GO_NO_MOVE;
        if (move == HR_GO_NO_MOVE) {
            game->count = 0;
            game->first = age % 2 ? hr_go_other(example->to_move) : example->to_move;
            memcpy(game->stones, stones, sizeof stones);
        }
        if (!(move == HR_GO_NO_MOVE
                  ? hr_go_set_up(&board, stones, game->first, err)
                  : hr_go_record_add(game, hr_go_other(board.to_move), move, err)))
            return false;
    }
    game->next = example->to_move;
    return true;
}

// The bit of `past` that a plane of stones shows.
static int bit_of(int plane, hr_go_color to_move) {
    bool white = (to_move == HR_GO_WHITE) != plane % 2;
    return plane / 2 + 8 * white;
}

void hr_go_example_append(hr_buf *out, const hr_go_example *example) {
    int points = example->size * example->size;
    float planes[PLANES * HR_GO_MAX_POINTS];
    for (int plane = 0; plane < PLANES - 1; plane++)
        for (int point = 0, bit = bit_of(plane, example->to_move); point < points; point++)
            planes[plane * points + point] = (float)(example->past[point] >> bit & 1);
    for (int point = 0; point < points; point++)
        planes[(PLANES - 1) * points + point] = example->to_move == HR_GO_BLACK;
    Hr__Pb__TrainingExample message = HR__PB__TRAINING_EXAMPLE__INIT;
    message.board_planes = planes;
    message.n_board_planes = (size_t)PLANES * points;
    message.mcts_policy = (float *)example->policy;
    message.n_mcts_policy = points + 1;
    message.game_result = example->result;
    size_t size = hr__pb__training_example__get_packed_size(&message);
    for (size_t rest = size; rest; rest >>= 7)
        hr_buf_putc(out, (char)(rest > 0x7f ? rest | 0x80 : rest));
    char *packed = hr_buf_extend(out, size);
    if (packed)
        hr__pb__training_example__pack(&message, (uint8_t *)packed);
}

// Returns the bytes that the length takes, or 0 if it or its message does not fit.
static size_t read_length(const uint8_t *bytes, size_t size, size_t *length) {
    *length = 0;
    for (size_t i = 0; i < size && i < LONGEST_VARINT; i++) {
        *length |= (size_t)(bytes[i] & 0x7f) << 7 * i;
        if (bytes[i] < 0x80)
            return *length < size - i ? i + 1 : 0;
    }
    return 0;
}

static bool read_planes(hr_go_example *example, const float *planes, hr_error *err) {
    int points = example->size * example->size;
    const float *last = planes + (PLANES - 1) * points;
    example->to_move = last[0] == 1 ? HR_GO_BLACK : HR_GO_WHITE;
    for (int plane = 0; plane < PLANES; plane++) {
        bool sound = true;
        for (int point = 0; point < points; point++) {
            float value = planes[plane * points + point];
            sound &= (value == 0) | (value == 1);
            if (plane < PLANES - 1)
                example->past[point] |= (value == 1) << bit_of(plane, example->to_move);
        }
        if (!sound)
            return hr_reject(err, "plane %d has a value other than 0 and 1", plane);
    }
    for (int point = 0; point < points; point++) {
        if (last[point] != last[0])
            return hr_reject(err, "the last plane is neither all 0 nor all 1");
        if (example->past[point] & example->past[point] >> 8)
            return hr_reject(err,
                             "point %d has stones of both colours; the planes must alternate "
                             "between the mover and the opponent",
                             point);
    }
    hr_go_record game;
    bool ok = hr_go_example_game(example, &game, err);
    hr_go_record_free(&game);
    return ok;
}

// Counts of visits are as good as shares.
static bool read_policy(hr_go_example *example, const float *policy, hr_error *err) {
    int moves = example->size * example->size + 1;
    double sum = 0;
    for (int move = 0; move < moves; move++) {
        if (!isfinite(policy[move]) || policy[move] < 0)
            return hr_reject(err, "mcts_policy[%d] is %g", move, policy[move]);
        sum += policy[move];
    }
    if (sum == 0)
        return hr_reject(err, "mcts_policy is all 0");
    if (fabs(sum - 1) < 1e-4) // so that a sound record is written back as it came
        sum = 1;
    for (int move = 0; move < moves; move++)
        example->policy[move] = (float)(policy[move] / sum);
    return true;
}

static bool read_message(hr_go_example *example, const Hr__Pb__TrainingExample *message,
                         hr_error *err) {
    size_t size = HR_GO_MIN_SIZE;
    while (size < HR_GO_MAX_SIZE && size * size + 1 < message->n_mcts_policy)
        size++;
    if (message->n_mcts_policy != size * size + 1 ||
        message->n_board_planes != PLANES * size * size)
        return hr_reject(err,
                         "it has %zu board_planes and %zu mcts_policy, but a board of P points "
                         "needs 17 * P and P + 1",
                         message->n_board_planes, message->n_mcts_policy);
    if (!(fabsf(message->game_result) <= 1))
        return hr_reject(err, "game_result is %g, and not from -1 to 1", message->game_result);
    *example = (hr_go_example){.size = (int)size, .result = message->game_result};
    return read_planes(example, message->board_planes, err) &&
           read_policy(example, message->mcts_policy, err);
}

bool hr_go_example_read(hr_go_example *example, const uint8_t *bytes, size_t size, size_t *used,
                        hr_error *err) {
    size_t length, start = read_length(bytes, size, &length);
    if (!start)
        return hr_reject(err, "its length leads past the end of the file");
    *used = start + length;
    if (length > MAX_EXAMPLE_BYTES)
        return hr_reject(err, "it has %zu bytes, but the most is %d", length, MAX_EXAMPLE_BYTES);
    Hr__Pb__TrainingExample *message =
        hr__pb__training_example__unpack(NULL, length, bytes + start);
    if (!message)
        return hr_reject(err, "it is not a TrainingExample");
    bool ok = read_message(example, message, err);
    hr__pb__training_example__free_unpacked(message, NULL);
    return ok;
}

size_t hr_go_example_seek(const uint8_t *bytes, size_t size) {
    enum { SHORTEST = 4 * PLANES * HR_GO_MIN_SIZE * HR_GO_MIN_SIZE, LONGEST = 1 << 16 };
    for (size_t at = 0; at < size; at++) {
        size_t length, used, start = read_length(bytes + at, size - at, &length);
        if (!start || length < SHORTEST || length > LONGEST)
            continue;
        int field = bytes[at + start] >> 3;
        hr_go_example example;
        hr_error ignored;
        if (field >= 1 && field <= 3 &&
            hr_go_example_read(&example, bytes + at, size - at, &used, &ignored))
            return at;
    }
    return size;
}
