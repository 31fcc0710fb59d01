#include "base/rows/columns.h"

#include "base/random.h"
#include "base/rows/index.h"

// A column may be optional, so one row is not enough.
enum { SAMPLE_ROWS = 1000, NAMES_SHOWN = 30 };

static bool add_names(const hr_rows *rows, const hr_row_batch *batch, json_t *names,
                      hr_error *err) {
    bool ok = true;
    for (size_t i = 0, line; ok && i < batch->count; i++) {
        json_t *row;
        ok = hr_rows_parse(rows, batch, i, &row, &line, err);
        for (void *at = json_object_iter(row); ok && at; at = json_object_iter_next(row, at))
            ok = json_object_set(names, json_object_iter_key(at), json_null()) == 0 ||
                 hr_no_memory(err);
        json_decref(row);
    }
    return ok;
}

// From rows spread evenly over the first `span`.
static bool gather_names(const hr_rows *rows, size_t span, json_t *names, hr_error *err) {
    span = span < rows->count ? span : rows->count;
    size_t numbers[SAMPLE_ROWS], count = span < SAMPLE_ROWS ? span : SAMPLE_ROWS;
    // The shift keeps a file whose kinds of rows take turns from showing only one kind.
    for (size_t i = 0; i < count; i++)
        numbers[i] = i * span / count + hr_random_key(0, i) % (span / count);
    hr_row_batch batch = {0};
    bool ok = true;
    for (size_t done = 0; ok && done < count; done += batch.count)
        ok = hr_rows_fetch(rows, numbers + done, count - done, &batch, err) &&
             add_names(rows, &batch, names, err);
    hr_row_batch_free(&batch);
    return ok;
}

static bool refuse_missing(const hr_rows *rows, json_t *names, const char *ours, const char *theirs,
                           hr_error *err) {
    hr_buf list = {0};
    size_t shown = 0;
    for (void *at = json_object_iter(names); at && shown++ < NAMES_SHOWN;
         at = json_object_iter_next(names, at))
        hr_buf_printf(&list, "%s'%s'", list.size ? ", " : "", json_object_iter_key(at));
    hr_error_set(err, HR_BAD_INPUT, "columns.%s: %s has no column '%s'; it has %s%s%s", ours,
                 rows->path.text, theirs, list.size ? hr_buf_text(&list) : "none",
                 shown > NAMES_SHOWN ? " and more" : "",
                 json_object_get(names, ours) ? ". The file's name goes on the right, as in "
                                                "`columns: {prompt: question}`"
                                              : "");
    hr_buf_free(&list);
    return false;
}

bool hr_columns_choose(json_t **chosen, const json_t *wanted, const hr_rows *rows,
                       bool may_have_ours, hr_error *err) {
    *chosen = NULL;
    if (!json_object_size(wanted))
        return true;
    *chosen = json_object();
    json_t *names = json_object(), *value;
    const char *ours;
    bool ok = gather_names(rows, SAMPLE_ROWS, names, err);
    json_object_foreach((json_t *)wanted, ours, value) {
        const char *theirs = json_string_value(value);
        if (!ok || json_is_null(value))
            continue;
        if (!theirs)
            ok = hr_reject(err, "columns.%s must be the name of a column; put it in quotes", ours);
        else if (json_object_get(names, theirs))
            ok = json_object_set_new(*chosen, ours, json_string(theirs)) == 0 || hr_no_memory(err);
        else if (!may_have_ours || !json_object_get(names, ours))
            ok = refuse_missing(rows, names, ours, theirs, err);
    }
    json_decref(names);
    return ok;
}

bool hr_columns_rename(const json_t *chosen, json_t **row, hr_error *err) {
    if (!chosen)
        return true;
    json_t *renamed = json_object(), *theirs;
    const char *ours;
    bool ok = renamed != NULL;
    json_object_foreach((json_t *)chosen, ours, theirs) {
        json_t *value = json_object_get(*row, json_string_value(theirs));
        ok = ok && (!value || json_object_set(renamed, ours, value) == 0);
    }
    json_object_foreach((json_t *)chosen, ours, theirs) {
        json_object_del(*row, ours);
        json_object_del(*row, json_string_value(theirs));
    }
    ok = ok && json_object_update(renamed, *row) == 0;
    json_decref(*row);
    *row = ok ? renamed : NULL;
    if (!ok)
        json_decref(renamed);
    return ok || hr_no_memory(err);
}

bool hr_columns_survey(json_t **names, const json_t *chosen, const hr_rows *rows, hr_error *err) {
    *names = json_object();
    return gather_names(rows, rows->count, *names, err) && hr_columns_rename(chosen, names, err);
}
