// Joins a config file and its overrides into one tree, and remembers where each key came from.
#include "run/settings_internal.h"

#include "base/password.h"
#include "base/utf8.h"
#include "base/yaml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

json_t *hr_settings_find(const json_t *tree, const char *key) {
    size_t length = strcspn(key, ".");
    json_t *member = json_object_getn(tree, key, length);
    return member && key[length] ? hr_settings_find(member, key + length + 1) : member;
}

static void remove_from(json_t *tree, const char *key) {
    size_t length = strcspn(key, ".");
    if (key[length])
        remove_from(json_object_getn(tree, key, length), key + length + 1);
    else
        json_object_del(tree, key);
}

void hr_settings_remove(hr_settings *settings, const char *key) {
    remove_from(settings->value, key);
    remove_from(settings->spelling, key);
}

// A key inside an override's map has the origin of that map.
static const json_t *origin_of(const hr_settings *settings, const char *key) {
    const json_t *origin = json_object_get(settings->origins, key);
    for (size_t length = strlen(key); !origin && length-- > 0;)
        if (key[length] == '.')
            origin = json_object_getn(settings->origins, key, length);
    return origin;
}

bool hr_settings_overridden(const hr_settings *settings, const char *key) {
    return json_is_string(origin_of(settings, key));
}

// Before it is cut short, which could hide that a password is one.
static hr_path without_passwords(const char *text) {
    hr_path shown = hr_path_format("%s", text);
    hr_drop_passwords_of_value(shown.text);
    return shown;
}

void hr_settings_blame(const hr_settings *settings, const char *key, hr_error *err) {
    const json_t *origin = origin_of(settings, key);
    if (json_is_string(origin))
        hr_error_prefix(err, "override '%.200s'", json_string_value(origin));
    else if (origin)
        hr_error_prefix(err, "%s:%lld", settings->path.text, json_integer_value(origin));
    else
        hr_error_prefix(err, "%s", settings->path.text);
}

hr_shown_value hr_settings_show(const json_t *spelling) {
    hr_shown_value shown;
    const char *text = json_string_value(spelling);
    if (text) {
        hr_path safe = without_passwords(text);
        size_t size = hr_utf8_valid_prefix(safe.text, strnlen(safe.text, 100));
        size_t whole = json_string_length(spelling) - (strnlen(text, PATH_MAX) - strlen(safe.text));
        snprintf(shown.text, sizeof shown.text, "'%.*s%s'%s", (int)size, safe.text,
                 size < whole ? "..." : "",
                 strstr(text, "\xc2\xa0") ? " (with a no-break space)" : "");
    } else {
        snprintf(shown.text, sizeof shown.text, json_is_array(spelling) ? "a list" : "a map");
    }
    return shown;
}

static bool is_dotted_key(const char *key) {
    return key[0] && key[0] != '.' && key[strlen(key) - 1] != '.' && !strstr(key, "..");
}

// Makes the sections that are missing on the way to the key; they take its origin.
static bool put(hr_settings *settings, const char *key, json_t *value, json_t *spelling,
                json_t *origin, hr_error *err) {
    json_t *values = settings->value, *spellings = settings->spelling;
    const char *name = key;
    for (const char *dot; (dot = strchr(name, '.')); name = dot + 1) {
        size_t length = (size_t)(dot - name);
        const json_t *section = json_object_getn(values, name, length);
        if (!section || json_is_null(section)) {
            if (json_object_setn_new(values, name, length, json_object()) != 0 ||
                json_object_setn_new(spellings, name, length, json_object()) != 0 ||
                json_object_setn(settings->origins, key, (size_t)(dot - key), origin) != 0)
                return hr_no_memory(err);
        }
        values = json_object_getn(values, name, length);
        spellings = json_object_getn(spellings, name, length);
        if (!json_is_object(values))
            return hr_reject(err, "%.*s is %s, so it has no key '%s'", (int)(dot - key), key,
                             hr_settings_show(spellings).text, dot + 1);
    }
    return (json_object_set(values, name, value) == 0 &&
            json_object_set(spellings, name, spelling) == 0) ||
           hr_no_memory(err);
}

// A file may say `learn.lr: 0.1`, as an override does. Such keys go in after the sections.
static bool take_file_keys(hr_settings *settings, const hr_yaml *file, bool dotted, hr_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach(file->value, key, value) {
        if (dotted != (strchr(key, '.') && is_dotted_key(key)))
            continue;
        json_t *spelling = json_object_get(file->spelling, key);
        bool ok;
        if (!is_dotted_key(key))
            ok = hr_reject(err, "'%s' is not a key", key);
        else if (hr_settings_find(settings->value, key))
            ok = hr_reject(err, "the key '%s' is given here and in another place; keep one", key);
        else
            ok = put(settings, key, value, spelling, json_object_get(file->lines, key), err);
        if (!ok) {
            hr_settings_blame(settings, key, err);
            return false;
        }
    }
    return true;
}

static bool read_file(hr_settings *settings, hr_error *err) {
    hr_yaml file;
    if (!hr_yaml_load(&file, settings->path.text, err))
        return false;
    settings->origins = json_incref(file.lines);
    bool ok = (json_is_object(file.value) || json_is_null(file.value) ||
               hr_reject(err, "%s: expected lines of `key: value`, but found %s",
                         settings->path.text, hr_settings_show(file.spelling).text)) &&
              take_file_keys(settings, &file, false, err) &&
              take_file_keys(settings, &file, true, err);
    hr_yaml_free(&file);
    return ok;
}

// A config that comes from a pipe has no folder of its own.
static bool find_folder(hr_settings *settings, hr_error *err) {
    struct stat info;
    bool piped = strcmp(settings->path.text, "/dev/stdin") == 0 ||
                 (stat(settings->path.text, &info) == 0 && !S_ISREG(info.st_mode));
    hr_path parent = hr_path_parent(piped ? "." : settings->path.text);
    return realpath(parent.text, settings->folder.text) ||
           hr_reject_errno(err, "cannot find the folder of %s", settings->path.text);
}

// The shell has taken the quotes off, so text with ': ' or ' #' in it stays whole.
static bool parse_override_value(const char *text, hr_yaml *yaml, hr_error *err) {
    if (!*text)
        return hr_reject(err, "the value is missing; write null to remove the key");
    if (strchr("[{\"'", *text))
        return hr_yaml_parse(yaml, text, strlen(text), "value", err);
    *yaml = (hr_yaml){.value = hr_yaml_scalar(text), .spelling = json_string(text)};
    return (yaml->value && yaml->spelling) || hr_no_memory(err);
}

static void forget_origins_under(hr_settings *settings, const char *section) {
    size_t length = strlen(section);
    const char *key;
    json_t *origin;
    void *next;
    json_object_foreach_safe(settings->origins, next, key, origin) {
        if (strncmp(key, section, length) == 0 && key[length] == '.')
            json_object_del(settings->origins, key);
    }
}

static bool override_key(hr_settings *settings, const char *key, const hr_yaml *given,
                         json_t *origin, hr_error *err) {
    if (!json_is_null(given->value)) {
        forget_origins_under(settings, key);
        return put(settings, key, given->value, given->spelling, origin, err) &&
               (json_object_set(settings->origins, key, origin) == 0 || hr_no_memory(err));
    }
    if (!hr_settings_find(settings->value, key))
        return json_object_set(settings->removals, key, origin) == 0 || hr_no_memory(err);
    hr_settings_remove(settings, key);
    return true;
}

static bool read_override(hr_settings *settings, const char *text, hr_error *err) {
    enum { MAX_KEY = 200 };
    size_t size = strlen(text), length = strcspn(text, "=");
    if (hr_utf8_valid_prefix(text, size) != size)
        return hr_reject(err, "it is not UTF-8");
    char key[MAX_KEY + 1];
    snprintf(key, sizeof key, "%.*s", (int)length, text);
    if (length == size || length > MAX_KEY || !is_dotted_key(key) || strstr(key, "://"))
        return hr_reject(err, "expected key=value, as in learn.lr=1e-4");
    const char *value = text + length + 1;
    hr_path shown = without_passwords(text);
    json_t *origin = hr_json_text(shown.text, strlen(shown.text));
    hr_yaml given = {0};
    bool ok = (origin || hr_no_memory(err)) &&
              parse_override_value(value + strspn(value, " "), &given, err) &&
              override_key(settings, key, &given, origin, err);
    hr_yaml_free(&given);
    json_decref(origin);
    return ok;
}

bool hr_settings_open(hr_settings **out, const char *path, const char *const *overrides,
                      size_t override_count, hr_error *err) {
    *out = NULL;
    hr_settings *settings = malloc(sizeof *settings);
    if (!settings)
        return hr_no_memory(err);
    *settings = (hr_settings){.path = hr_path_format("%s", path),
                              .value = json_object(),
                              .spelling = json_object(),
                              .removals = json_object(),
                              .resolved = json_object(),
                              .kept = json_array()};
    bool ok = ((settings->value && settings->spelling && settings->removals && settings->resolved &&
                settings->kept) ||
               hr_no_memory(err)) &&
              read_file(settings, err) && find_folder(settings, err);
    for (size_t i = 0; ok && i < override_count; i++)
        ok = read_override(settings, overrides[i], err) ||
             hr_fail_in(err, "override '%.200s'", without_passwords(overrides[i]).text);
    if (ok)
        *out = settings;
    else
        hr_settings_close(settings);
    return ok;
}

void hr_settings_close(hr_settings *settings) {
    if (!settings)
        return;
    json_decref(settings->value);
    json_decref(settings->spelling);
    json_decref(settings->origins);
    json_decref(settings->removals);
    json_decref(settings->resolved);
    json_decref(settings->kept);
    for (size_t i = 0; i < settings->list_count; i++)
        free(settings->lists[i]);
    free(settings->lists);
    free(settings);
}

bool hr_settings_given(const hr_settings *settings, const char *key) {
    return hr_settings_find(settings->value, key) != NULL;
}

void hr_settings_drop_default(hr_settings *settings, const char *key) {
    if (!hr_settings_given(settings, key))
        json_object_set(settings->resolved, key, json_null());
}

json_t *hr_settings_resolved(const hr_settings *settings) {
    return settings->resolved;
}
