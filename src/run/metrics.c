#include "run/metrics.h"

#include <fcntl.h>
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

bool hr_metrics_open(hr_metrics *metrics, const char *run, int64_t step, hr_error *err) {
    *metrics = (hr_metrics){.path = hr_path_join(run, "metrics.jsonl")};
    metrics->fd = open(metrics->path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (metrics->fd < 0)
        return hr_fail_errno(err, "cannot write %s", metrics->path.text);
    hr_mapping file;
    if (!hr_file_map(metrics->path.text, &file, err))
        return false;
    size_t kept = length_through(&file, step);
    hr_file_unmap(&file);
    return ftruncate(metrics->fd, (off_t)kept) == 0 ||
           hr_fail_errno(err, "cannot write %s", metrics->path.text);
}

bool hr_metrics_append(hr_metrics *metrics, const json_t *line, hr_error *err) {
    hr_buf_truncate(&metrics->line, 0);
    hr_json_append(&metrics->line, line);
    hr_buf_putc(&metrics->line, '\n');
    return hr_buf_check(&metrics->line, err) &&
           (hr_write_all(metrics->fd, metrics->line.data, metrics->line.size) ||
            hr_fail_errno(err, "cannot write %s", metrics->path.text));
}

bool hr_metrics_sync(hr_metrics *metrics, hr_error *err) {
    return fsync(metrics->fd) == 0 || hr_fail_errno(err, "cannot write %s", metrics->path.text);
}

void hr_metrics_close(hr_metrics *metrics) {
    if (metrics->path.text[0] && metrics->fd >= 0)
        close(metrics->fd);
    hr_buf_free(&metrics->line);
}
