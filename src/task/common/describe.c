// Stored episodes as the lines of `headrace episodes`.
#include "store/episode.h"
#include "task/common/trained.h"

static json_t *mask_of(const hr_trace *trace) {
    json_t *mask = json_array();
    for (size_t i = 0; i < trace->length; i++)
        json_array_append_new(mask, json_integer(trace->mask[i]));
    return mask;
}

static bool add_sequence(json_t *object, const hr_trace *trace, const char *transcript,
                         hr_error *err) {
    json_t *messages;
    if (!hr_json_parse(transcript, strlen(transcript), &messages, err))
        return false;
    json_t *members =
        json_pack("{s:o,s:o,s:o,s:o,s:o}", "messages", messages, "tokens",
                  hr_json_integers(trace->tokens, trace->length), "mask", mask_of(trace),
                  "logprobs", hr_json_floats(trace->logprobs, trace->length), "versions",
                  hr_json_integers(trace->versions, trace->length));
    return json_object_update_new(object, members) == 0 || hr_no_memory(err);
}

static bool add_branches(json_t *line, const hr_episode *episode, hr_error *err) {
    json_t *branches = json_array();
    bool ok = json_object_set_new(line, "branches", branches) == 0 || hr_no_memory(err);
    for (size_t i = 0; ok && i < episode->branch_count; i++) {
        json_t *branch = json_object();
        ok = (json_array_append_new(branches, branch) == 0 || hr_no_memory(err)) &&
             add_sequence(branch, &episode->branches[i].trace, episode->branches[i].messages, err);
    }
    return ok;
}

static json_t *describe(const hr_stored_group *stored, const char *env, const hr_episode *episode) {
    hr_fate fate = episode->failed ? HR_FATE_FAILED : stored->fate;
    json_t *line = json_pack(
        "{s:I,s:I,s:[],s:o,s:o,s:b,s:s,s:o}", "id", (json_int_t)episode->id, "group",
        (json_int_t)stored->header.id, "messages", "reward",
        episode->failed ? json_null() : hr_json_number(episode->reward), "success",
        episode->success == HR_SUCCESS_UNKNOWN ? json_null()
                                               : json_boolean(episode->success == HR_SUCCESS_YES),
        "cut", episode->cut, "fate", hr_fate_name(fate), "step",
        fate == HR_FATE_TRAINED ? json_integer(stored->trained_step) : json_null());
    if (episode->failed)
        json_object_set_new(line, "error", json_string(episode->error));
    if (*env)
        json_object_set_new(line, "env", json_string(env));
    if (*episode->rewards)
        json_object_set_new(line, "rewards", json_loads(episode->rewards, 0, NULL));
    return line;
}

bool hr_lm_describe(const hr_stored_group *stored, json_t *episodes, hr_error *err) {
    hr_episode_group group;
    bool ok = hr_episode_group_decode(&group, stored->record.data, stored->record.size, err);
    for (size_t i = 0; ok && i < group.count; i++) {
        const hr_episode *episode = &group.episodes[i];
        json_t *line = describe(stored, group.env, episode);
        ok = (json_array_append_new(episodes, line) == 0 || hr_no_memory(err)) &&
             add_sequence(line, &episode->trace, episode->messages, err) &&
             (episode->branch_count == 0 || add_branches(line, episode, err));
    }
    hr_episode_group_free(&group);
    return ok;
}
