#include "run/metrics.h"

#include "base/log.h"

#include <string.h>
#include <unistd.h>

// The bytes of the whole lines up to `step`.
static size_t length_through(const hr_mapping *file, int64_t step) {
    const char *text = (const char *)file->data, *end;
    size_t kept = 0;
    while (kept < file->size && (end = memchr(text + kept, '\n', file->size - kept))) {
        json_t *line = NULL;
        hr_error ignored;
        bool later = hr_json_parse(text + kept, (size_t)(end - text) - kept, &line, &ignored) &&
                     json_integer_value(json_object_get(line, "step")) > step;
        json_decref(line);
        if (later)
            break;
        kept = (size_t)(end - text) + 1;
    }
    return kept;
}

// The file is replaced, so that what an earlier learner still appends goes nowhere.
bool hr_metrics_open(hr_metrics *metrics, const char *run, int64_t step, hr_error *err) {
    *metrics = (hr_metrics){.path = hr_path_join(run, "metrics.jsonl"), .fd = -1};
    hr_mapping file = {0};
    if (hr_file_exists(metrics->path.text) && !hr_file_map(metrics->path.text, &file, err))
        return false;
    metrics->size = length_through(&file, step);
    bool ok =
        hr_file_write_and_hold(metrics->path.text, file.data, metrics->size, &metrics->fd, err);
    hr_file_unmap(&file);
    return ok;
}

bool hr_metrics_append(hr_metrics *metrics, const json_t *line, hr_error *err) {
    hr_buf_truncate(&metrics->line, 0);
    hr_json_append(&metrics->line, line);
    hr_buf_putc(&metrics->line, '\n');
    if (!hr_buf_check(&metrics->line, err))
        return false;
    if (hr_write_all(metrics->fd, metrics->line.data, metrics->line.size)) {
        metrics->size += metrics->line.size;
        return true;
    }
    hr_error_set_errno(err, HR_FAILURE, "cannot write %s", metrics->path.text);
    if (ftruncate(metrics->fd, (off_t)metrics->size) != 0)
        hr_log("%s may end in half a line, which the next start removes", metrics->path.text);
    return false;
}

bool hr_metrics_sync(hr_metrics *metrics, hr_error *err) {
    return fsync(metrics->fd) == 0 || hr_fail_errno(err, "cannot write %s", metrics->path.text);
}

void hr_metrics_close(hr_metrics *metrics) {
    if (metrics->path.text[0] && metrics->fd >= 0)
        close(metrics->fd);
    hr_buf_free(&metrics->line);
}
