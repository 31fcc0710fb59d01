#include "store/sqlite.h"

#include <inttypes.h>

// What one call removes, and so how long it holds the write lock.
enum { MOST_GROUPS = 128, MOST_BYTES = 256 << 10 };
// To give a page back moves another, and new groups would soon take it again. So a store that is
// not small keeps a share of itself free for as long as there are groups to remove instead.
enum { SPARE_SHARE = 16, LEAST_SPARE_PAGES = 64, MOST_SPARE_PAGES = 1024 };

typedef struct {
    int64_t ids[MOST_GROUPS], episodes, last_step;
    int count;
} selection;

bool hr_sqlite_size(hr_store *store, int64_t *bytes, hr_error *err) {
    hr_sql *sql = &hr_sqlite_of(store)->sql;
    sqlite3_stmt *row = NULL;
    bool ok =
        hr_sql_begin(sql, HR_SQL_READ, err) &&
        hr_sql_one(sql, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
                   NULL, &row, err);
    *bytes = ok ? sqlite3_column_int64(row, 0) : 0;
    return hr_sql_end(sql, ok, err);
}

// The plus keeps SQLite to the order of ids, where the index of steps would make it sort.
static bool choose(hr_sql *sql, const hr_trim_request *request, selection *chosen, hr_error *err) {
    hr_sql_value values[] = {HR_SQL_INT(HR_FATE_WAITING), HR_SQL_INT(HR_STAGE_TAKEN),
                             HR_SQL_INT(request->resume_step), HR_SQL_INT(request->played_before),
                             HR_SQL_INT(HR_NO_VERSION)};
    sqlite3_stmt *row;
    bool ok = hr_sql_first(
        sql,
        "SELECT id, episodes, fate_step, length(record) FROM groups"
        " LEFT JOIN records USING (id) WHERE stage NOT IN (?, ?)"
        " AND +fate_step <= ?"
        " AND (+fate_step > 0 OR oldest_version < ? OR oldest_version = ?) ORDER BY id",
        values, &row, err);
    for (int64_t bytes = 0; ok && row; ok = hr_sql_next(sql, &row, err)) {
        int64_t step = sqlite3_column_int64(row, 2);
        chosen->ids[chosen->count++] = sqlite3_column_int64(row, 0);
        chosen->episodes += sqlite3_column_int64(row, 1);
        chosen->last_step = step > chosen->last_step ? step : chosen->last_step;
        bytes += sqlite3_column_int64(row, 3);
        if (chosen->count == MOST_GROUPS || bytes >= MOST_BYTES || bytes >= request->bytes)
            break;
    }
    return ok;
}

// A second delivery of these ids still changes nothing, as it finds no claim.
static bool remove_groups(hr_sql *sql, const selection *chosen, hr_error *err) {
    for (int i = 0; i < chosen->count; i++) {
        const hr_sql_value *id = &HR_SQL_INT(chosen->ids[i]);
        if (!hr_sql_run(sql, "DELETE FROM groups WHERE id = ?", id, err))
            return false;
        // A damaged table can list a group that is not there, and would do so for ever.
        if (sqlite3_changes(sql->db) != 1)
            return hr_sql_fail_damaged(sql, "its groups are out of order", err);
        if (!hr_sql_run(sql, "DELETE FROM records WHERE id = ?", id, err))
            return false;
    }
    hr_sql_value totals[] = {HR_SQL_INT(chosen->episodes), HR_SQL_INT(chosen->last_step)};
    return hr_sql_run(sql,
                      "UPDATE run SET trimmed = trimmed + ?, trimmed_step = max(trimmed_step, ?)",
                      totals, err);
}

static bool count_excess_pages(hr_sql *sql, bool keeps_spare, int64_t *excess, hr_error *err) {
    sqlite3_stmt *pages, *unused;
    if (!hr_sql_one(sql, "PRAGMA page_count", NULL, &pages, err) ||
        !hr_sql_one(sql, "PRAGMA freelist_count", NULL, &unused, err))
        return false;
    int64_t spare = sqlite3_column_int64(pages, 0) / SPARE_SHARE;
    spare = !keeps_spare || spare < LEAST_SPARE_PAGES ? 0
            : spare < MOST_SPARE_PAGES                ? spare
                                                      : MOST_SPARE_PAGES;
    *excess = sqlite3_column_int64(unused, 0) - spare;
    return true;
}

static bool shrink(hr_sql *sql, bool keeps_spare, hr_error *err) {
    int64_t excess;
    return count_excess_pages(sql, keeps_spare, &excess, err) &&
           (excess <= 0 ||
            hr_sql_script(
                sql, hr_path_format("PRAGMA incremental_vacuum(%" PRId64 ")", excess).text, err));
}

// Only a new epoch changes such a fate, so the search needs no lock.
bool hr_sqlite_trim(hr_store *store, const hr_trim_request *request, bool *trimmed, hr_error *err) {
    hr_sqlite_store *self = hr_sqlite_of(store);
    hr_sql *sql = &self->sql;
    selection chosen = {0};
    int64_t unused_pages = 0;
    bool ok = hr_sql_begin(sql, HR_SQL_READ, err) && choose(sql, request, &chosen, err) &&
              (chosen.count > 0 || count_excess_pages(sql, false, &unused_pages, err));
    if (!hr_sql_end(sql, ok, err))
        return false;
    if (chosen.count == 0 && unused_pages == 0)
        return true;
    hr_store_queue queue;
    ok = hr_sqlite_begin_as_learner(self, HR_SQL_WRITE, &queue, err) &&
         remove_groups(sql, &chosen, err) && shrink(sql, chosen.count > 0, err);
    ok = hr_sql_end(sql, ok, err);
    *trimmed = ok && chosen.count > 0;
    return ok;
}
