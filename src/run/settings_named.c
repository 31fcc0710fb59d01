// Sections that the user names, such as the entries of a list of environments.
#include "run/settings_internal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// Such a name needs no quotes in a key, an override, a file's name or a curve's.
static bool is_plain_name(const char *name) {
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == name || !strchr("_-", *c)))
            return false;
    return *name && strlen(name) <= HR_MAX_SECTION_NAME;
}

// `a.b.c=1` makes the section a.b if there is none, and a misspelt name should not.
static bool is_made_in_passing(const hr_settings *settings, const char *key) {
    const char *override = json_string_value(json_object_get(settings->origins, key));
    return override && strncmp(override, key, strlen(key)) == 0 && override[strlen(key)] == '.';
}

static bool check_member(const hr_settings *settings, const char *section, const char *name,
                         json_t *known, hr_error *err) {
    hr_path key = hr_path_format("%s.%s", section, name);
    if (!is_plain_name(name)) {
        hr_error_set(err, HR_BAD_INPUT,
                     "'%.100s' cannot be a name under %s; use up to %d letters, digits, _ and -, "
                     "and start with a letter or a digit",
                     name, section, HR_MAX_SECTION_NAME);
    } else if (json_object_size(known) && is_made_in_passing(settings, key.text)) {
        hr_buf names = {0};
        for (void *at = json_object_iter(known); at; at = json_object_iter_next(known, at))
            hr_buf_printf(&names, "%s'%s'", names.size ? " or " : "", json_object_iter_key(at));
        hr_error_set(err, HR_BAD_INPUT,
                     "%s has no '%s'; did you mean %s? To add one, give it whole, as in "
                     "%s='{key: value}'",
                     section, name, hr_buf_text(&names), key.text);
        hr_buf_free(&names);
    } else {
        return is_made_in_passing(settings, key.text) ||
               json_object_set(known, name, json_true()) == 0 || hr_no_memory(err);
    }
    hr_settings_blame(settings, key.text, err);
    return false;
}

bool hr_settings_list_sections(hr_settings *settings, const char *key, const char **names,
                               size_t most, size_t *count, hr_error *err) {
    json_t *members = hr_settings_find(settings->value, key), *known = json_object(), *value;
    const json_t *spellings = hr_settings_find(settings->spelling, key);
    const char *name;
    void *next;
    bool ok = true;
    *count = 0;
    json_object_foreach_safe(members, next, name, value) {
        // As elsewhere, `name:` asks for the defaults, and `name: null` for no such section.
        if (json_is_null(value) && json_string_length(json_object_get(spellings, name))) {
            json_object_del(members, name);
            continue;
        }
        ok = ok && check_member(settings, key, name, known, err);
        if (*count < most)
            names[*count] = name;
        ++*count;
    }
    json_decref(known);
    if (!ok || !members || json_is_null(members) || (*count > 0 && *count <= most))
        return ok;
    hr_error_set(err, HR_BAD_INPUT, "%s must have from 1 to %zu lines of `NAME: {key: value}`", key,
                 most);
    hr_settings_blame(settings, key, err);
    return false;
}

bool hr_made_rows_add(hr_made_rows *made, const char *section, hr_setting row, hr_error *err) {
    row.key = strdup(hr_path_format("%s.%s", section, row.key).text);
    if (!row.key || !hr_grow(&made->rows, &made->capacity, made->count + 1, sizeof row)) {
        free((char *)row.key);
        return hr_no_memory(err);
    }
    made->rows[made->count++] = row;
    return true;
}

void hr_made_rows_free(hr_made_rows *made) {
    for (size_t i = 0; i < made->count; i++)
        free((char *)made->rows[i].key);
    free(made->rows);
}

void hr_setting_copy(const hr_setting *row, void *to, const void *from) {
    static const size_t sizes[] = {
        [HR_SETTING_INT] = sizeof(int64_t),  [HR_SETTING_REAL] = sizeof(double),
        [HR_SETTING_SIZE] = sizeof(int64_t), [HR_SETTING_BOOL] = sizeof(bool),
        [HR_SETTING_CHOICE] = sizeof(int),   [HR_SETTING_TEXT_LIST] = sizeof(hr_text_list),
    };
    size_t size = (size_t)row->type < HR_COUNT(sizes) ? sizes[row->type] : 0;
    memcpy(to, from, size ? size : sizeof(void *));
}
