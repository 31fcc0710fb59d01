#include "store/sqlite.h"

#include "store/weights_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool insert_group(hr_sql *sql, const hr_group_header *header, const void *record,
                         size_t size, hr_error *err) {
    hr_sql_value group[] = {
        HR_SQL_INT(header->id),
        HR_SQL_INT(header->episodes),
        HR_SQL_INT(header->failed),
        HR_SQL_INT(header->verdict),
        HR_SQL_INT(header->oldest_version),
        HR_SQL_REAL(header->reward_sum),
        HR_SQL_INT(header->successes),
        HR_SQL_INT(header->judged),
        HR_SQL_INT(header->cut),
        HR_SQL_INT(header->sampled_tokens),
        HR_SQL_INT(hr_store_first_fate(header->verdict)),
        HR_SQL_REAL(header->lowest_reward),
        HR_SQL_REAL(header->highest_reward),
    };
    hr_sql_value content[] = {HR_SQL_INT(header->id),
                              HR_SQL_INT((int64_t)hr_store_checksum(header->id, record, size)),
                              HR_SQL_BLOB(record, size)};
    return hr_sql_run(sql, "INSERT INTO groups VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?)",
                      group, err) &&
           hr_sql_run(sql, "INSERT INTO records VALUES (?, ?, ?)", content, err);
}

static bool add_to_totals(hr_sql *sql, const hr_group_header *header, hr_error *err) {
    bool usable = header->verdict == HR_VERDICT_USABLE;
    int64_t scored = header->episodes - header->failed;
    hr_sql_value sums[] = {
        HR_SQL_INT(usable),
        HR_SQL_INT(scored),
        HR_SQL_INT(header->successes),
        HR_SQL_INT(header->judged),
        HR_SQL_INT(header->cut),
        HR_SQL_INT(header->sampled_tokens),
        HR_SQL_REAL(header->reward_sum),
    };
    // SQLite binds NaN as NULL, which makes min() and max() NULL in turn.
    hr_sql_value run[] = {HR_SQL_INT(header->episodes),
                          HR_SQL_REAL(scored ? header->reward_sum / (double)scored : NAN)};
    return hr_sql_run(sql,
                      "UPDATE sums SET groups = groups + 1, usable = usable + ?,"
                      " scored = scored + ?, successes = successes + ?, judged = judged + ?,"
                      " cut = cut + ?, sampled_tokens = sampled_tokens + ?,"
                      " reward_sum = reward_sum + ?",
                      sums, err) &&
           (!usable || hr_sql_run(sql, HR_SQLITE_END_STREAK, NULL, err)) &&
           hr_sql_run(sql,
                      "UPDATE run SET produced = produced + ?1,"
                      " lowest_mean = coalesce(min(lowest_mean, ?2), lowest_mean, ?2),"
                      " highest_mean = coalesce(max(highest_mean, ?2), highest_mean, ?2)",
                      run, err);
}

static bool add_named(hr_sql *sql, const hr_named_sum *item, hr_error *err) {
    hr_sql_value values[] = {HR_SQL_TEXT(item->name), HR_SQL_REAL(item->sum),
                             HR_SQL_INT(item->count), HR_SQL_INT(HR_MAX_NAMES)};
    return hr_sql_run(sql,
                      "UPDATE named_sums SET sum = sum + ?2, count = count + ?3 WHERE name = ?1",
                      values, err) &&
           (sqlite3_changes(sql->db) > 0 ||
            hr_sql_run(sql,
                       "INSERT INTO named_sums SELECT ?1, ?2, ?3"
                       " WHERE (SELECT count(*) FROM named_sums) < ?4",
                       values, err));
}

typedef struct {
    hr_group_header header;
    hr_named_sum *named;
    size_t named_count;
    const void *record;
    size_t size;
} delivery;

// Changes nothing for a group that was delivered before.
static bool add_group(hr_sql *sql, const delivery *group, hr_error *err) {
    const hr_group_header *header = &group->header;
    if (!hr_sql_run(sql, "DELETE FROM claims WHERE id = ?", &HR_SQL_INT(header->id), err))
        return false;
    if (sqlite3_changes(sql->db) == 0)
        return true;
    bool ok = insert_group(sql, header, group->record, group->size, err) &&
              add_to_totals(sql, header, err);
    for (size_t i = 0; ok && i < group->named_count; i++)
        ok = add_named(sql, &group->named[i], err);
    return ok;
}

static bool begin_with(hr_sql *sql, const delivery *own, int64_t *next_id, hr_error *err) {
    sqlite3_stmt *row;
    if (!hr_sql_begin(sql, HR_SQL_WRITE, err) ||
        !hr_sql_one(sql, "SELECT max(id) FROM claims", NULL, &row, err))
        return false;
    *next_id = sqlite3_column_int64(row, 0);
    if (own->header.id < 0 || own->header.id >= *next_id)
        return hr_fail(err, "cannot store group %" PRId64 ": %s never granted that id",
                       own->header.id, sql->path.text);
    return add_group(sql, own, err);
}

// An errand is the struct, its named sums and its record. False for one of another layout.
static bool unpack(const hr_buf *errand, delivery *group) {
    if (errand->size < sizeof *group)
        return false;
    memcpy(group, errand->data, sizeof *group);
    size_t rest = errand->size - sizeof *group;
    if (group->named_count > rest / sizeof *group->named ||
        group->size != rest - group->named_count * sizeof *group->named)
        return false;
    group->named = (hr_named_sum *)(errand->data + sizeof *group);
    group->record = group->named + group->named_count;
    return (unsigned)group->header.verdict <= HR_VERDICT_FAILED;
}

// Stores the groups of all who wait with one commit and one sync. A group that is left out, or a
// failure, makes its owner lead in turn and meet its own error.
static bool lead(hr_sql *sql, const delivery *own, hr_error *err) {
    uint64_t done[HR_SQL_MOST_ERRANDS];
    size_t count = 0;
    hr_buf errand = {0};
    int64_t next_id = 0;
    bool ok = begin_with(sql, own, &next_id, err);
    for (int place = 0; ok && place < HR_SQL_MOST_ERRANDS; place++) {
        delivery group;
        done[count] = hr_sql_turns_errand(sql->turns, place, &errand);
        if (done[count] && unpack(&errand, &group) && group.header.id >= 0 &&
            group.header.id < next_id) {
            ok = add_group(sql, &group, err);
            count++;
        }
    }
    // The sync comes after the lock, which the learner may want.
    ok = hr_sql_end_quickly(sql, ok, err) && hr_sql_sync(sql, err);
    hr_sql_turns_resign(sql->turns, done, ok ? count : 0);
    hr_buf_free(&errand);
    hr_sql_tend_log(sql);
    return ok;
}

bool hr_sqlite_deliver(hr_store *store, const hr_group_header *header, const void *record,
                       size_t size, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    const hr_named_sums *named = header->named ? header->named : &(hr_named_sums){0};
    delivery own = {*header, named->items, named->count, record, size};
    hr_sql_part parts[] = {
        {&own, sizeof own}, {own.named, own.named_count * sizeof *own.named}, {record, size}};
    // A row of data, or one group of a window, costs less to make again than to sync.
    bool synced = header->oldest_version != HR_NO_VERSION;
    sql->cut_off = false;
    if (synced && sql->turns && sizeof own + parts[1].size + size <= HR_SQL_MOST_ERRAND_BYTES)
        return !hr_sql_turns_lead(sql->turns, parts, HR_COUNT(parts)) || lead(sql, &own, err);
    int64_t next_id;
    bool ok = begin_with(sql, &own, &next_id, err);
    return hr_sql_end(sql, ok, err) && (!synced || hr_sql_sync(sql, err));
}

// Both are {0} while no weights are published.
static bool read_published(hr_sql *sql, hr_weights_version *version, hr_weights_version *file,
                           hr_error *err) {
    *version = *file = (hr_weights_version){0};
    sqlite3_stmt *row = NULL;
    bool ok =
        hr_sql_begin(sql, HR_SQL_READ, err) &&
        hr_sql_one(sql, "SELECT epoch, published_step, weights_step FROM run", NULL, &row, err);
    if (ok && sqlite3_column_type(row, 2) != SQLITE_NULL) {
        *version = (hr_weights_version){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
        *file = (hr_weights_version){version->epoch, sqlite3_column_int64(row, 2)};
    }
    return hr_sql_end(sql, ok, err);
}

bool hr_sqlite_fetch_weights(hr_store *store, hr_weights_version *version, hr_buf *weights,
                             bool *fetched, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    // The learner may replace the file between the look-up and the read. Then look again.
    for (hr_weights_version tried = {0};;) {
        hr_weights_version published, file;
        if (!read_published(&self->sql, &published, &file, err))
            return false;
        if (!hr_weights_are_newer(published, *version))
            return true;
        bool missing;
        if (hr_weights_file_read(self->folder.text, file, weights, &missing, err)) {
            *version = published;
            *fetched = true;
            return true;
        }
        if (!missing || !hr_weights_are_newer(file, tried))
            return false;
        tried = file;
    }
}
