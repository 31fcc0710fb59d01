#include "run/formats.h"

#include "base/file.h"
#include "base/json.h"
#include "run/scores.h"
#include "store/weights_file.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

// A file with a magic has its format in the next eight bytes. The others are JSON.
typedef struct {
    const char *pattern, *magic;
    int format;
} file_kind;

static const file_kind kinds[] = {
    {"checkpoints/step-*[0-9]/checkpoint.json", NULL, HR_CHECKPOINT_FORMAT},
    {"mix.json", NULL, HR_MIX_FORMAT},
    {"data-checksum*.json", NULL, HR_DATA_NOTE_FORMAT},
    {"gate.bin", HR_GATE_MAGIC, HR_GATE_FORMAT},
    {"weights-*.bin", HR_WEIGHTS_FILE_MAGIC, HR_WEIGHTS_FILE_FORMAT},
};

static long long format_of_json(const char *path) {
    json_t *json = NULL;
    hr_error ignored;
    hr_json_load(path, &json, &ignored);
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    json_decref(json);
    return format;
}

static long long format_after(const char *path, const char *magic) {
    struct {
        char magic[8];
        int64_t format;
    } head;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    bool whole = fread(&head, sizeof head, 1, file) == 1;
    fclose(file);
    return whole && memcmp(head.magic, magic, sizeof head.magic) == 0 ? head.format : 0;
}

static bool check_kind(const char *run, const file_kind *kind, hr_error *err) {
    hr_buf pattern = {0};
    for (const char *at = run; *at; at++)
        hr_buf_printf(&pattern, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    hr_buf_printf(&pattern, "/%s", kind->pattern);
    glob_t found = {0};
    bool ok = hr_buf_check(&pattern, err) &&
              (glob(pattern.data, 0, NULL, &found) != GLOB_NOSPACE || hr_no_memory(err));
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        long long format = kind->magic ? format_after(path, kind->magic) : format_of_json(path);
        ok = hr_format_check(path, format, kind->format, err);
    }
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
