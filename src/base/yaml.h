// YAML, through libyaml, as jansson values. Keys are text, and may not repeat.
#ifndef HR_BASE_YAML_H
#define HR_BASE_YAML_H

#include "base/json.h"

// Owns its three members. An empty document is null.
typedef struct {
    json_t *value;
    json_t *spelling; // `value` again, with every scalar as the text that was written
    json_t *lines;    // the line of each key by its dotted path, as in {"learn.lr": 7}
} hr_yaml;

// Errors start with "NAME:LINE: ". After a failure the document is {0}.
bool hr_yaml_parse(hr_yaml *yaml, const char *text, size_t size, const char *name, hr_error *err);
bool hr_yaml_load(hr_yaml *yaml, const char *path, hr_error *err);
void hr_yaml_free(hr_yaml *yaml);

// What the text means without quotes: null, a boolean (also yes, no, on, off), a finite number
// (also 1e-4, 1_000, 0x1f), or else itself. NULL if memory ran out.
json_t *hr_yaml_scalar(const char *text);

// Appends a document that reads back equal.
bool hr_yaml_append(hr_buf *out, const json_t *value, hr_error *err);

#endif
