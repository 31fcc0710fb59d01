#include "run/spool.h"

#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MAGIC "HRSPOOL"
enum { FORMAT = 1 };

// A file that is still being written after so long has lost its writer.
static const double abandoned_after_s = 3600;

// Little-endian. The named sums follow, and then the record.
typedef struct {
    char magic[8];
    uint64_t format, checksum; // of all that follows it
    char run[16];
    int64_t id, episodes, failed, verdict, oldest_version, successes, judged, cut, sampled_tokens;
    double reward_sum, lowest_reward, highest_reward;
    uint64_t named_count;
} entry_head;

_Static_assert(sizeof(hr_named_sum) == 144, "a change of the named sums needs a new FORMAT");

void hr_spool_open(hr_spool *spool, const char *parent, const char *run_id, uint64_t worker) {
    *spool = (hr_spool){.folder = hr_path_join(parent, run_id), .worker = worker};
    snprintf(spool->run, sizeof spool->run, "%s", run_id);
}

void hr_spool_close(hr_spool *spool) {
    for (size_t i = 0; i < spool->unsaved_count; i++)
        hr_buf_free(&spool->unsaved[i]);
    free(spool->unsaved);
}

static uint64_t checksum_of(const hr_buf *entry) {
    size_t start = offsetof(entry_head, run);
    return XXH3_64bits(entry->data + start, entry->size - start);
}

static bool encode(const hr_spool *spool, const hr_group_header *header, const hr_buf *record,
                   hr_buf *entry, hr_error *err) {
    entry_head head = {.magic = MAGIC,
                       .format = FORMAT,
                       .id = header->id,
                       .episodes = header->episodes,
                       .failed = header->failed,
                       .verdict = header->verdict,
                       .oldest_version = header->oldest_version,
                       .successes = header->successes,
                       .judged = header->judged,
                       .cut = header->cut,
                       .sampled_tokens = header->sampled_tokens,
                       .reward_sum = header->reward_sum,
                       .lowest_reward = header->lowest_reward,
                       .highest_reward = header->highest_reward,
                       .named_count = header->named ? header->named->count : 0};
    memcpy(head.run, spool->run, sizeof head.run);
    hr_buf_append(entry, &head, sizeof head);
    for (size_t i = 0; i < head.named_count; i++) {
        const hr_named_sum *given = &header->named->items[i];
        hr_named_sum item = {.sum = given->sum, .count = given->count};
        memcpy(item.name, given->name, strnlen(given->name, HR_MAX_NAME_BYTES));
        hr_buf_append(entry, &item, sizeof item);
    }
    hr_buf_append(entry, hr_buf_text(record), record->size);
    if (!hr_buf_check(entry, err))
        return false;
    ((entry_head *)entry->data)->checksum = checksum_of(entry);
    return true;
}

// Or 0, if it is no entry.
static long long format_of(const hr_buf *entry) {
    const entry_head *head = (const entry_head *)entry->data;
    bool is_entry = entry->size >= offsetof(entry_head, checksum) &&
                    memcmp(head->magic, MAGIC, sizeof head->magic) == 0;
    return is_entry ? (long long)head->format : 0;
}

static bool check_entry(const hr_spool *spool, const hr_buf *entry, hr_error *err) {
    const entry_head *head = (const entry_head *)entry->data;
    if (entry->size < sizeof *head || format_of(entry) != FORMAT ||
        head->checksum != checksum_of(entry) ||
        head->named_count > (entry->size - sizeof *head) / sizeof(hr_named_sum))
        return hr_reject(err, "it is damaged");
    return memcmp(head->run, spool->run, sizeof head->run) == 0 ||
           hr_reject(err, "it belongs to another run");
}

static bool offer(const hr_buf *entry, hr_spool_taker *take, void *context, bool *hopeless,
                  hr_error *err) {
    const entry_head *head = (const entry_head *)entry->data;
    hr_named_sums named = {.items = (hr_named_sum *)(entry->data + sizeof *head),
                           .count = head->named_count};
    hr_group_header header = {.id = head->id,
                              .episodes = head->episodes,
                              .failed = head->failed,
                              .verdict = (hr_verdict)head->verdict,
                              .oldest_version = head->oldest_version,
                              .reward_sum = head->reward_sum,
                              .lowest_reward = head->lowest_reward,
                              .highest_reward = head->highest_reward,
                              .successes = head->successes,
                              .judged = head->judged,
                              .cut = head->cut,
                              .sampled_tokens = head->sampled_tokens,
                              .named = &named};
    size_t start = sizeof *head + named.count * sizeof *named.items;
    return take(context, &header, entry->data + start, entry->size - start, hopeless, err);
}

static bool write_entry(hr_spool *spool, const hr_buf *entry) {
    hr_path path = hr_path_format("%s/%012" PRId64 "-%016" PRIx64 ".group", spool->folder.text,
                                  ((const entry_head *)entry->data)->id, spool->worker);
    hr_error err;
    if (hr_folder_make(spool->folder.text, &err) &&
        hr_file_write(path.text, entry->data, entry->size, &err))
        return true;
    if (!spool->told_of_disk)
        hr_log("%s. Finished groups stay in memory meanwhile; fleet.spool names another folder",
               err.message);
    spool->told_of_disk = true;
    return false;
}

bool hr_spool_keep(hr_spool *spool, const hr_group_header *header, const hr_buf *record,
                   bool *saved, hr_error *err) {
    hr_buf entry = {0};
    bool ok = encode(spool, header, record, &entry, err);
    *saved = ok && write_entry(spool, &entry);
    if (ok && !*saved &&
        hr_grow(&spool->unsaved, &spool->unsaved_capacity, spool->unsaved_count + 1,
                sizeof entry)) {
        spool->unsaved[spool->unsaved_count++] = entry;
        return true;
    }
    hr_buf_free(&entry);
    return *saved || hr_no_memory(err);
}

void hr_spool_save(hr_spool *spool) {
    while (spool->unsaved_count && write_entry(spool, &spool->unsaved[spool->unsaved_count - 1]))
        hr_buf_free(&spool->unsaved[--spool->unsaved_count]);
}

static bool ends_with(const char *name, const char *ending) {
    size_t length = strlen(name), tail = strlen(ending);
    return length > tail && strcmp(name + length - tail, ending) == 0;
}

size_t hr_spool_count(const hr_spool *spool) {
    DIR *listing = opendir(spool->folder.text);
    size_t count = 0;
    if (!listing)
        return 0;
    for (const struct dirent *file; (file = readdir(listing));)
        count += ends_with(file->d_name, ".group");
    closedir(listing);
    return count;
}

// Another actor may deliver and remove the file at any moment.
static bool drain_file(const hr_spool *spool, const char *path, hr_spool_taker *take, void *context,
                       hr_error *err) {
    hr_buf entry = {0};
    bool read = hr_file_read(path, &entry, err);
    bool newer = read && !hr_format_check(path, format_of(&entry), FORMAT, err);
    bool sound = read && !newer && check_entry(spool, &entry, err);
    bool hopeless = !sound && !newer && !entry.failed;
    bool taken = sound && offer(&entry, take, context, &hopeless, err);
    hr_buf_free(&entry);
    hr_path aside = hr_path_format("%s.aside", path);
    if (taken)
        unlink(path);
    else if (hopeless && rename(path, aside.text) == 0)
        hr_log("a spooled group is set aside as %s, and will be played again: %s", aside.text,
               err->message);
    return taken || hopeless;
}

static void remove_if_abandoned(const char *path) {
    struct stat info;
    if (stat(path, &info) == 0 && hr_wall_time() > (double)info.st_mtime + abandoned_after_s)
        unlink(path);
}

static bool drain_memory(hr_spool *spool, hr_spool_taker *take, void *context, hr_error *err) {
    while (spool->unsaved_count) {
        bool hopeless = false;
        if (!offer(&spool->unsaved[spool->unsaved_count - 1], take, context, &hopeless, err) &&
            !hopeless)
            return false;
        if (hopeless)
            hr_log("a finished group is dropped: %s", err->message);
        hr_buf_free(&spool->unsaved[--spool->unsaved_count]);
    }
    return true;
}

bool hr_spool_drain(hr_spool *spool, hr_spool_taker *take, void *context, hr_error *err) {
    if (!drain_memory(spool, take, context, err))
        return false;
    struct dirent **files = NULL;
    int count = scandir(spool->folder.text, &files, NULL, alphasort);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        hr_path path = hr_path_join(spool->folder.text, files[i]->d_name);
        if (ends_with(path.text, ".group"))
            ok = ok && drain_file(spool, path.text, take, context, err);
        else if (ends_with(path.text, ".partial"))
            remove_if_abandoned(path.text);
        free(files[i]);
    }
    free(files);
    return ok;
}
