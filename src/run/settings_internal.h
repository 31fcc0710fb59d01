// What the settings*.c files share.
#ifndef HR_RUN_SETTINGS_INTERNAL_H
#define HR_RUN_SETTINGS_INTERNAL_H

#include "base/file.h"
#include "run/settings.h"

struct hr_settings {
    hr_path path, folder;
    json_t *value, *spelling; // the file with its overrides, as in hr_yaml
    json_t *origins;          // by dotted key: a line of the file, or the text of an override
    json_t *removals;         // {key: override} for each "key=null" that found nothing to remove
    json_t *resolved;         // by dotted key, in the order of the tables; null if it has no value
    json_t *kept;             // every value that a target points into
    const char ***lists;
    size_t list_count, list_capacity;
};

// The value at a dotted key of a tree of objects, or NULL.
json_t *hr_settings_find(const json_t *tree, const char *key);
void hr_settings_remove(hr_settings *settings, const char *key);
bool hr_settings_overridden(const hr_settings *settings, const char *key);
// Puts the file and line, or the override, that gave the key before the message.
void hr_settings_blame(const hr_settings *settings, const char *key, hr_error *err);

// Refuses unknown keys. Drops null values, and makes a section with nothing under it an object.
bool hr_settings_check_keys(hr_settings *settings, const hr_settings_table *tables, size_t count,
                            hr_error *err);

// A value for a message: short, and quoted if it is a scalar.
typedef struct {
    char text[160];
} hr_shown_value;

hr_shown_value hr_settings_show(const json_t *spelling);

#endif
