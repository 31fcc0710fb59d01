#include "task/go/episode.h"

#include "base/format.h"
#include "go_game.pb-c.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT = HR_GO_EPISODE_FORMAT };

static size_t points_of(size_t size) {
    return size * size;
}

bool hr_go_episode_reserve(hr_go_episode *episode, size_t turns, hr_error *err) {
    int moves = episode->record.size * episode->record.size + 1;
    if (episode->record.size < HR_GO_MIN_SIZE)
        return hr_reject(err, "the game has a board of size %d", episode->record.size);
    size_t positions = turns + 1;
    free(episode->lessons);
    free(episode->values);
    free(episode->policies);
    episode->lessons = calloc(positions, sizeof *episode->lessons);
    episode->values = calloc(positions, sizeof *episode->values);
    episode->policies = calloc(positions, moves * sizeof *episode->policies);
    hr_go_record *record = &episode->record;
    if (!episode->lessons || !episode->values || !episode->policies ||
        !hr_grow(&record->turns, &record->capacity, positions, sizeof *record->turns))
        return hr_no_memory(err);
    for (size_t i = 0; i < positions; i++)
        episode->values[i] = NAN;
    return true;
}

void hr_go_episode_free(hr_go_episode *episode) {
    hr_go_record_free(&episode->record);
    free(episode->lessons);
    free(episode->values);
    free(episode->policies);
    *episode = (hr_go_episode){0};
}

int64_t hr_go_episode_samples(const hr_go_episode *episode) {
    int64_t samples = 0;
    for (size_t i = 0; i <= episode->record.count; i++)
        samples += episode->lessons[i] != HR_GO_TEACHES_NOTHING;
    return samples;
}

float hr_go_episode_outcome(const hr_go_episode *episode) {
    hr_go_color winner = episode->record.winner;
    return episode->record.ending == HR_GO_UNFINISHED
               ? NAN
               : (float)((winner == HR_GO_BLACK) - (winner == HR_GO_WHITE));
}

static bool check_board(const Hr__Pb__GoGame *game, hr_error *err) {
    if (game->size < HR_GO_MIN_SIZE || game->size > HR_GO_MAX_SIZE)
        return hr_reject(err, "the game has a board of size %u", game->size);
    if (game->n_turns > HR_GO_MAX_TURNS)
        return hr_reject(err, "the game has %zu moves, but the most is %d", game->n_turns,
                         HR_GO_MAX_TURNS);
    size_t points = points_of(game->size);
    bool ok = isfinite(game->komi) && isfinite(game->margin) && game->handicap <= points &&
              game->first <= HR_GO_WHITE && game->next <= HR_GO_WHITE &&
              game->winner <= HR_GO_WHITE && game->ending <= HR_GO_BY_FORFEIT &&
              (game->stones.len == 0 || game->stones.len == points) &&
              (game->owners.len == 0 || game->owners.len == points);
    for (size_t i = 0; i < game->stones.len; i++)
        ok &= game->stones.data[i] <= HR_GO_WHITE;
    for (size_t i = 0; i < game->owners.len; i++)
        ok &= abs((int8_t)game->owners.data[i]) <= 1;
    for (size_t i = 0; i < game->n_turns; i++)
        ok &= game->turns[i] / 2 <= points;
    return ok || hr_reject(err, "the game's board, turns or result are out of range");
}

static bool check_lessons(const Hr__Pb__GoGame *game, hr_error *err) {
    size_t moves = points_of(game->size) + 1, shares = 0;
    bool ok = game->lessons.len == game->n_turns + 1 && game->n_values == game->n_turns + 1 &&
              game->lessons.data[game->n_turns] != HR_GO_TEACHES_MOVE;
    for (size_t i = 0; ok && i <= game->n_turns; i++) {
        ok = game->lessons.data[i] <= HR_GO_TEACHES_POLICY && !(fabsf(game->values[i]) > 1);
        shares += game->lessons.data[i] == HR_GO_TEACHES_POLICY ? moves : 0;
    }
    ok = ok && game->n_policies == shares;
    for (size_t i = 0; ok && i < shares; i++)
        ok = game->policies[i] <= HR_GO_WHOLE_SHARE;
    return ok || hr_reject(err, "the game's targets do not fit its %zu turns", game->n_turns);
}

static ProtobufCBinaryData bytes_of(const void *data, size_t size) {
    return (ProtobufCBinaryData){size, (uint8_t *)data};
}

// `numbers` has room for the turns and the policies.
static Hr__Pb__GoGame message_for(const hr_go_episode *episode, uint32_t *numbers) {
    const hr_go_record *record = &episode->record;
    size_t points = points_of((size_t)record->size);
    Hr__Pb__GoGame game = HR__PB__GO_GAME__INIT;
    game.size = (uint32_t)record->size;
    game.komi = record->komi;
    game.handicap = (uint32_t)record->handicap;
    for (size_t i = 0; i < points; i++)
        if (record->stones[i])
            game.stones = bytes_of(record->stones, points);
    game.first = record->first;
    game.next = record->next;
    game.turns = numbers;
    for (; game.n_turns < record->count; game.n_turns++)
        *numbers++ = 2U * record->turns[game.n_turns].move +
                     (record->turns[game.n_turns].color == HR_GO_WHITE);
    game.ending = record->ending;
    game.winner = record->winner;
    game.margin = record->margin;
    game.black = bytes_of(record->black, strlen(record->black));
    game.white = bytes_of(record->white, strlen(record->white));
    game.lessons = bytes_of(episode->lessons, record->count + 1);
    game.values = episode->values;
    game.n_values = record->count + 1;
    game.policies = numbers;
    for (size_t i = 0; i <= record->count; i++)
        for (size_t move = 0; episode->lessons[i] == HR_GO_TEACHES_POLICY && move <= points; move++)
            numbers[game.n_policies++] = hr_go_episode_policy(episode, i)[move];
    game.owners = bytes_of(episode->owners, episode->has_owners ? points : 0);
    game.first_version = episode->first_version;
    game.last_version = episode->last_version;
    game.format = FORMAT;
    return game;
}

bool hr_go_episode_encode(const hr_go_episode *episode, hr_buf *out, hr_error *err) {
    size_t positions = episode->record.count + 1;
    uint32_t *numbers =
        malloc(positions * (points_of((size_t)episode->record.size) + 2) * sizeof *numbers);
    if (!numbers)
        return hr_no_memory(err);
    Hr__Pb__GoGame game = message_for(episode, numbers);
    bool ok = check_board(&game, err) && check_lessons(&game, err);
    char *bytes = ok ? hr_buf_extend(out, hr__pb__go_game__get_packed_size(&game)) : NULL;
    if (bytes)
        hr__pb__go_game__pack(&game, (uint8_t *)bytes);
    free(numbers);
    return ok && hr_buf_check(out, err);
}

static void copy_bytes(void *to, size_t room, ProtobufCBinaryData from) {
    if (from.len)
        memcpy(to, from.data, from.len < room ? from.len : room);
}

static bool read_message(hr_go_episode *episode, const Hr__Pb__GoGame *game, hr_error *err) {
    hr_go_record *record = &episode->record;
    *record = (hr_go_record){.size = (int)game->size,
                             .handicap = (int)game->handicap,
                             .komi = game->komi,
                             .first = (hr_go_color)game->first,
                             .next = (hr_go_color)game->next,
                             .ending = (hr_go_ending)game->ending,
                             .winner = (hr_go_color)game->winner,
                             .margin = game->margin};
    if (!hr_go_episode_reserve(episode, game->n_turns, err))
        return false;
    for (; record->count < game->n_turns; record->count++) {
        uint32_t turn = game->turns[record->count];
        record->turns[record->count] =
            (hr_go_turn){(uint16_t)(turn / 2), turn % 2 ? HR_GO_WHITE : HR_GO_BLACK};
    }
    copy_bytes(record->stones, sizeof record->stones, game->stones);
    copy_bytes(record->black, sizeof record->black - 1, game->black);
    copy_bytes(record->white, sizeof record->white - 1, game->white);
    copy_bytes(episode->lessons, game->lessons.len, game->lessons);
    copy_bytes(episode->owners, sizeof episode->owners, game->owners);
    memcpy(episode->values, game->values, game->n_values * sizeof *game->values);
    const uint32_t *share = game->policies;
    for (size_t i = 0; i <= record->count; i++)
        for (size_t move = 0;
             episode->lessons[i] == HR_GO_TEACHES_POLICY && move <= points_of(game->size); move++)
            hr_go_episode_policy(episode, i)[move] = (uint16_t)*share++;
    episode->has_owners = game->owners.len > 0;
    episode->first_version = game->first_version;
    episode->last_version = game->last_version;
    return true;
}

// 0 if the record does not say.
static uint32_t peek_format(const void *bytes, size_t size) {
    Hr__Pb__AnyGoGame *any = hr__pb__any_go_game__unpack(NULL, size, bytes);
    uint32_t format = any ? any->format : 0;
    hr__pb__any_go_game__free_unpacked(any, NULL);
    return format;
}

bool hr_go_episode_decode(hr_go_episode *episode, const void *bytes, size_t size, hr_error *err) {
    *episode = (hr_go_episode){0};
    Hr__Pb__GoGame *game = hr__pb__go_game__unpack(NULL, size, bytes);
    bool ok =
        hr_format_check("the game", game ? game->format : peek_format(bytes, size), FORMAT, err) &&
        ((game && game->format == FORMAT) || hr_reject(err, "it is not a whole game")) &&
        check_board(game, err) && check_lessons(game, err) && read_message(episode, game, err);
    if (game)
        hr__pb__go_game__free_unpacked(game, NULL);
    return ok;
}
