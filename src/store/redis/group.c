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

// The records of a reply: a MessagePack array of strings.
typedef struct {
    const char *at, *end;
} record_list;

// Of an array or a string, whose length is known. The byte after the end is a NUL.
static void skip_heading(record_list *list) {
    uint8_t kind = (uint8_t)*list->at;
    ptrdiff_t size = kind == 0xd9                   ? 2
                     : kind == 0xda || kind == 0xdc ? 3
                     : kind == 0xdb || kind == 0xdd ? 5
                                                    : 1;
    list->at = size < list->end - list->at ? list->at + size : list->end;
}

static bool read_group(hr_store *store, const redisReply *shown, record_list *records,
                       hr_stored_group *group, hr_error *err) {
    stored_header stored;
    if (!hr_redis_has_shape(shown, "[iisii]") || shown->element[2]->len != sizeof stored)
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
    bool gone = shown->element[3]->integer < 0;
    size_t size = gone ? 0 : (size_t)shown->element[3]->integer;
    skip_heading(records);
    if (size > (size_t)(records->end - records->at))
        return hr_redis_fail_damaged(store, "a reply cannot be read", err);
    group->damaged =
        gone || stored.checksum != hr_store_checksum(group->header.id, records->at, size);
    hr_buf_truncate(&group->record, 0);
    hr_buf_append(&group->record, records->at, size);
    records->at += size;
    return hr_buf_check(&group->record, err);
}

bool hr_redis_run_for_groups(hr_store *store, const hr_redis_call *call, hr_stored_group *groups,
                             size_t most, size_t *count, hr_error *err) {
    *count = 0;
    const redisReply *reply = hr_redis_run(store, call, "[as]", err);
    if (!reply)
        return false;
    const redisReply *shown = reply->element[0], *packed = reply->element[1];
    record_list records = {packed->str, packed->str + packed->len};
    skip_heading(&records);
    for (; *count < shown->elements && *count < most; ++*count)
        if (!read_group(store, shown->element[*count], &records, &groups[*count], err))
            return false;
    return true;
}

static bool scan_with(hr_store *store, const hr_redis_call *call, hr_stored_group *group,
                      bool *found, hr_error *err) {
    size_t count;
    bool ok = hr_redis_run_for_groups(store, call, group, 1, &count, err);
    *found = count > 0;
    return ok;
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
