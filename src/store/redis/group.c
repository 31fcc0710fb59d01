// Groups on their way to the server and back.
#include "store/redis/handle.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What a server takes in one argument unless it is told otherwise.
enum { MOST_RECORD_BYTES = 512 << 20 };

// Opaque to the scripts, so that no number of it passes through a double. Little-endian.
typedef struct {
    int64_t episodes, failed, verdict, oldest_version;
    double reward_sum, lowest_reward, highest_reward;
    int64_t successes, judged, cut, sampled_tokens;
    uint64_t checksum;
} stored_header;

static void pack_named(const hr_named_sums *named, hr_buf *packed) {
    for (size_t i = 0; named && i < named->count; i++) {
        const hr_named_sum *item = &named->items[i];
        double numbers[] = {item->sum, (double)item->count};
        hr_buf_append(packed, numbers, sizeof numbers);
        hr_buf_append(packed, item->name, strlen(item->name) + 1);
    }
}

bool hr_redis_deliver(hr_store *store, const hr_group_header *header, const void *record,
                      size_t size, hr_error *err) {
    hr_redis_of(store)->link.cut_off = false;
    if (size > MOST_RECORD_BYTES)
        return hr_fail(err,
                       "cannot store group %" PRId64
                       ": it has %zu bytes, and %s takes %d; lower rollout.group_size",
                       header->id, size, store->title, MOST_RECORD_BYTES);
    stored_header stored = {header->episodes,       header->failed,
                            header->verdict,        header->oldest_version,
                            header->reward_sum,     header->lowest_reward,
                            header->highest_reward, header->successes,
                            header->judged,         header->cut,
                            header->sampled_tokens, hr_store_checksum(header->id, record, size)};
    hr_buf named = {0};
    pack_named(header->named, &named);
    char name[24];
    snprintf(name, sizeof name, "%016" PRId64, header->id);
    hr_redis_command add = hr_redis_add_record(store, name, record, size);
    hr_redis_call call = {HR_LUA_DELIVER,
                          .numbers = {(double)header->id, hr_store_first_fate(header->verdict),
                                      (double)header->oldest_version, (double)header->episodes,
                                      (double)header->failed, (double)header->successes,
                                      (double)header->judged, (double)header->cut,
                                      (double)header->sampled_tokens, header->reward_sum,
                                      HR_MAX_NAMES, (double)size},
                          .texts = {{&stored, sizeof stored}, {named.data, named.size}}, &add};
    bool ok = hr_buf_check(&named, err) && hr_redis_run_for_integer(store, &call, NULL, err);
    hr_buf_free(&named);
    return ok;
}

static bool read_header(hr_store *store, const redisReply *shown, hr_stored_group *group,
                        hr_redis_entry *entry, hr_error *err) {
    stored_header stored;
    if (!hr_redis_has_shape(shown, "[iissii]") || shown->element[2]->len != sizeof stored)
        return hr_redis_fail_damaged(store, "a group's header cannot be read", err);
    memcpy(&stored, shown->element[2]->str, sizeof stored);
    if (stored.verdict < 0 || stored.verdict > HR_VERDICT_FAILED)
        return hr_redis_fail_damaged(store, "a group has an unknown fate", err);
    group->header = (hr_group_header){
        .id = shown->element[5]->integer,
        .episodes = stored.episodes,
        .failed = stored.failed,
        .verdict = (hr_verdict)stored.verdict,
        .oldest_version = stored.oldest_version,
        .reward_sum = stored.reward_sum,
        .lowest_reward = stored.lowest_reward,
        .highest_reward = stored.highest_reward,
        .successes = stored.successes,
        .judged = stored.judged,
        .cut = stored.cut,
        .sampled_tokens = stored.sampled_tokens,
    };
    int64_t stage = shown->element[0]->integer;
    group->fate = stage == HR_STAGE_TAKEN ? HR_FATE_WAITING : (hr_fate)stage;
    group->trained_step = stage == HR_FATE_TRAINED ? shown->element[1]->integer : 0;
    *entry =
        (hr_redis_entry){.size = (size_t)shown->element[4]->integer, .checksum = stored.checksum};
    snprintf(entry->id, sizeof entry->id, "%s", shown->element[3]->str);
    return true;
}

bool hr_redis_read_groups(hr_store *store, const redisReply *shown, hr_stored_group *groups,
                          size_t most, size_t *count, hr_error *err) {
    *count = shown->elements < most ? shown->elements : most;
    if (*count == 0)
        return true;
    hr_redis_entry *entries = calloc(*count, sizeof *entries);
    bool ok = entries || hr_no_memory(err);
    for (size_t i = 0; ok && i < *count; i++)
        ok = read_header(store, shown->element[i], &groups[i], &entries[i], err);
    ok = ok && hr_redis_fetch_records(store, entries, groups, *count, err);
    free(entries);
    return ok;
}

// A group may be trimmed before its record is fetched, so damage counts only if it is listed again.
static bool scan_with(hr_store *store, const hr_redis_call *call, hr_stored_group *group,
                      bool *found, hr_error *err) {
    *found = false;
    for (int64_t suspect = -1;; suspect = group->header.id) {
        size_t count;
        const redisReply *shown = hr_redis_run(store, call, "a", err);
        if (!shown || !hr_redis_read_groups(store, shown, group, 1, &count, err))
            return false;
        if (count == 0 || !group->damaged || group->header.id == suspect) {
            *found = count > 0;
            return true;
        }
    }
}

bool hr_redis_scan(hr_store *store, int64_t from, hr_stored_group *group, bool *found,
                   hr_error *err) {
    hr_redis_call call = {HR_LUA_SCAN, .numbers = {(double)from}};
    return scan_with(store, &call, group, found, err);
}

bool hr_redis_scan_step(hr_store *store, int64_t step, int64_t from, hr_stored_group *group,
                        bool *found, hr_error *err) {
    hr_redis_call call = {HR_LUA_SCAN_STEP, .numbers = {(double)step, (double)from}};
    return scan_with(store, &call, group, found, err);
}

bool hr_redis_list(hr_store *store, int64_t before, hr_stored_group *groups, size_t *count,
                   hr_error *err) {
    hr_redis_call call = {HR_LUA_LIST, .numbers = {(double)before, HR_MOST_LISTED}};
    const redisReply *shown = hr_redis_run(store, &call, "a", err);
    bool ok = shown != NULL;
    for (hr_redis_entry entry; ok && *count < shown->elements && *count < HR_MOST_LISTED; ++*count)
        ok = read_header(store, shown->element[*count], &groups[*count], &entry, err);
    return ok;
}
