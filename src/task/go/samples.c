#include "task/go/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// All for the side to move. Two policies of uint16_t and the owners follow the planes.
typedef struct {
    float komi, value, lead;
    uint32_t flags;
    bool has_policy, has_reply, has_value, has_area;
    uint32_t planes[];
} head;

typedef struct {
    head *head;
    uint16_t *policy, *reply;
    int8_t *owners;
} view;

static view view_of(const void *packed, int points) {
    head *start = (head *)packed;
    uint16_t *policy = (uint16_t *)(start->planes + points), *reply = policy + points + 1;
    return (view){start, policy, reply, (int8_t *)(reply + points + 1)};
}

size_t hr_go_sample_size(int board_size) {
    int points = board_size * board_size;
    return sizeof(head) + points * sizeof(uint32_t) + 2 * sizeof(uint16_t) * (points + 1) +
           hr_round_up(points, _Alignof(head));
}

// For Black, and NaN where nothing is known.
static void find_value_targets(float *targets, const hr_go_episode *episode, hr_go_value_mix mix) {
    float outcome = hr_go_episode_outcome(episode), ahead = outcome;
    for (size_t i = episode->record.count + 1; i-- > 0;) {
        float value = episode->values[i];
        if (!isnan(value))
            ahead = isnan(ahead) ? value : ahead + (value - ahead) / (float)mix.horizon;
        targets[i] = isnan(outcome) ? ahead : outcome + (float)mix.share * (ahead - outcome);
    }
}

// The position's own policy, or else the move that was played there. False if it has neither.
static bool copy_policy(uint16_t *shares, const hr_go_episode *episode, size_t position) {
    const hr_go_record *record = &episode->record;
    if (episode->lessons[position] == HR_GO_TEACHES_POLICY)
        memcpy(shares, hr_go_episode_policy(episode, position),
               (record->size * record->size + 1) * sizeof *shares);
    else if (position < record->count)
        shares[record->turns[position].move] = HR_GO_WHOLE_SHARE;
    else
        return false;
    return true;
}

static void pack(void *packed, const hr_go_episode *episode, size_t position,
                 const hr_go_shape *shape, const hr_go_board *board, float value) {
    const hr_go_record *record = &episode->record;
    int points = record->size * record->size, sign = board->to_move == HR_GO_BLACK ? 1 : -1;
    view out = view_of(packed, points);
    hr_go_input input;
    hr_go_input_of(shape, board, &input);
    *out.head = (head){.komi = input.komi,
                       .value = (float)sign * value,
                       .lead = (float)-sign * record->komi,
                       .flags = input.flags,
                       .has_value = !isnan(value),
                       .has_area = episode->has_owners};
    memcpy(out.head->planes, input.planes, points * sizeof *input.planes);
    out.head->has_policy = episode->lessons[position] >= HR_GO_TEACHES_MOVE &&
                           copy_policy(out.policy, episode, position);
    out.head->has_reply = position + 1 < record->count &&
                          record->turns[position + 1].color != board->to_move &&
                          copy_policy(out.reply, episode, position + 1);
    for (int point = 0; episode->has_owners && point < points; point++) {
        out.owners[point] = (int8_t)(sign * episode->owners[point]);
        out.head->lead += (float)out.owners[point];
    }
}

static bool replay(hr_buf *samples, const hr_go_episode *episode, const hr_go_shape *shape,
                   const float *values, hr_error *err) {
    const hr_go_record *record = &episode->record;
    size_t size = hr_go_sample_size(record->size);
    hr_go_board board;
    if (!hr_go_record_replay(record, 0, &board, err))
        return false;
    for (size_t i = 0;; i++) {
        if (i < record->count)
            board.to_move = record->turns[i].color;
        else if (record->next)
            board.to_move = record->next;
        char *packed = episode->lessons[i] ? hr_buf_extend(samples, size) : NULL;
        if (packed)
            pack(memset(packed, 0, size), episode, i, shape, &board, values[i]);
        if (i == record->count)
            return hr_buf_check(samples, err);
        if (!hr_go_is_playable(&board, record->turns[i].move))
            return hr_reject(err, "its move %zu is illegal", i + 1);
        hr_go_play(&board, record->turns[i].move);
    }
}

bool hr_go_samples_append(hr_buf *samples, const hr_go_episode *episode, const hr_go_shape *shape,
                          hr_go_value_mix mix, hr_error *err) {
    if (episode->record.size != shape->size)
        return hr_reject(err, "its board has size %d, and not %d", episode->record.size,
                         shape->size);
    float *values = calloc(episode->record.count + 1, sizeof *values);
    if (!values)
        return hr_no_memory(err);
    find_value_targets(values, episode, mix);
    bool ok = replay(samples, episode, shape, values, err);
    free(values);
    return ok;
}

// Returns the target's weight.
static float expand_policy(float *chances, const uint16_t *shares, int moves, bool known) {
    uint32_t sum = 0;
    for (int move = 0; known && move < moves; move++)
        sum += shares[move];
    if (sum == 0)
        return 0;
    float scale = 1 / (float)sum;
    for (int move = 0; move < moves; move++)
        chances[move] = scale * (float)shares[move];
    return 1;
}

void hr_go_sample_expand(hr_go_sample *sample, const void *packed, int board_size) {
    int points = board_size * board_size;
    view in = view_of(packed, points);
    memcpy(sample->input.planes, in.head->planes, points * sizeof(uint32_t));
    sample->input.komi = in.head->komi;
    sample->input.flags = in.head->flags;
    sample->policy_weight =
        expand_policy(sample->policy, in.policy, points + 1, in.head->has_policy);
    sample->reply_weight = expand_policy(sample->reply, in.reply, points + 1, in.head->has_reply);
    sample->value = in.head->has_value ? in.head->value : 0;
    sample->value_weight = in.head->has_value;
    sample->lead = in.head->lead;
    memcpy(sample->ownership, in.owners, (size_t)points);
    sample->area_weight = in.head->has_area;
}
