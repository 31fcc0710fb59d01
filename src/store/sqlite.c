#include "store/sqlite.h"

#include "base/format.h"

#include <errno.h>
#include <stdlib.h>

// The schema repeats these two. The second is "Hdrc".
enum { FORMAT = 1, APPLICATION_ID = 0x48647263 };

_Static_assert(HR_FATE_WAITING == 0 && HR_STAGE_COUNT == 6 && HR_RUN_STOPPED == 2,
               "the statements spell these values out");

static const char schema[] =
    "PRAGMA user_version = 1;"
    "PRAGMA application_id = 0x48647263;"

    // One row. The published weights are in the file of `epoch` and `weights_step`, unless NULL,
    // and actors know them as those of `published_step`. The learner of `shut_epoch` lost the
    // lease.
    "CREATE TABLE run (epoch INTEGER, step INTEGER, weights_step INTEGER, state INTEGER,"
    " reason TEXT, shut_epoch INTEGER, produced INTEGER, lowest_mean REAL, highest_mean REAL,"
    " busy_s REAL, wall_s REAL, published_step INTEGER, trimmed INTEGER, trimmed_step INTEGER);"
    "INSERT INTO run VALUES (0, 0, NULL, 2, '', 0, 0, NULL, NULL, 0, 0, 0, 0, 0);"

    // Every id that was granted and is not delivered yet, whether its claim lives or lapsed. The
    // last row is the next new id, so that a claim writes only one page.
    "CREATE TABLE claims (id INTEGER PRIMARY KEY, expires REAL);"
    "INSERT INTO claims VALUES (0, 0);"
    "CREATE TABLE line (place INTEGER PRIMARY KEY, worker INTEGER, expires REAL);"

    "CREATE TABLE workers (arrival INTEGER PRIMARY KEY, id INTEGER UNIQUE, name TEXT, role INTEGER,"
    " ranks INTEGER, epoch INTEGER, step INTEGER, done INTEGER, rate REAL, has_left INTEGER,"
    " seen REAL, busy REAL, generating REAL, waiting REAL, held REAL, no_room REAL);"
    "CREATE TABLE lease (worker INTEGER, expires REAL);"
    "INSERT INTO lease VALUES (0, 0);"
    "CREATE TABLE manifest (text TEXT);"
    "INSERT INTO manifest VALUES ('');"

    // `fate_step` is the step that took or retired the group, and 0 where no rollback applies.
    "CREATE TABLE groups (id INTEGER PRIMARY KEY, episodes INTEGER, failed INTEGER,"
    " verdict INTEGER, oldest_version INTEGER, reward_sum REAL, successes INTEGER, judged INTEGER,"
    " cut INTEGER, sampled_tokens INTEGER, stage INTEGER, fate_step INTEGER,"
    " lowest_reward REAL, highest_reward REAL);"
    "CREATE INDEX ready_groups ON groups (oldest_version, id) WHERE stage = 0;"
    "CREATE INDEX groups_by_step ON groups (fate_step) WHERE fate_step > 0;"

    // Apart from `groups`, so that a change of fate does not write the record again.
    "CREATE TABLE records (id INTEGER PRIMARY KEY, checksum INTEGER, record BLOB);"

    // Running totals, which trimming leaves alone. In `sums`, row 1 is the streak.
    "CREATE TABLE sums (streak INTEGER PRIMARY KEY, groups INTEGER DEFAULT 0,"
    " usable INTEGER DEFAULT 0, scored INTEGER DEFAULT 0, successes INTEGER DEFAULT 0,"
    " judged INTEGER DEFAULT 0, cut INTEGER DEFAULT 0, sampled_tokens INTEGER DEFAULT 0,"
    " reward_sum REAL DEFAULT 0);"
    "INSERT INTO sums (streak) VALUES (0), (1);"
    "CREATE TABLE named_sums (name TEXT PRIMARY KEY, sum REAL, count INTEGER) WITHOUT ROWID;"
    "CREATE TABLE tallies (stage INTEGER PRIMARY KEY, groups INTEGER DEFAULT 0,"
    " scored INTEGER DEFAULT 0, failed INTEGER DEFAULT 0, samples INTEGER DEFAULT 0);"
    "INSERT INTO tallies (stage) VALUES (0), (1), (2), (3), (4), (5);"
    "CREATE TRIGGER tally_arrival AFTER INSERT ON groups BEGIN"
    " UPDATE tallies SET groups = groups + 1, scored = scored + new.episodes - new.failed,"
    "  failed = failed + new.failed, samples = samples + new.sampled_tokens"
    "  WHERE stage = new.stage;"
    "END;"
    "CREATE TRIGGER tally_move AFTER UPDATE OF stage ON groups BEGIN"
    " UPDATE tallies SET groups = groups - 1, scored = scored - old.episodes + old.failed,"
    "  failed = failed - old.failed, samples = samples - old.sampled_tokens"
    "  WHERE stage = old.stage;"
    " UPDATE tallies SET groups = groups + 1, scored = scored + new.episodes - new.failed,"
    "  failed = failed + new.failed, samples = samples + new.sampled_tokens"
    "  WHERE stage = new.stage;"
    "END;";

// Sets *blank for a database in which no store has been made yet.
static bool check_format(hr_sql *sql, bool *blank, hr_error *err) {
    sqlite3_stmt *row;
    if (!hr_sql_one(sql,
                    "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                    " FROM pragma_application_id, pragma_user_version",
                    NULL, &row, err))
        return false;
    int application = sqlite3_column_int(row, 0), format = sqlite3_column_int(row, 1);
    *blank = application == 0 && format == 0 && sqlite3_column_int(row, 2) == 0;
    if (*blank)
        return true;
    if (application != APPLICATION_ID)
        return hr_reject(err, "%s is another program's database; choose another run folder",
                         sql->path.text);
    return hr_format_check(sql->path.text, format, FORMAT, err) &&
           (format == FORMAT || hr_sql_fail_damaged(sql, "it names no format", err));
}

static bool create_tables(hr_sql *sql, hr_error *err) {
    // Another handle may have made them since this one looked.
    bool blank;
    bool ok = hr_sql_begin(sql, HR_SQL_WRITE_SYNCED, err) && check_format(sql, &blank, err) &&
              (!blank || hr_sql_script(sql, schema, err));
    return hr_sql_end(sql, ok, err);
}

static bool reject_absent(hr_sqlite_store *store, hr_error *err) {
    store->absent = true;
    return hr_reject(err, "%s holds no run: name the folder that `headrace train` wrote",
                     store->folder.text);
}

static bool connect_store(hr_sqlite_store *store, bool writable, hr_error *err) {
    hr_sql *sql = &store->sql;
    hr_path path = hr_path_join(store->folder.text, "store.db");
    if (writable && !hr_folder_make(store->folder.text, err))
        return false;
    if (!writable && !hr_file_exists(path.text))
        return errno == EACCES ? hr_reject_errno(err, "cannot read %s", path.text)
                               : reject_absent(store, err);
    if (!hr_sql_open(sql, path.text, writable, err))
        return false;
    bool blank = false;
    bool ok = hr_sql_begin(sql, HR_SQL_READ, err) && check_format(sql, &blank, err);
    // A rollback journal is only left by a writer that was killed while it made the store.
    bool unmade = sqlite3_extended_errcode(sql->db) == SQLITE_READONLY_ROLLBACK;
    if (!hr_sql_end(sql, ok, err))
        return unmade && reject_absent(store, err);
    if (!writable)
        return !blank || reject_absent(store, err);
    // Only a new file can be given the means to shrink.
    return (!blank || hr_sql_configure(sql, "PRAGMA auto_vacuum = INCREMENTAL", err)) &&
           hr_sql_use_wal(sql, err) && (!blank || create_tables(sql, err));
}

static void close_store(hr_store *store) {
    hr_sql_close(&hr_sqlite_of(store)->sql);
    free(store);
}

static bool sync_store(hr_store *store, hr_error *err) {
    return hr_sql_sync(&hr_sqlite_of(store)->sql, err);
}

static bool limit_log(hr_store *store, int64_t most_bytes, hr_error *err) {
    return hr_sql_limit_log(&hr_sqlite_of(store)->sql, most_bytes, err);
}

static bool is_cut_off(const hr_store *store) {
    return ((const hr_sqlite_store *)store)->sql.cut_off;
}

static const hr_store_backend backend = {
    .close = close_store,
    .claim = hr_sqlite_claim,
    .renew = hr_sqlite_renew,
    .release = hr_sqlite_release,
    .deliver = hr_sqlite_deliver,
    .fetch_weights = hr_sqlite_fetch_weights,
    .begin_epoch = hr_sqlite_begin_epoch,
    .publish = hr_sqlite_publish,
    .take = hr_sqlite_take,
    .take_samples = hr_sqlite_take_samples,
    .scan_step = hr_sqlite_scan_step,
    .fail_group = hr_sqlite_fail_group,
    .read_backlog = hr_sqlite_read_backlog,
    .commit = hr_sqlite_commit,
    .sync = sync_store,
    .trim = hr_sqlite_trim,
    .limit_log = limit_log,
    .set_state = hr_sqlite_set_state,
    .drop_weights = hr_sqlite_drop_weights,
    .summarize = hr_sqlite_summarize,
    .size = hr_sqlite_size,
    .scan = hr_sqlite_scan,
    .list = hr_sqlite_list,
    .report = hr_sqlite_report,
    .list_workers = hr_sqlite_list_workers,
    .lease = hr_sqlite_lease,
    .write_manifest = hr_sqlite_write_manifest,
    .read_manifest = hr_sqlite_read_manifest,
    .is_cut_off = is_cut_off,
};

bool hr_sqlite_open(hr_store **out, const char *folder, hr_store_access access,
                    const atomic_bool *stop, hr_error *err) {
    hr_sqlite_store *store = calloc(1, sizeof *store);
    if (!store)
        return hr_no_memory(err);
    store->base = (hr_store){.backend = &backend, .title = store->folder.text, .id = ""};
    store->folder = hr_path_format("%s", folder);
    if (!connect_store(store, access == HR_STORE_READ_WRITE, err)) {
        close_store(&store->base);
        return false;
    }
    store->sql.stop = stop;
    *out = &store->base;
    return true;
}

bool hr_store_exists(const char *folder) {
    hr_sqlite_store store = {.folder = hr_path_format("%s", folder)};
    hr_error ignored; // any other fault is for hr_store_open to report
    connect_store(&store, false, &ignored);
    hr_sql_close(&store.sql);
    return !store.absent;
}
