#include "store/episode.h"

#include "base/utf8.h"
#include "episode.pb-c.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT = 1, MAX_RECORD_SIZE = INT32_MAX }; // the second is protobuf's limit

static bool is_utf8(const char *text) {
    size_t size = strlen(text);
    return hr_utf8_valid_prefix(text, size) == size;
}

static bool check_trace(const Hr__Pb__Episode *packed, hr_error *err) {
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
    if (!is_utf8(packed->error) || !is_utf8(packed->messages) || !is_utf8(packed->rewards))
        return hr_fail(err, "its text is not UTF-8");
    return check_trace(packed, err);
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

// An episode's message, and the copies that it points into.
typedef struct {
    Hr__Pb__Episode packed;
    hr_buf logprobs, versions, error, messages, rewards;
} draft;

static char *repaired(hr_buf *copy, const char *text) {
    if (text)
        hr_utf8_append_repaired(copy, text, strlen(text));
    return (char *)hr_buf_text(copy);
}

static bool fill_draft(draft *out, const hr_episode *episode, hr_error *err) {
    const hr_trace *trace = &episode->trace;
    for (size_t i = 0; i < trace->length; i++) {
        if (trace->mask[i]) {
            hr_buf_append(&out->logprobs, &trace->logprobs[i], sizeof(float));
            hr_buf_append(&out->versions, &trace->versions[i], sizeof(int32_t));
        }
    }
    Hr__Pb__Episode *packed = &out->packed;
    hr__pb__episode__init(packed);
    packed->id = episode->id;
    packed->n_tokens = trace->length;
    packed->tokens = (int32_t *)trace->tokens;
    packed->mask = (ProtobufCBinaryData){trace->length, (uint8_t *)trace->mask};
    packed->n_logprobs = out->logprobs.size / sizeof(float);
    packed->logprobs = (float *)out->logprobs.data;
    packed->n_versions = out->versions.size / sizeof(int32_t);
    packed->versions = (int32_t *)out->versions.data;
    // A reward that is no number may be the very reason why the episode failed.
    packed->reward = episode->failed && !isfinite(episode->reward) ? 0 : episode->reward;
    packed->success = (Hr__Pb__Episode__Success)episode->success;
    packed->failed = episode->failed;
    packed->cut = episode->cut;
    packed->error = repaired(&out->error, episode->error);
    packed->messages = repaired(&out->messages, episode->messages);
    packed->rewards = repaired(&out->rewards, episode->rewards);
    return hr_buf_check(&out->rewards, err) && hr_buf_check(&out->logprobs, err) &&
           hr_buf_check(&out->versions, err) && hr_buf_check(&out->error, err) &&
           hr_buf_check(&out->messages, err);
}

static void free_draft(draft *filled) {
    hr_buf_free(&filled->logprobs);
    hr_buf_free(&filled->versions);
    hr_buf_free(&filled->error);
    hr_buf_free(&filled->messages);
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

static hr_episode view_episode(const Hr__Pb__Episode *packed, float *logprobs, int32_t *versions) {
    for (size_t i = 0, sampled = 0; i < packed->n_tokens; i++) {
        if (packed->mask.data[i]) {
            logprobs[i] = packed->logprobs[sampled];
            versions[i] = packed->versions[sampled++];
        }
    }
    return (hr_episode){
        .id = packed->id,
        .trace = {packed->n_tokens, packed->tokens, packed->mask.data, logprobs, versions},
        .reward = packed->reward,
        .success = (hr_success)packed->success,
        .failed = packed->failed,
        .cut = packed->cut,
        .error = packed->error,
        .messages = packed->messages,
        .rewards = packed->rewards,
    };
}

// One block holds the episodes, then their log-probabilities and versions at full length.
static bool view_group(hr_episode_group *group, Hr__Pb__Group *packed, hr_error *err) {
    size_t count = packed->n_episodes, tokens = 0;
    for (size_t i = 0; i < count; i++)
        tokens += packed->episodes[i]->n_tokens;
    hr_episode *episodes =
        calloc(1, (count + 1) * sizeof *episodes + tokens * (sizeof(float) + sizeof(int32_t)));
    if (!episodes)
        return hr_no_memory(err);
    float *logprobs = (float *)(episodes + count);
    int32_t *versions = (int32_t *)(logprobs + tokens);
    for (size_t i = 0, start = 0; i < count; i++) {
        episodes[i] = view_episode(packed->episodes[i], logprobs + start, versions + start);
        start += episodes[i].trace.length;
    }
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
    if (format > FORMAT)
        hr_error_set(err, HR_BAD_INPUT,
                     "a group's record has format %" PRIu32
                     ", and this Headrace reads %d; use a newer Headrace",
                     format, FORMAT);
    else if (!packed || format != FORMAT)
        hr_error_set(err, HR_FAILURE, "a group's record of %zu bytes is damaged", size);
    else if (!check_group(packed, err))
        hr_error_prefix(err, "a record is damaged");
    else if (view_group(group, packed, err))
        return true;
    hr__pb__group__free_unpacked(packed, NULL);
    return false;
}

void hr_episode_group_free(hr_episode_group *group) {
    hr__pb__group__free_unpacked(group->storage, NULL);
    free(group->episodes);
    *group = (hr_episode_group){0};
}
