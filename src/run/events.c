#include "run/events.h"

#include "base/clock.h"
#include "base/log.h"
#include "events.pb-c.h"
#include "store/named.h"

#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SESSION_START = 1 };

static const char name_start[] = "events.out.tfevents.";

static uint32_t crc_table[256];
static pthread_once_t crc_table_made = PTHREAD_ONCE_INIT;

// Castagnoli's polynomial, which zlib lacks.
static void make_crc_table(void) {
    for (uint32_t byte = 0; byte < HR_COUNT(crc_table); byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
        crc_table[byte] = crc;
    }
}

// Of the last `size` bytes, masked as TFRecord files have it.
static void append_checksum(hr_buf *out, size_t size) {
    pthread_once(&crc_table_made, make_crc_table);
    uint32_t crc = UINT32_MAX;
    for (size_t i = out->size - size; !out->failed && i < out->size; i++)
        crc = crc >> 8 ^ crc_table[(crc ^ (uint8_t)out->data[i]) & 0xff];
    crc = ~crc;
    uint32_t masked = (crc >> 15 | crc << 17) + 0xa282ead8;
    hr_buf_append(out, &masked, sizeof masked);
}

static void append_record(hr_buf *out, const Hr__Pb__Event *event) {
    uint64_t size = hr__pb__event__get_packed_size(event);
    hr_buf_append(out, &size, sizeof size);
    append_checksum(out, sizeof size);
    char *bytes = hr_buf_extend(out, size);
    if (bytes)
        hr__pb__event__pack(event, (uint8_t *)bytes);
    append_checksum(out, size);
}

static Hr__Pb__Event event_at(int64_t step) {
    Hr__Pb__Event event = HR__PB__EVENT__INIT;
    event.wall_time = hr_wall_time();
    event.step = step;
    return event;
}

static void give_up(hr_events *events, const hr_error *err) {
    if (!atomic_exchange(&events->ended, true))
        hr_log("TensorBoard gets no more figures until the next start: %s", err->message);
}

static int is_event_file(const struct dirent *entry) {
    return strncmp(entry->d_name, name_start, strlen(name_start)) == 0;
}

// The last file is written anew, so that what a replaced learner still appends goes nowhere.
static bool seal_last_file(const char *folder, hr_error *err) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_event_file, alphasort);
    hr_path path = hr_path_join(folder, count > 0 ? entries[count - 1]->d_name : "");
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    hr_mapping file = {0};
    bool ok = count <= 0 || (hr_file_map(path.text, &file, err) &&
                             hr_file_write(path.text, file.data, file.size, err));
    hr_file_unmap(&file);
    return ok;
}

// Readers take the files in the order of their names.
void hr_events_open(hr_events *events, const char *run, int64_t epoch, int64_t step) {
    Hr__Pb__Event version = event_at(0), start = event_at(step + 1);
    Hr__Pb__Session session = HR__PB__SESSION__INIT;
    version.file_version = "brain.Event:2";
    session.status = SESSION_START;
    start.session = &session;
    hr_buf head = {0};
    append_record(&head, &version);
    append_record(&head, &start);
    hr_path folder = hr_path_join(run, "tensorboard");
    events->path = hr_path_format("%s/%s%010" PRId64 ".%06" PRId64, folder.text, name_start,
                                  (int64_t)version.wall_time, epoch);
    hr_error err;
    events->opened =
        hr_buf_check(&head, &err) && hr_folder_make(folder.text, &err) &&
        seal_last_file(folder.text, &err) &&
        hr_file_write_and_hold(events->path.text, head.data, head.size, &events->fd, &err);
    if (!events->opened)
        give_up(events, &err);
    hr_buf_free(&head);
}

typedef struct {
    Hr__Pb__Scalar message;
    char tag[HR_MAX_NAME_BYTES + 16];
} scalar;

static bool append_figures(hr_buf *out, const char *section, int64_t step, json_t *figures,
                           hr_error *err) {
    scalar *scalars = calloc(json_object_size(figures) + 1, sizeof *scalars);
    Hr__Pb__Scalars summary = HR__PB__SCALARS__INIT;
    summary.scalars = calloc(json_object_size(figures) + 1, sizeof(Hr__Pb__Scalar *));
    bool ok = (scalars && summary.scalars) || hr_no_memory(err);
    const char *name;
    json_t *value;
    json_object_foreach(figures, name, value) {
        if (!ok || !json_is_number(value) || strcmp(name, "step") == 0 ||
            strlen(name) > HR_MAX_NAME_BYTES)
            continue;
        scalar *next = &scalars[summary.n_scalars];
        hr__pb__scalar__init(&next->message);
        snprintf(next->tag, sizeof next->tag, "%s/%s", section, name);
        next->message.tag = next->tag;
        next->message.value = (float)json_number_value(value);
        summary.scalars[summary.n_scalars++] = &next->message;
    }
    Hr__Pb__Event event = event_at(step);
    event.summary = &summary;
    append_record(out, &event);
    free(summary.scalars);
    free(scalars);
    return ok && hr_buf_check(out, err);
}

// One write to a file in append mode, so that threads need no lock.
void hr_events_add(hr_events *events, const char *section, int64_t step, const json_t *figures) {
    if (!events->opened || atomic_load(&events->ended))
        return;
    hr_buf record = {0};
    hr_error err;
    if (!append_figures(&record, section, step, (json_t *)figures, &err) ||
        !(hr_write_all(events->fd, record.data, record.size) ||
          hr_fail_errno(&err, "cannot write %s", events->path.text)))
        give_up(events, &err);
    hr_buf_free(&record);
}

void hr_events_close(hr_events *events) {
    if (events->opened)
        close(events->fd);
}
