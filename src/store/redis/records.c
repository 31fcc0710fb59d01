// Records go to the stream and back by plain commands, as Lua hashes every byte that it is handed.
#include "store/redis/handle.h"

// A server sends a connection about this much, and then serves every other before it sends more.
// So among many actors, a learner keeps up only by reading over several.
enum { BYTES_A_TURN = 64 << 10, MOST_LINKS = 1 + HR_REDIS_SIDE_LINKS };
enum { COMMANDS_A_SEND = 32 };

hr_redis_command hr_redis_add_record(hr_store *store, const char *name, const void *record,
                                     size_t size) {
    // Entries are numbered, so that the script knows this one without reading it.
    const char *const words[] = {
        "XADD", hr_redis_of(store)->records_key, "NOMKSTREAM", "0-*", "id", name, "record"};
    hr_redis_command command = {0};
    for (size_t i = 0; i < HR_COUNT(words); i++)
        hr_redis_add_text(&command, words[i]);
    hr_redis_add_bytes(&command, record, size);
    return command;
}

static hr_redis_command read_command(const hr_redis_store *self, const hr_redis_entry *entry) {
    hr_redis_command command = {0};
    hr_redis_add_text(&command, "XRANGE");
    hr_redis_add_text(&command, self->records_key);
    hr_redis_add_text(&command, entry->id);
    hr_redis_add_text(&command, entry->id);
    return command;
}

static void keep_record(const redisReply *range, hr_redis_entry *entry, hr_stored_group *group) {
    bool found = hr_redis_has_shape(range, "[a]") &&
                 hr_redis_has_shape(range->element[0], "[sa]") &&
                 hr_redis_has_shape(range->element[0]->element[1], "[ssss]");
    const redisReply *record = found ? range->element[0]->element[1]->element[3] : NULL;
    hr_buf_truncate(&group->record, 0);
    hr_buf_append(&group->record, found ? record->str : "", found ? record->len : 0);
    group->damaged =
        !found || entry->checksum != hr_store_checksum(group->header.id, record->str, record->len);
    entry->fetched = true;
}

// Returns how many there are, the handle's own first.
static size_t open_links(hr_redis_store *self, const hr_redis_entry *entries, size_t count,
                         hr_redis_link *links[MOST_LINKS]) {
    size_t bytes = 0, opened = 1;
    for (size_t i = 0; i < count; i++)
        bytes += entries[i].size;
    links[0] = &self->link;
    for (hr_error ignored; opened < MOST_LINKS && opened < count && opened < bytes / BYTES_A_TURN;
         opened++) {
        links[opened] = &self->side_links[opened - 1];
        if (links[opened]->stage == HR_LINK_CLOSED)
            links[opened]->url = self->link.url;
        if (!hr_redis_link_open(links[opened], &ignored))
            break;
    }
    return opened;
}

// Asks for the entries from `first` on that are `stride` apart.
static bool send_reads(hr_redis_store *self, hr_redis_link *link, const hr_redis_entry *entries,
                       size_t first, size_t stride, size_t count) {
    hr_redis_command commands[COMMANDS_A_SEND];
    hr_error ignored;
    for (size_t i = first; i < count;) {
        size_t queued = 0;
        for (; i < count && queued < COMMANDS_A_SEND; i += stride)
            commands[queued++] = read_command(self, &entries[i]);
        if (!hr_redis_link_send(link, commands, queued, &ignored))
            return false;
    }
    return true;
}

// One try, with no errors: what it misses is asked for again.
static void fetch_together(hr_redis_store *self, hr_redis_entry *entries, hr_stored_group *groups,
                           size_t count) {
    hr_redis_link *links[MOST_LINKS];
    size_t stride = open_links(self, entries, count, links);
    bool ok = stride > 0;
    for (size_t i = 0; ok && i < stride; i++)
        ok = send_reads(self, links[i], entries, i, stride, count);
    for (size_t i = 0; ok && i < count; i++) {
        redisReply *range;
        hr_error ignored;
        ok = hr_redis_link_await(links[i % stride], &range, &ignored);
        if (ok && range->type == REDIS_REPLY_ARRAY)
            keep_record(range, &entries[i], &groups[i]);
        freeReplyObject(range);
    }
    // Replies that are still to come would be taken for those of later commands.
    for (size_t i = 0; !ok && i < stride; i++)
        hr_redis_link_drop(links[i]);
}

bool hr_redis_fetch_records(hr_store *store, hr_redis_entry *entries, hr_stored_group *groups,
                            size_t count, hr_error *err) {
    hr_redis_store *self = hr_redis_of(store);
    if (count > 1)
        fetch_together(self, entries, groups, count);
    for (size_t i = 0; i < count; i++) {
        if (!entries[i].fetched) {
            hr_redis_command command = read_command(self, &entries[i]);
            const redisReply *range = hr_redis_ask(store, &command, err);
            if (!range)
                return false;
            keep_record(range, &entries[i], &groups[i]);
        }
        if (!hr_buf_check(&groups[i].record, err))
            return false;
    }
    return true;
}
