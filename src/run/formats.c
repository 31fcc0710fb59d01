#include "run/formats.h"

#include "base/file.h"
#include "base/json.h"
#include "run/scores.h"
#include "run/timeline.h"
#include "store/weights_file.h"

#include <glob.h>
#include <string.h>

enum { MAGIC_BYTES = 8 };

// Takes over `json`.
static long long format_of(json_t *json) {
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    json_decref(json);
    return format;
}

static long long in_json(const char *text, size_t size) {
    json_t *json = NULL;
    hr_error ignored;
    hr_json_parse(text, size, &json, &ignored);
    return format_of(json);
}

// The latest release to have trained the run wrote it.
static long long in_last_line(const char *text, size_t size) {
    return format_of(hr_json_last_line(text, size));
}

static long long after_magic(const char *magic, const char *bytes, size_t size) {
    int64_t format = 0;
    if (size >= MAGIC_BYTES + sizeof format && memcmp(bytes, magic, MAGIC_BYTES) == 0)
        memcpy(&format, bytes + MAGIC_BYTES, sizeof format);
    return format;
}

static long long in_gate(const char *bytes, size_t size) {
    return after_magic(HR_GATE_MAGIC, bytes, size);
}

static long long in_weights(const char *bytes, size_t size) {
    return after_magic(HR_WEIGHTS_FILE_MAGIC, bytes, size);
}

typedef struct {
    const char *pattern;
    long long (*format_in)(const char *bytes, size_t size); // 0 if it cannot tell
    int format;
} file_kind;

static const file_kind kinds[] = {
    {"checkpoints/step-*[0-9]/checkpoint.json", in_json, HR_CHECKPOINT_FORMAT},
    {"mix.json", in_json, HR_MIX_FORMAT},
    {"data-checksum*.json", in_json, HR_DATA_NOTE_FORMAT},
    {"timeline.jsonl", in_last_line, HR_TIMELINE_FORMAT},
    {"gate.bin", in_gate, HR_GATE_FORMAT},
    {"weights-*.bin", in_weights, HR_WEIGHTS_FILE_FORMAT},
};

static bool check_file(const char *path, const file_kind *kind, hr_error *err) {
    hr_mapping file;
    hr_error ignored;
    if (!hr_file_map(path, &file, &ignored))
        return true;
    long long format = file.size ? kind->format_in((const char *)file.data, file.size) : 0;
    hr_file_unmap(&file);
    return hr_format_check(path, format, kind->format, err);
}

static bool check_kind(const char *run, const file_kind *kind, hr_error *err) {
    hr_buf pattern = {0};
    for (const char *at = run; *at; at++)
        hr_buf_printf(&pattern, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    hr_buf_printf(&pattern, "/%s", kind->pattern);
    glob_t found = {0};
    bool ok = hr_buf_check(&pattern, err) &&
              (glob(pattern.data, 0, NULL, &found) != GLOB_NOSPACE || hr_no_memory(err));
    for (size_t i = 0; ok && i < found.gl_pathc; i++)
        ok = check_file(found.gl_pathv[i], kind, err);
    globfree(&found);
    hr_buf_free(&pattern);
    return ok;
}

bool hr_run_check_formats(const char *run, hr_error *err) {
    json_t *scores;
    bool ok = hr_scores_load(run, &scores, err);
    json_decref(scores);
    for (size_t i = 0; ok && i < HR_COUNT(kinds); i++)
        ok = check_kind(run, &kinds[i], err);
    return ok;
}
