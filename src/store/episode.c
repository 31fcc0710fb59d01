#include "store/episode.h"

#include "base/format.h"
#include "base/utf8.h"
#include "episode.pb-c.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT = HR_EPISODE_FORMAT, MAX_RECORD_SIZE = INT32_MAX }; // the second is protobuf's limit

static bool is_utf8(const char *text) {
    size_t size = strlen(text);
    return hr_utf8_valid_prefix(text, size) == size;
}

// An episode's own sequence, so that it is checked and read as its branches are.
static Hr__Pb__Branch trunk_of(const Hr__Pb__Episode *packed) {
    return (Hr__Pb__Branch){.n_tokens = packed->n_tokens,
                            .tokens = packed->tokens,
                            .mask = packed->mask,
                            .n_logprobs = packed->n_logprobs,
                            .logprobs = packed->logprobs,
                            .n_versions = packed->n_versions,
                            .versions = packed->versions,
                            .messages = packed->messages};
}

static bool check_branch(const Hr__Pb__Branch *packed, hr_error *err) {
    if (!is_utf8(packed->messages))
        return hr_fail(err, "its text is not UTF-8");
    if (packed->mask.len != packed->n_tokens)
        return hr_fail(err, "%zu tokens have a mask of %zu", packed->n_tokens, packed->mask.len);
    size_t sampled = 0;
    for (size_t i = 0; i < packed->n_tokens; i++) {
        if (packed->tokens[i] < 0)
            return hr_fail(err, "the token %" PRId32 " is negative", packed->tokens[i]);
        if (packed->mask.data[i] > 1)
            return hr_fail(err, "the mask holds %d, not 0 or 1", packed->mask.data[i]);
        sampled += packed->mask.data[i];
    }
    if (packed->n_logprobs != sampled || packed->n_versions != sampled)
        return hr_fail(err, "%zu sampled tokens have %zu log-probabilities and %zu versions",
                       sampled, packed->n_logprobs, packed->n_versions);
    for (size_t i = 0; i < sampled; i++) {
        if (!isfinite(packed->logprobs[i]))
            return hr_fail(err, "the log-probability %g is not finite", packed->logprobs[i]);
        if (packed->versions[i] < 0)
            return hr_fail(err, "the version %" PRId32 " is negative", packed->versions[i]);
    }
    return true;
}

static bool check_episode(const Hr__Pb__Episode *packed, hr_error *err) {
    if (!isfinite(packed->reward))
        return hr_fail(err, "the reward %g is not finite", packed->reward);
    if ((unsigned)packed->success > HR_SUCCESS_YES)
        return hr_fail(err, "%d is no kind of success", (int)packed->success);
    if (!is_utf8(packed->error) || !is_utf8(packed->rewards))
        return hr_fail(err, "its text is not UTF-8");
    for (size_t i = 0; i < packed->n_branches; i++)
        if (!check_branch(packed->branches[i], err))
            return hr_fail_in(err, "branch %zu", i + 1);
    Hr__Pb__Branch trunk = trunk_of(packed);
    return check_branch(&trunk, err);
}

// Encoding checks too, so that whatever is stored can be read back.
static bool check_group(const Hr__Pb__Group *packed, hr_error *err) {
    if (!isfinite(packed->temperature) || packed->temperature < 0)
        return hr_fail(err, "group %" PRId64 " has the temperature %g", packed->id,
                       packed->temperature);
    if (!is_utf8(packed->env))
        return hr_fail(err, "the environment of group %" PRId64 " is not UTF-8", packed->id);
    for (size_t i = 0; i < packed->n_episodes; i++)
        if (!check_episode(packed->episodes[i], err))
            return hr_fail_in(err, "group %" PRId64 ", episode %" PRId64, packed->id,
                              packed->episodes[i]->id);
    return true;
}

// Messages, and the copies that they point into.
typedef struct {
    Hr__Pb__Branch packed;
    hr_buf logprobs, versions, messages;
} branch_draft;

typedef struct {
    Hr__Pb__Episode packed;
    branch_draft *sequences; // its own, and then its branches
    size_t sequence_count;
    hr_buf error, rewards;
} draft;

static char *repaired(hr_buf *copy, const char *text) {
    if (text)
        hr_utf8_append_repaired(copy, text, strlen(text));
    return (char *)hr_buf_text(copy);
}

static bool fill_branch(branch_draft *out, const hr_trace *trace, const char *messages,
                        hr_error *err) {
    for (size_t i = 0; i < trace->length; i++) {
        if (trace->mask[i]) {
            hr_buf_append(&out->logprobs, &trace->logprobs[i], sizeof(float));
            hr_buf_append(&out->versions, &trace->versions[i], sizeof(int32_t));
        }
    }
    Hr__Pb__Branch *packed = &out->packed;
    hr__pb__branch__init(packed);
    packed->n_tokens = trace->length;
    packed->tokens = (int32_t *)trace->tokens;
    packed->mask = (ProtobufCBinaryData){trace->length, (uint8_t *)trace->mask};
    packed->n_logprobs = out->logprobs.size / sizeof(float);
    packed->logprobs = (float *)out->logprobs.data;
    packed->n_versions = out->versions.size / sizeof(int32_t);
    packed->versions = (int32_t *)out->versions.data;
    packed->messages = repaired(&out->messages, messages);
    return hr_buf_check(&out->logprobs, err) && hr_buf_check(&out->versions, err) &&
           hr_buf_check(&out->messages, err);
}

static bool fill_sequences(draft *out, const hr_episode *episode, hr_error *err) {
    Hr__Pb__Episode *packed = &out->packed;
    out->sequences = calloc(episode->branch_count + 1, sizeof *out->sequences);
    packed->branches = calloc(episode->branch_count + 1, sizeof(Hr__Pb__Branch *));
    if (!out->sequences || !packed->branches)
        return hr_no_memory(err);
    out->sequence_count = episode->branch_count + 1;
    for (size_t i = 0; i < episode->branch_count; i++) {
        const hr_branch *branch = &episode->branches[i];
        packed->branches[packed->n_branches++] = &out->sequences[i + 1].packed;
        if (!fill_branch(&out->sequences[i + 1], &branch->trace, branch->messages, err))
            return false;
    }
    if (!fill_branch(out->sequences, &episode->trace, episode->messages, err))
        return false;
    const Hr__Pb__Branch *trunk = &out->sequences->packed;
    packed->n_tokens = trunk->n_tokens;
    packed->tokens = trunk->tokens;
    packed->mask = trunk->mask;
    packed->n_logprobs = trunk->n_logprobs;
    packed->logprobs = trunk->logprobs;
    packed->n_versions = trunk->n_versions;
    packed->versions = trunk->versions;
    packed->messages = trunk->messages;
    return true;
}

static bool fill_draft(draft *out, const hr_episode *episode, hr_error *err) {
    Hr__Pb__Episode *packed = &out->packed;
    hr__pb__episode__init(packed);
    packed->id = episode->id;
    // A reward that is no number may be the very reason why the episode failed.
    packed->reward = episode->failed && !isfinite(episode->reward) ? 0 : episode->reward;
    packed->success = (Hr__Pb__Episode__Success)episode->success;
    packed->failed = episode->failed;
    packed->cut = episode->cut;
    packed->error = repaired(&out->error, episode->error);
    packed->rewards = repaired(&out->rewards, episode->rewards);
    return hr_buf_check(&out->rewards, err) && hr_buf_check(&out->error, err) &&
           fill_sequences(out, episode, err);
}

static void free_draft(draft *filled) {
    for (size_t i = 0; i < filled->sequence_count; i++) {
        hr_buf_free(&filled->sequences[i].logprobs);
        hr_buf_free(&filled->sequences[i].versions);
        hr_buf_free(&filled->sequences[i].messages);
    }
    free(filled->sequences);
    free(filled->packed.branches);
    hr_buf_free(&filled->error);
    hr_buf_free(&filled->rewards);
}

static bool append_record(const Hr__Pb__Group *packed, hr_buf *out, hr_error *err) {
    size_t size = hr__pb__group__get_packed_size(packed);
    if (size > MAX_RECORD_SIZE)
        return hr_fail(err, "group %" PRId64 " needs %zu bytes, over 2 GiB; use smaller groups",
                       packed->id, size);
    char *record = hr_buf_extend(out, size);
    if (!record)
        return hr_no_memory(err);
    hr__pb__group__pack(packed, (uint8_t *)record);
    return true;
}

bool hr_episode_group_encode(const hr_episode_group *group, hr_buf *out, hr_error *err) {
    Hr__Pb__Group packed = HR__PB__GROUP__INIT;
    packed.format = FORMAT;
    packed.id = group->id;
    packed.temperature = group->temperature;
    if (group->env)
        packed.env = (char *)group->env;
    packed.n_episodes = group->count;
    packed.episodes = calloc(group->count + 1, sizeof(Hr__Pb__Episode *));
    draft *drafts = calloc(group->count + 1, sizeof *drafts);
    bool ok = (packed.episodes && drafts) || hr_no_memory(err);
    for (size_t i = 0; ok && i < group->count; i++) {
        packed.episodes[i] = &drafts[i].packed;
        ok = fill_draft(&drafts[i], &group->episodes[i], err);
    }
    ok = ok && check_group(&packed, err) && append_record(&packed, out, err);
    for (size_t i = 0; drafts && i < group->count; i++)
        free_draft(&drafts[i]);
    free(drafts);
    free(packed.episodes);
    return ok;
}

// 0 if the record does not say.
static uint32_t peek_format(const void *record, size_t size) {
    Hr__Pb__AnyGroup *any = hr__pb__any_group__unpack(NULL, size, record);
    uint32_t format = any ? any->format : 0;
    hr__pb__any_group__free_unpacked(any, NULL);
    return format;
}

// What is still free of a decoded group's block.
typedef struct {
    hr_branch *branches;
    float *logprobs;
    int32_t *versions;
} spare;

static hr_trace view_trace(const Hr__Pb__Branch *packed, spare *room) {
    hr_trace trace = {packed->n_tokens, packed->tokens, packed->mask.data, room->logprobs,
                      room->versions};
    for (size_t i = 0, sampled = 0; i < packed->n_tokens; i++) {
        if (packed->mask.data[i]) {
            room->logprobs[i] = packed->logprobs[sampled];
            room->versions[i] = packed->versions[sampled++];
        }
    }
    room->logprobs += trace.length;
    room->versions += trace.length;
    return trace;
}

static hr_episode view_episode(const Hr__Pb__Episode *packed, spare *room) {
    hr_branch *branches = room->branches;
    room->branches += packed->n_branches;
    for (size_t i = 0; i < packed->n_branches; i++)
        branches[i] =
            (hr_branch){view_trace(packed->branches[i], room), packed->branches[i]->messages};
    Hr__Pb__Branch trunk = trunk_of(packed);
    return (hr_episode){
        .id = packed->id,
        .trace = view_trace(&trunk, room),
        .branches = branches,
        .branch_count = packed->n_branches,
        .reward = packed->reward,
        .success = (hr_success)packed->success,
        .failed = packed->failed,
        .cut = packed->cut,
        .error = packed->error,
        .messages = packed->messages,
        .rewards = packed->rewards,
    };
}

// One block holds the episodes, their branches, and log-probabilities and versions at full length.
static bool view_group(hr_episode_group *group, Hr__Pb__Group *packed, hr_error *err) {
    size_t count = packed->n_episodes, branches = 0, tokens = 0;
    for (size_t i = 0; i < count; i++) {
        const Hr__Pb__Episode *episode = packed->episodes[i];
        branches += episode->n_branches;
        tokens += episode->n_tokens;
        for (size_t j = 0; j < episode->n_branches; j++)
            tokens += episode->branches[j]->n_tokens;
    }
    hr_episode *episodes = calloc(1, (count + 1) * sizeof *episodes + branches * sizeof(hr_branch) +
                                         tokens * (sizeof(float) + sizeof(int32_t)));
    if (!episodes)
        return hr_no_memory(err);
    spare room = {.branches = (hr_branch *)(episodes + count)};
    room.logprobs = (float *)(room.branches + branches);
    room.versions = (int32_t *)(room.logprobs + tokens);
    for (size_t i = 0; i < count; i++)
        episodes[i] = view_episode(packed->episodes[i], &room);
    *group =
        (hr_episode_group){packed->id, packed->temperature, count, episodes, packed, packed->env};
    return true;
}

bool hr_episode_group_decode(hr_episode_group *group, const void *record, size_t size,
                             hr_error *err) {
    *group = (hr_episode_group){0};
    if (size == 0 || size > MAX_RECORD_SIZE)
        return hr_fail(err, "a group's record of %zu bytes is damaged", size);
    Hr__Pb__Group *packed = hr__pb__group__unpack(NULL, size, record);
    uint32_t format = packed ? packed->format : peek_format(record, size);
    if (hr_format_check("a group's record", format, FORMAT, err) &&
        ((packed && format == FORMAT) ||
         hr_fail(err, "a group's record of %zu bytes is damaged", size)) &&
        (check_group(packed, err) || hr_fail_in(err, "a record is damaged")) &&
        view_group(group, packed, err))
        return true;
    hr__pb__group__free_unpacked(packed, NULL);
    return false;
}

void hr_episode_group_free(hr_episode_group *group) {
    hr__pb__group__free_unpacked(group->storage, NULL);
    free(group->episodes);
    *group = (hr_episode_group){0};
}
