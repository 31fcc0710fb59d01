#include "run/journal.h"

#include "base/log.h"

#include <string.h>
#include <unistd.h>

// The bytes of the whole lines up to `step`.
static size_t length_through(const hr_mapping *file, int64_t step, double *kept_s) {
    const char *text = (const char *)file->data, *end;
    size_t kept = 0;
    while (kept < file->size && (end = memchr(text + kept, '\n', file->size - kept))) {
        json_t *line = NULL;
        hr_error ignored;
        bool later = hr_json_parse(text + kept, (size_t)(end - text) - kept, &line, &ignored) &&
                     json_integer_value(json_object_get(line, "step")) > step;
        if (line && !later)
            *kept_s = json_number_value(json_object_get(line, "elapsed_s"));
        json_decref(line);
        if (later)
            break;
        kept = (size_t)(end - text) + 1;
    }
    return kept;
}

// The file is replaced, so that what an earlier learner still appends goes nowhere.
bool hr_journal_open(hr_journal *journal, const char *path, int64_t step, hr_error *err) {
    *journal = (hr_journal){.path = hr_path_format("%s", path), .fd = -1};
    hr_mapping file = {0};
    if (hr_file_exists(journal->path.text) && !hr_file_map(journal->path.text, &file, err))
        return false;
    journal->size = length_through(&file, step, &journal->kept_s);
    bool ok =
        hr_file_write_and_hold(journal->path.text, file.data, journal->size, &journal->fd, err);
    hr_file_unmap(&file);
    return ok;
}

bool hr_journal_append(hr_journal *journal, const json_t *line, hr_error *err) {
    hr_buf_truncate(&journal->line, 0);
    hr_json_append(&journal->line, line);
    hr_buf_putc(&journal->line, '\n');
    if (!hr_buf_check(&journal->line, err))
        return false;
    if (hr_write_all(journal->fd, journal->line.data, journal->line.size)) {
        journal->size += journal->line.size;
        return true;
    }
    hr_error_set_errno(err, HR_FAILURE, "cannot write %s", journal->path.text);
    if (ftruncate(journal->fd, (off_t)journal->size) != 0)
        hr_log("%s may end in half a line, which the next start removes", journal->path.text);
    return false;
}

bool hr_journal_sync(hr_journal *journal, hr_error *err) {
    return fsync(journal->fd) == 0 || hr_fail_errno(err, "cannot write %s", journal->path.text);
}

void hr_journal_close(hr_journal *journal) {
    if (journal->path.text[0] && journal->fd >= 0)
        close(journal->fd);
    hr_buf_free(&journal->line);
}
