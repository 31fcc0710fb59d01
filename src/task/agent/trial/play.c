#include "base/log.h"
#include "task/agent/advantage.h"
#include "task/agent/episode.h"
#include "task/agent/trial/state.h"
#include "text/chat_turns.h"
#include "text/toolcall.h"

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

// The prompt may have turns of its own, as examples. It is the start that has its count of tokens.
static size_t prompt_size(const hr_chat *chat, const hr_trial_episode *kept) {
    json_t *start = json_array();
    hr_tokens tokens = {0};
    hr_error ignored;
    size_t size = 0;
    for (; size < json_array_size(kept->messages); size++) {
        json_t *message = json_array_get(kept->messages, size);
        tokens.count = 0;
        if (kept->prompt_tokens && size && hr_message_is_from(message, "assistant") &&
            hr_chat_render(chat, start, kept->tools, HR_CHAT_GENERATION_PROMPT | HR_CHAT_GUARDED,
                           NULL, &tokens, &ignored) &&
            tokens.count >= (size_t)kept->prompt_tokens)
            break;
        json_array_append(start, message);
    }
    hr_tokens_free(&tokens);
    json_decref(start);
    return size;
}

static size_t assistant_messages(const json_t *messages, size_t from) {
    size_t count = 0;
    for (size_t i = from; i < json_array_size(messages); i++)
        count += hr_message_is_from(json_array_get(messages, i), "assistant");
    return count;
}

static bool sort_messages(hr_trial_episode *kept, const hr_chat *chat,
                          const hr_probed_episode *probed) {
    kept->prompt = json_array();
    kept->turns = json_array();
    size_t size = prompt_size(chat, kept);
    // Then the environment added some, which may be echoes of the model's.
    bool surplus = assistant_messages(kept->messages, size) > (size_t)kept->turn_count;
    bool ok = kept->prompt && kept->turns, turn = false;
    for (size_t i = 0; ok && i < json_array_size(kept->messages); i++) {
        json_t *message = json_array_get(kept->messages, i);
        size_t next = json_array_size(kept->turns);
        turn =
            i >= size && hr_message_is_from(message, "assistant") &&
            (!surplus || !next ||
             (!turn && next < probed->count && json_equal(message, probed->turns[next].message)));
        if (i < size || turn)
            ok = json_array_append(turn ? kept->turns : kept->prompt, message) == 0;
    }
    return ok;
}

// The step after a reply that used up the length is no turn of the model's.
static void count_turns(hr_trial_episode *kept, const hr_probed_episode *probed, int turns) {
    kept->turn_count = turns;
    for (size_t i = 0; i < probed->count && i < (size_t)turns; i++) {
        const hr_probed_turn *turn = &probed->turns[i];
        kept->cut_turns += strcmp(turn->finish_reason, "length") == 0;
        kept->calls += (int)json_array_size(json_object_get(turn->message, "tool_calls"));
        kept->broken_calls += hr_message_has_broken_call(turn->message);
    }
    kept->reached_limit = probed->count && probed->turns[probed->count - 1].last;
}

static bool keep_branches(hr_trial_episode *kept, const hr_live_episode *live) {
    bool ok = true;
    kept->branches = live->branch_count > 1 ? json_array() : NULL;
    for (size_t i = 1; ok && i < live->branch_count; i++)
        ok = json_array_append_new(kept->branches,
                                   json_pack("{sO}", "messages", live->branches[i].messages)) == 0;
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
            .messages = live->branches ? json_incref(live->branches->messages) : json_array(),
            .tools = live->branches ? json_incref(live->branches->tools) : NULL,
            .error = record->failed ? json_of(record->error) : NULL,
            .rewards = json_incref(live->rewards),
            .reward = record->reward,
            .success = record->success,
            .prompt_tokens = live->branches ? live->branches->prompt_length : 0,
            .cut_as_asked = live->turns_cut_as_asked,
            .cut = record->cut,
            .group_has_signal = hr_group_has_signal(&self->trial->method, records),
        };
        count_turns(kept, probed, live->turns);
        if (!keep_branches(kept, live) || !sort_messages(kept, self->trial->chat, probed))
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
        json_t *owned[] = {e->task,  e->place, e->messages, e->prompt,  e->tools,
                           e->turns, e->error, e->rewards,  e->branches};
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
