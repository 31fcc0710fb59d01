// A config file and its overrides, checked against tables and written into the caller's structs.
// The settings own every string, list and map that they hand out. One thread opens and applies
// them; after that any thread may read.
#ifndef HR_RUN_SETTINGS_H
#define HR_RUN_SETTINGS_H

#include "base/json.h"

#include <string.h>

typedef struct {
    const char *const *items; // ends with NULL, as argv does
    size_t count;
} hr_text_list;

// Each with the type of its field. A key with no value and no default leaves its field zero.
typedef enum {
    HR_SETTING_INT,       // int64_t
    HR_SETTING_REAL,      // double
    HR_SETTING_SIZE,      // int64_t, bytes, as in 10GB or 1.5 GiB; 0 or off is INT64_MAX
    HR_SETTING_BOOL,      // bool
    HR_SETTING_TEXT,      // const char *
    HR_SETTING_PATH,      // const char *, absolute
    HR_SETTING_DATA,      // const char *: a path, or a hub dataset as it was written
    HR_SETTING_MODEL,     // const char *: a path if it exists or starts with . / or ~, else text
    HR_SETTING_CHOICE,    // int or an enum: the index in `choices`
    HR_SETTING_TEXT_LIST, // hr_text_list; a single text is a list of one
    HR_SETTING_MAP,       // const json_t *, an object
    HR_SETTING_VALUE,     // const json_t *, of any type
} hr_setting_type;

typedef struct {
    const char *key; // dotted, as in "learn.lr"
    hr_setting_type type;
    size_t offset;
    const char *fallback; // the default, as YAML; or NULL
    double min, max;      // included. A max of 0 is no limit, and a min of -INFINITY
    bool above_min;       // min itself is refused
    bool allow_auto;      // a number may be `auto`, which is stored as 0
    bool required;
    const char *const *choices; // ends with NULL
} hr_setting;

typedef struct {
    const hr_setting *rows;
    size_t count;
} hr_setting_rows;

typedef struct {
    const hr_setting *rows;
    size_t count;
    void *target; // the struct to fill in; NULL only checks and resolves
} hr_settings_table;

static inline bool hr_names_hub_dataset(const char *data) {
    return strncmp(data, "hf:", 3) == 0;
}

typedef struct hr_settings hr_settings;

// Each override is "a.b=value", with the value in YAML. "a.b=null" removes a key or a section.
bool hr_settings_open(hr_settings **out, const char *path, const char *const *overrides,
                      size_t override_count, hr_error *err);
void hr_settings_close(hr_settings *settings);

// Resolves one row ahead of the rest, such as the `task` that decides the other tables.
bool hr_settings_peek(hr_settings *settings, const hr_setting *row, void *target, hr_error *err);
// Before apply: the names of the sections under `key`, which the user chooses. None if it is
// absent.
bool hr_settings_list_sections(hr_settings *settings, const char *key, const char **names,
                               size_t most, size_t *count, hr_error *err);
// Refuses keys that no table has, then fills in every row. Call it once.
bool hr_settings_apply(hr_settings *settings, const hr_settings_table *tables, size_t count,
                       hr_error *err);

enum { HR_MAX_SECTION_NAME = 40 };

// Rows for such sections, which own their keys. Start from {0}.
typedef struct {
    hr_setting *rows;
    size_t count, capacity;
} hr_made_rows;

// Adds the row with its key under `section`.
bool hr_made_rows_add(hr_made_rows *made, const char *section, hr_setting row, hr_error *err);
void hr_made_rows_free(hr_made_rows *made);
// Copies a field of the row's type.
void hr_setting_copy(const hr_setting *row, void *to, const void *from);

// Whether the file or an override has the key. After apply, an empty section counts and a null
// value does not.
bool hr_settings_given(const hr_settings *settings, const char *key);

// Leaves a default that is not in use out of the applied values, unless the key was given.
void hr_settings_drop_default(hr_settings *settings, const char *key);

// The applied values by dotted key, null where there is none. The settings own the object. URLs
// have no passwords here, and so none in what is saved or compared; only the targets get those.
json_t *hr_settings_resolved(const hr_settings *settings);

// Writes the applied settings, with defaults and absolute paths. A section that was absent is
// written as comments, so it stays absent; other defaults count as given when loaded again.
bool hr_settings_save(const hr_settings *settings, const char *path, hr_error *err);

// Compares two applied settings. The caller owns *changes, an object such as
// {"learn.lr": {"old": "0.001", "new": "0.002"}}; a missing value is "unset". A section is listed
// itself if it came or went and none of its keys changed.
bool hr_settings_compare(const hr_settings *before, const hr_settings *after, json_t **changes,
                         hr_error *err);

#endif
