// Groups on their way to the server and back.
#include "store/redis/handle.h"

#include <inttypes.h>
#include <string.h>

// What a server takes in one argument unless it is told otherwise.
enum { MOST_RECORD_BYTES = 512 << 20 };

// Opaque to the scripts, so that no number of it passes through a double. Little-endian.
typedef struct {
    int64_t episodes, failed, verdict, oldest_version;
    double reward_sum;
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
        return hr_fail(err, "cannot store group %" PRId64 ": it has %zu bytes, and %s takes %d",
                       header->id, size, store->title, MOST_RECORD_BYTES);
    stored_header stored = {header->episodes,       header->failed,
                            header->verdict,        header->oldest_version,
                            header->reward_sum,     header->successes,
                            header->judged,         header->cut,
                            header->sampled_tokens, hr_store_checksum(header->id, record, size)};
    hr_buf named = {0};
    pack_named(header->named, &named);
    hr_redis_call call = {HR_LUA_DELIVER,
                          {(double)header->id, hr_store_first_fate(header->verdict),
                           (double)header->oldest_version, (double)header->episodes,
                           (double)header->failed, (double)header->successes,
                           (double)header->judged, (double)header->cut,
                           (double)header->sampled_tokens, header->reward_sum, HR_MAX_NAMES},
                          {{&stored, sizeof stored}, {named.data, named.size}, {record, size}}};
    bool ok = hr_buf_check(&named, err) && hr_redis_run_for_integer(store, &call, NULL, err);
    hr_buf_free(&named);
    return ok;
}

bool hr_redis_read_group(hr_store *store, const redisReply *shown, hr_stored_group *group,
                         hr_error *err) {
    stored_header stored;
    if (!hr_redis_has_shape(shown, "[iis*i]") || shown->element[2]->len != sizeof stored)
        return hr_redis_fail_damaged(store, "a group's header cannot be read", err);
    memcpy(&stored, shown->element[2]->str, sizeof stored);
    if (stored.verdict < 0 || stored.verdict > HR_VERDICT_FAILED)
        return hr_redis_fail_damaged(store, "a group has an unknown fate", err);
    group->header = (hr_group_header){
        .id = shown->element[4]->integer,
        .episodes = stored.episodes,
        .failed = stored.failed,
        .verdict = (hr_verdict)stored.verdict,
        .oldest_version = stored.oldest_version,
        .reward_sum = stored.reward_sum,
        .successes = stored.successes,
        .judged = stored.judged,
        .cut = stored.cut,
        .sampled_tokens = stored.sampled_tokens,
    };
    int64_t stage = shown->element[0]->integer;
    group->fate = stage == HR_STAGE_TAKEN ? HR_FATE_WAITING : (hr_fate)stage;
    group->trained_step = stage == HR_FATE_TRAINED ? shown->element[1]->integer : 0;
    const redisReply *record = shown->element[3];
    group->damaged =
        record->type != REDIS_REPLY_STRING ||
        stored.checksum != hr_store_checksum(group->header.id, record->str, record->len);
    hr_buf_truncate(&group->record, 0);
    hr_buf_append(&group->record, record->str, record->len);
    return hr_buf_check(&group->record, err);
}

static bool scan_with(hr_store *store, const hr_redis_call *call, hr_stored_group *group,
                      bool *found, hr_error *err) {
    const redisReply *reply = hr_redis_run(store, call, "a", err);
    if (!reply || reply->elements == 0)
        return reply != NULL;
    *found = hr_redis_read_group(store, reply->element[0], group, err);
    return *found;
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
