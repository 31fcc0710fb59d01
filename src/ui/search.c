#include "ui/search.h"

#include "base/clock.h"
#include "base/utf8.h"
#include "store/episode.h"
#include "task/tasks.h"
#include "ui/group.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GROUPS_A_PAGE = 25, OPENING_BYTES = 200 };

static const double longest_search_s = 0.2;

typedef struct {
    hr_group_filter filter;
    hr_store *store;
    const hr_task *task;
    int64_t present_step;
    hr_stored_group whole;
    json_t *found;
    double deadline;
} search;

static int64_t step_of(const search *self, const hr_stored_group *group) {
    if (group->fate == HR_FATE_TRAINED)
        return group->trained_step;
    return group->header.oldest_version < self->present_step ? group->header.oldest_version
                                                             : self->present_step;
}

static bool asks_for_reward(const hr_group_filter *filter) {
    return isfinite(filter->min_reward) || isfinite(filter->max_reward);
}

static bool is_in_range(const hr_group_filter *filter, double reward) {
    return reward >= filter->min_reward && reward <= filter->max_reward;
}

static bool may_match(const search *self, const hr_stored_group *group) {
    const hr_group_filter *filter = &self->filter;
    const hr_group_header *header = &group->header;
    int64_t step = step_of(self, group);
    bool fated = filter->fate == HR_ANY_FATE || filter->fate == (int)group->fate ||
                 (filter->fate == HR_FATE_FAILED && header->failed > 0);
    return fated && step >= filter->min_step && step <= filter->max_step &&
           header->highest_reward >= filter->min_reward &&
           header->lowest_reward <= filter->max_reward &&
           (!asks_for_reward(filter) || hr_task_has_rewards(self->task));
}

static bool matches(const hr_group_filter *filter, const json_t *episode) {
    const json_t *reward = json_object_get(episode, "reward");
    return (filter->fate == HR_ANY_FATE ||
            strcmp(hr_json_string_at(episode, "fate"), hr_fate_name((hr_fate)filter->fate)) == 0) &&
           (!asks_for_reward(filter) ||
            (json_is_number(reward) && is_in_range(filter, json_number_value(reward))));
}

// What a user said last in the prompt.
static const json_t *opening_of(const json_t *episode) {
    const json_t *messages = json_object_get(episode, "messages"), *opening = NULL;
    for (size_t i = 0, count = hr_prompt_messages(episode); i < count; i++) {
        const json_t *message = json_array_get(messages, i);
        const char *role = hr_json_string_at(message, "role");
        if (role && strcmp(role, "user") == 0 && hr_json_string_at(message, "content"))
            opening = json_object_get(message, "content");
    }
    const json_t *row = json_object_get(episode, "row");
    return opening ? opening : row ? row : json_object_get(episode, "error");
}

static json_t *shortened(const json_t *text) {
    if (!json_is_string(text))
        return json_null();
    size_t size = json_string_length(text);
    return hr_json_text(
        json_string_value(text),
        hr_utf8_valid_prefix(json_string_value(text), size < OPENING_BYTES ? size : OPENING_BYTES));
}

static bool add_if_matching(search *self, const json_t *episodes, hr_error *err) {
    json_t *marks = json_array();
    bool any = false;
    for (size_t i = 0; i < json_array_size(episodes); i++) {
        const json_t *episode = json_array_get(episodes, i);
        bool match = matches(&self->filter, episode);
        any |= match;
        json_array_append_new(
            marks,
            json_pack("{sO sb}", "reward", json_object_get(episode, "reward"), "matches", match));
    }
    const json_t *first = json_array_get(episodes, 0);
    json_t *row = json_pack(
        "{sI sI ss so so sO* sO* sO*}", "id", (json_int_t)self->whole.header.id, "step",
        (json_int_t)step_of(self, &self->whole), "fate", hr_fate_name(self->whole.fate), "episodes",
        marks, "opening", shortened(opening_of(first)), "env", json_object_get(first, "env"),
        "result", json_object_get(first, "result"), "moves", json_object_get(first, "moves"));
    bool ok = !any || json_array_append(self->found, row) == 0 || hr_no_memory(err);
    json_decref(row);
    return ok;
}

// A range may lie between a group's bounds. To see that takes a fraction of describing the group.
static bool lacks_reward(const search *self) {
    const hr_buf *record = &self->whole.record;
    hr_episode_group group;
    hr_error ignored; // describing it meets the same fault
    if (self->task->window || !asks_for_reward(&self->filter) ||
        !hr_episode_group_decode(&group, record->data, record->size, &ignored))
        return false;
    bool lacks = true;
    for (size_t i = 0; i < group.count; i++)
        lacks &= !is_in_range(&self->filter, group.episodes[i].reward);
    hr_episode_group_free(&group);
    return lacks;
}

// One that is damaged, or was trimmed since it was listed, is left out.
static bool examine(search *self, int64_t id, hr_error *err) {
    bool found;
    if (!hr_store_scan(self->store, id, &self->whole, &found, err))
        return false;
    if (!found || self->whole.header.id != id || self->whole.damaged || lacks_reward(self))
        return true;
    json_t *episodes = json_array();
    bool ok =
        self->task->describe(&self->whole, episodes, err) && add_if_matching(self, episodes, err);
    json_decref(episodes);
    return ok;
}

static bool is_full(const search *self) {
    return json_array_size(self->found) == GROUPS_A_PAGE;
}

// Moves filter.before past what it has seen, and to 0 at the end.
static bool look_on(search *self, hr_stored_group *listed, hr_error *err) {
    size_t count;
    if (!hr_store_list(self->store, self->filter.before, listed, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        self->filter.before = listed[i].header.id;
        if (!may_match(self, &listed[i]))
            continue;
        if (!examine(self, listed[i].header.id, err))
            return false;
        if (is_full(self) || hr_now() > self->deadline)
            return true;
    }
    if (count < HR_MOST_LISTED)
        self->filter.before = 0;
    return true;
}

static bool look(search *self, hr_error *err) {
    hr_stored_group *listed = calloc(HR_MOST_LISTED, sizeof *listed);
    hr_store_backlog backlog = {0};
    bool ok = (listed || hr_no_memory(err)) && hr_store_read_backlog(self->store, &backlog, err);
    self->present_step = backlog.step;
    self->deadline = hr_now() + longest_search_s;
    do
        ok = ok && look_on(self, listed, err);
    while (ok && self->filter.before > 0 && !is_full(self) && hr_now() < self->deadline);
    free(listed);
    return ok;
}

bool hr_search_groups(const char *place, const hr_group_filter *filter, json_t **page,
                      hr_error *err) {
    search self = {.filter = *filter, .found = json_array()};
    hr_found_run run;
    bool ok = hr_find_run(&run, &self.task, place, err);
    self.store = run.store;
    ok = ok && (!self.store || look(&self, err));
    if (ok)
        *page = json_pack("{sO so sb}", "groups", self.found, "next",
                          self.store && self.filter.before > 0 ? json_integer(self.filter.before)
                                                               : json_null(),
                          "full", is_full(&self));
    json_decref(self.found);
    hr_buf_free(&self.whole.record);
    hr_store_close(run.store);
    return ok;
}
