#include "task/go/duel.h"

#include "task/go/referee.h"

#include <math.h>

// PUCT draws its moves by their visits, and more strictly once as many are played as a row is long.
static const float late_temperature = 0.25F;

bool hr_go_duel_open(hr_go_duel *duel, const hr_go_settings *settings, const hr_go_shape *shape,
                     hr_error *err) {
    *duel = (hr_go_duel){.settings = settings, .shape = *shape, .episode.record.size = shape->size};
    return hr_go_episode_reserve(&duel->episode, (size_t)hr_go_most_turns(shape->size), err);
}

static bool happens(hr_go_duel *duel, double chance) {
    return hr_random_uniform(&duel->random) < chance;
}

static hr_go_effort choose_effort(hr_go_duel *duel) {
    if ((int)duel->episode.record.count < duel->opening_turns)
        return HR_GO_OPENING;
    if (duel->loser)
        return HR_GO_FINISHING;
    return happens(duel, duel->settings->full_share) ? HR_GO_FULL : HR_GO_QUICK;
}

static void begin_search(hr_go_duel *duel, hr_search *search) {
    const hr_go_settings *settings = duel->settings;
    const int64_t visits[] = {[HR_GO_OPENING] = 0,
                              [HR_GO_FULL] = settings->visits,
                              [HR_GO_QUICK] = settings->quick_visits,
                              [HR_GO_FINISHING] = settings->finish_visits};
    duel->effort = choose_effort(duel);
    hr_search_options options = hr_search_defaults(settings->method, (int)visits[duel->effort]);
    options.seed = hr_random_next(&duel->random);
    options.explore = duel->effort == HR_GO_FULL;
    // A pass that wins with dead stones on the board would teach a false score.
    options.plays_on = true;
    if (settings->considered && options.explore)
        options.considered = (int)settings->considered;
    if (settings->value_scale > 0)
        options.value_scale = (float)settings->value_scale;
    if (settings->exploration > 0)
        options.exploration = (float)settings->exploration;
    // PUCT's target is its visits, and those that it kept have not felt the noise.
    if (options.explore && settings->method == HR_SEARCH_PUCT)
        hr_search_set_root(search, hr_search_root(search));
    hr_search_begin(search, &options);
}

// Only `fast` is told the komi.
static float choose_komi(hr_go_duel *duel) {
    const hr_go_settings *settings = duel->settings;
    if (duel->shape.architecture != HR_GO_FAST || !happens(duel, settings->komi_share))
        return duel->shape.komi;
    int64_t halves =
        settings->komi_spread > 0 ? llround(2 * settings->komi_spread) : duel->shape.size;
    return duel->shape.komi + (float)hr_random_between(&duel->random, -halves, halves) / 2;
}

void hr_go_duel_start(hr_go_duel *duel, hr_search *search, uint64_t seed) {
    hr_go_record *record = &duel->episode.record;
    int size = duel->shape.size;
    duel->random = (hr_random){seed};
    record->komi = choose_komi(duel);
    record->count = 0;
    record->ending = HR_GO_UNFINISHED;
    record->winner = duel->resigned = duel->loser = HR_GO_EMPTY;
    record->margin = 0;
    duel->episode.has_owners = false;
    duel->streak = 0;
    duel->audited = happens(duel, duel->settings->audit_share);
    duel->opening_turns = (int)hr_random_between(
        &duel->random, 0, llround(duel->settings->opening_share * size * size));
    hr_go_board board;
    hr_go_start(&board, size, record->komi);
    hr_search_set_root(search, &board);
    begin_search(duel, search);
}

static void note_lesson(hr_go_duel *duel, const hr_move_report *moves, int count) {
    hr_go_episode *episode = &duel->episode;
    size_t position = episode->record.count;
    bool kept = duel->effort == HR_GO_QUICK && happens(duel, duel->settings->quick_kept);
    episode->lessons[position] = kept ? HR_GO_TEACHES_OUTCOME : HR_GO_TEACHES_NOTHING;
    if (duel->effort != HR_GO_FULL)
        return;
    episode->lessons[position] = HR_GO_TEACHES_POLICY;
    uint16_t *shares = hr_go_episode_policy(episode, position);
    memset(shares, 0, (duel->shape.size * duel->shape.size + 1) * sizeof *shares);
    for (int i = 0; i < count; i++)
        shares[moves[i].move] = hr_go_share_of(moves[i].target);
}

// A loser whose hopes return gets its full searches back, so a quick finish seldom turns a result.
static void consider_resigning(hr_go_duel *duel, const hr_go_board *board, float value_for_black) {
    const hr_go_settings *settings = duel->settings;
    float threshold = (float)settings->resign_value;
    hr_go_color loser = hr_go_track_loser(&duel->streak, board, value_for_black, threshold);
    if (settings->resign == HR_GO_RESIGN_NEVER)
        return;
    if (!duel->resigned)
        duel->resigned = loser;
    if (loser && !duel->audited)
        duel->loser = loser;
    else if ((duel->loser == HR_GO_BLACK ? -value_for_black : value_for_black) < threshold / 2)
        duel->loser = HR_GO_EMPTY;
}

static int choose_move(hr_go_duel *duel, const hr_go_board *board, hr_move_report *moves,
                       int count) {
    uint64_t seed = hr_random_next(&duel->random);
    if (duel->effort == HR_GO_OPENING)
        return hr_go_draw_opening(board, moves, count, (float)duel->settings->opening_temperature,
                                  seed);
    if (duel->effort == HR_GO_FULL && duel->settings->method == HR_SEARCH_PUCT)
        return hr_search_draw(moves, count, board->move_count < board->size ? 1 : late_temperature,
                              seed);
    return moves[0].move;
}

// Sets the result, if there is one.
static bool has_ended(hr_go_duel *duel, const hr_go_board *board) {
    hr_go_episode *episode = &duel->episode;
    hr_go_record *record = &episode->record;
    float lead;
    if (hr_go_is_finished(board, !duel->audited, episode->owners, &lead)) {
        episode->has_owners = true;
        hr_go_record_score(record, lead);
    } else if (duel->loser == board->to_move && duel->settings->resign == HR_GO_RESIGN_STOP) {
        record->ending = HR_GO_BY_RESIGNATION;
        record->winner = hr_go_other(duel->loser);
    }
    return record->ending != HR_GO_UNFINISHED ||
           (int)record->count == hr_go_most_turns(board->size);
}

// The search gives a share of its values to the lead, which would shrink a sure win with each
// generation that learns from it.
static float searched_win(const hr_go_duel *duel, const hr_move_report *moves, int count) {
    float share = hr_go_lead_share(&duel->shape, duel->settings->lead_share);
    return fmaxf(-1, fminf(1, hr_go_searched_value(moves, count) / (1 - share)));
}

bool hr_go_duel_move(hr_go_duel *duel, hr_search *search, hr_move_report *moves, int count) {
    hr_go_episode *episode = &duel->episode;
    hr_go_record *record = &episode->record;
    const hr_go_board *board = hr_search_root(search);
    note_lesson(duel, moves, count);
    float value = NAN;
    if (duel->effort != HR_GO_OPENING) {
        value = (board->to_move == HR_GO_BLACK ? 1.0F : -1.0F) * searched_win(duel, moves, count);
        consider_resigning(duel, board, value);
    }
    episode->values[record->count] = value;
    int move = choose_move(duel, board, moves, count);
    record->turns[record->count++] = (hr_go_turn){(uint16_t)move, (uint8_t)board->to_move};
    episode->lessons[record->count] = HR_GO_TEACHES_NOTHING;
    episode->values[record->count] = NAN;
    hr_search_advance(search, move);
    if (has_ended(duel, board))
        return false;
    begin_search(duel, search);
    return true;
}
