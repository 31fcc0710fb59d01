#include "base/log.h"
#include "task/agent/advantage.h"
#include "task/agent/episode.h"
#include "task/agent/trial/state.h"

#include <stdio.h>
#include <stdlib.h>

static const double idle_wait_s = 0.05;

typedef struct {
    hr_trial *trial;
    hr_player *player;
    size_t first; // of the trial's episodes
    const int64_t *ids;
    int groups, started, ended;
} round_state;

static json_t *json_of(const char *text) {
    return hr_json_text(text, strlen(text));
}

static bool was_sent(const hr_probed_episode *probed, const json_t *message) {
    for (size_t i = 0; i < probed->count; i++)
        if (probed->turns[i].message == message)
            return true;
    return false;
}

static bool sort_messages(hr_trial_episode *kept, const hr_probed_episode *probed) {
    kept->prompt = json_array();
    kept->turns = json_array();
    bool ok = kept->prompt && kept->turns;
    for (size_t i = 0; ok && i < json_array_size(kept->messages); i++) {
        json_t *message = json_array_get(kept->messages, i);
        if (was_sent(probed, message))
            ok = json_array_append(kept->turns, message) == 0;
        else if (json_array_size(kept->turns) == 0)
            ok = json_array_append(kept->prompt, message) == 0;
    }
    for (size_t i = 0; i < probed->count && i < json_array_size(kept->turns); i++)
        kept->cut_turns += strcmp(probed->turns[i].finish_reason, "length") == 0;
    kept->reached_limit = probed->count && probed->turns[probed->count - 1].last;
    return ok;
}

static bool keep_group(round_state *self, const hr_played_group *group, hr_error *err) {
    const hr_episode_group *records = &group->records;
    size_t place = 0;
    while (self->ids[place] != records->id)
        place++;
    for (size_t i = 0; i < records->count; i++) {
        const hr_live_episode *live = &group->episodes[i];
        const hr_episode *record = &records->episodes[i];
        const hr_probed_episode *probed = &self->player->probe->episodes[live->env_id];
        hr_trial_episode *kept = &self->trial->episodes[self->first + place * records->count + i];
        *kept = (hr_trial_episode){
            .round = kept->round,
            .place = kept->place,
            .id = record->id,
            .group = records->id,
            .seed = probed->seed & INT32_MAX,
            .task = json_incref(probed->task),

            .messages = json_incref(live->messages),
            .tools = json_incref(live->tools),
            .error = record->failed ? json_of(record->error) : NULL,
            .rewards = json_incref(live->rewards),
            .reward = record->reward,
            .success = record->success,
            .prompt_tokens = live->prompt_length,
            .cut = record->cut,
            .group_has_signal = hr_group_has_signal(&self->trial->method, records),
        };
        if (!sort_messages(kept, probed))
            return hr_no_memory(err);
    }
    return true;
}

static bool start_group(round_state *self, hr_error *err) {
    hr_player *player = self->player;
    size_t size = (size_t)player->group_size, first = self->first + (size_t)self->started * size;
    if (!hr_player_start(player, self->ids[self->started++], err))
        return false;
    for (size_t i = 0; player->lineup.latest->rows && i < size; i++)
        self->trial->episodes[first + i].place =
            json_of(hr_task_source_place(player->lineup.latest).text);
    return true;
}

static bool take_turn(round_state *self, bool *worked, hr_error *err) {
    hr_player *player = self->player;
    while (self->started < self->groups && hr_player_has_room(player))
        if (!start_group(self, err))
            return false;
    if (!hr_player_advance(player, *worked ? 0 : idle_wait_s, worked, err))
        return false;
    if (player->probe->out_of_memory)
        return hr_no_memory(err);
    for (;; self->ended++) {
        const hr_episode_group *group;
        if (!hr_player_collect(player, &group, err))
            return false;
        if (!group)
            return true;
        if (!keep_group(self, player->handed_out, err))
            return false;
    }
}

static void show_progress(const round_state *self, hr_trial_round round) {
    static const char *const names[] = {"playing", "playing again", "playing held-out tasks"};
    char line[80];
    snprintf(line, sizeof line, "%s: %d/%d groups", names[round], self->ended, self->groups);
    hr_log_status(line);
}

static void drop_from(hr_trial *trial, size_t first) {
    while (trial->count > first) {
        hr_trial_episode *e = &trial->episodes[--trial->count];
        json_t *owned[] = {e->task,  e->place, e->messages, e->prompt,
                           e->tools, e->turns, e->error,    e->rewards};
        for (size_t i = 0; i < HR_COUNT(owned); i++)
            json_decref(owned[i]);
    }
}

bool hr_trial_play(hr_trial *trial, hr_player *player, hr_trial_round round, const int64_t *ids,
                   int groups, hr_error *err) {
    round_state self = {trial, player, trial->count, ids, .groups = groups};
    size_t count = trial->count + (size_t)groups * (size_t)player->group_size;
    if (!hr_grow(&trial->episodes, &trial->capacity, count, sizeof *trial->episodes))
        return hr_no_memory(err);
    while (trial->count < count)
        trial->episodes[trial->count++] = (hr_trial_episode){.round = round};
    bool ok = true, worked = false;
    hr_team_enter(player->team);
    for (int shown = -1; ok && self.ended < groups;) {
        if (shown != self.ended)
            show_progress(&self, round);
        shown = self.ended;
        ok = take_turn(&self, &worked, err);
    }
    hr_team_leave(player->team);
    hr_log_status("");
    if (!ok)
        drop_from(trial, self.first);
    return ok;
}

void hr_trial_free(hr_trial *trial) {
    drop_from(trial, 0);
    free(trial->episodes);
    json_decref(trial->findings);
}
