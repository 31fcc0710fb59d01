// Turns what was written for a key into the value that its row asks for. The row's type decides
// what text means, so `name: 007` stays text and `lr: "1e-4"` is a number.
#include "run/settings_internal.h"

#include "base/password.h"
#include "base/size.h"
#include "base/yaml.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

typedef struct {
    const hr_setting *row;
    json_t *value, *spelling;
    const char *text;   // NULL unless the value is a scalar without NUL
    const char *folder; // of relative paths; NULL for the current one
} written;

static const char *text_of(const json_t *spelling) {
    const char *text = json_string_value(spelling);
    return text && strlen(text) == json_string_length(spelling) ? text : NULL;
}

static bool refuse(const written *w, const char *rule, hr_error *err) {
    return hr_reject(err, "%s is %s, but must be %s", w->row->key,
                     hr_settings_show(w->spelling).text, rule);
}

static bool refuse_number(const written *w, bool overflows, hr_error *err) {
    const hr_setting *row = w->row;
    hr_buf rule = {0};
    hr_buf_puts(&rule, row->type == HR_SETTING_INT ? "a whole number" : "a number");
    bool has_min = isfinite(row->min), has_max = row->max != 0 && isfinite(row->max);
    if (has_min && has_max && !row->above_min) {
        hr_buf_printf(&rule, " from %.15g to %.15g", row->min, row->max);
    } else {
        if (has_min)
            hr_buf_printf(&rule, row->above_min ? " above %.15g" : " of at least %.15g", row->min);
        if (has_max)
            hr_buf_printf(&rule, " %s at most %.15g", has_min ? "and" : "of", row->max);
        else if (overflows)
            hr_buf_puts(&rule, " that fits in 63 bits");
    }
    if (row->allow_auto)
        hr_buf_puts(&rule, ", or auto");
    if (w->text && strchr(w->text, ','))
        hr_buf_puts(&rule, "; write numbers without commas, as in 0.5 or 10000");
    refuse(w, hr_buf_text(&rule), err);
    hr_buf_free(&rule);
    return false;
}

// 1e3 and 8.0 are whole numbers; 1.000 may have been meant as a thousand.
static bool is_whole(double number, const char *text) {
    const char *point = strchr(text, '.');
    return number == floor(number) && (!point || strpbrk(point, "eE") || strlen(point) < 4);
}

static bool resolve_number(const written *w, json_t **out, hr_error *err) {
    const hr_setting *row = w->row;
    if (!w->text)
        return refuse_number(w, false, err);
    if (row->allow_auto && strcasecmp(w->text, "auto") == 0) {
        *out = json_string("auto");
        return true;
    }
    json_t *meaning = hr_yaml_scalar(w->text);
    double number = json_number_value(meaning);
    bool ok = json_is_number(meaning) &&
              (row->above_min ? number > row->min : number >= row->min) &&
              (row->max == 0 || number <= row->max);
    bool needs_cast = row->type == HR_SETTING_INT && !json_is_integer(meaning);
    bool overflows = needs_cast && fabs(number) >= 0x1p63;
    ok = ok && !overflows && (!needs_cast || is_whole(number, w->text));
    if (ok && row->type == HR_SETTING_REAL)
        *out = json_real(number);
    else if (ok)
        *out = needs_cast ? json_integer((json_int_t)number) : json_incref(meaning);
    json_decref(meaning);
    return ok || refuse_number(w, overflows, err);
}

// It stays as it was written, which is how people will want to read it.
static bool resolve_size(const written *w, json_t **out, hr_error *err) {
    int64_t bytes;
    *out = json_incref(w->spelling);
    return (w->text && hr_parse_size(w->text, &bytes)) ||
           refuse(w, "a size with its unit, such as 10GB or 1.5 GiB; or auto, or 0 for no limit",
                  err);
}

static bool resolve_bool(const written *w, json_t **out, hr_error *err) {
    *out = hr_yaml_scalar(w->text ? w->text : "");
    return json_is_boolean(*out) || refuse(w, "true or false", err);
}

static bool resolve_choice(const written *w, json_t **out, hr_error *err) {
    const char *const *choices = w->row->choices;
    for (size_t i = 0; w->text && choices[i]; i++) {
        if (strcasecmp(w->text, choices[i]) == 0) {
            *out = json_string(choices[i]);
            return true;
        }
    }
    hr_buf rule = {0};
    for (size_t i = 0; choices[i]; i++)
        hr_buf_printf(&rule, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    refuse(w, hr_buf_text(&rule), err);
    hr_buf_free(&rule);
    return false;
}

static bool resolve_list(const written *w, json_t **out, hr_error *err) {
    *out = w->text ? json_pack("[O]", w->spelling) : json_incref(w->spelling);
    if (!w->text && !json_is_array(w->spelling))
        return refuse(w, "a list of texts, as in [a, b]", err);
    for (size_t i = 0; i < json_array_size(w->spelling); i++) {
        const json_t *item = json_array_get(w->spelling, i);
        if (!text_of(item))
            return hr_reject(err, "item %zu of %s is %s, but must be text; put it in quotes", i + 1,
                             w->row->key, hr_settings_show(item).text);
    }
    return true;
}

// One spelling for one place, so that a resume sees no change. Links stay, as their names may
// matter, except before "..", which leaves the folder that a link leads to.
static hr_path tidy_path(const char *path) {
    hr_path tidy = {"/"}, real;
    while (*(path += strspn(path, "/"))) {
        int length = (int)strcspn(path, "/");
        if (length == 2 && strncmp(path, "..", 2) == 0)
            tidy = hr_path_parent(realpath(tidy.text, real.text) ? real.text : tidy.text);
        else if (length > 1 || path[0] != '.')
            tidy = hr_path_format("%s/%.*s", tidy.text[1] ? tidy.text : "", length, path);
        path += length;
    }
    return tidy;
}

static bool has_password(const char *text) {
    hr_path safe = hr_path_format("%s", text);
    size_t size = strlen(safe.text);
    hr_drop_passwords_of_value(safe.text);
    return strlen(safe.text) < size;
}

static bool resolve_path(const written *w, json_t **out, hr_error *err) {
    const char *text = w->text, *folder = w->folder;
    bool is_model = w->row->type == HR_SETTING_MODEL;
    if (!text || !*text || has_password(text))
        return refuse(w, is_model ? "a hub id or a path" : "a path", err);
    if (text[0] == '~' && (!text[1] || text[1] == '/')) {
        folder = getenv("HOME");
        if (!folder || folder[0] != '/')
            return refuse(w, "a full path, as HOME is not set", err);
        text += 1 + strspn(text + 1, "/");
    }
    hr_path current = {""};
    if (!folder && text[0] != '/' && !getcwd(current.text, sizeof current.text))
        return hr_fail_errno(err, "cannot find the current folder");
    hr_path path = hr_path_join(folder ? folder : current.text, text);
    if (strlen(path.text) >= PATH_MAX)
        return refuse(w, "a shorter path", err);
    if (is_model && !strchr("./~", w->text[0]) && access(path.text, F_OK) != 0)
        *out = json_incref(w->spelling);
    else
        *out = json_string_nocheck(tidy_path(path.text).text);
    return true;
}

// A hub dataset needs its prefix, so that a mistyped path is never looked up there.
static bool resolve_data(const written *w, json_t **out, hr_error *err) {
    if (w->text && hr_names_hub_dataset(w->text)) {
        *out = json_incref(w->spelling);
        return true;
    }
    if (!resolve_path(w, out, err))
        return false;
    const char *slash = strchr(w->text, '/');
    bool like_hub_id = slash && slash > w->text && !strchr(slash + 1, '/') && slash[1] &&
                       !strpbrk(w->text, ".~*?[ ");
    if (like_hub_id && *out && !hr_folder_exists(hr_path_parent(json_string_value(*out)).text))
        return hr_reject(err, "there is no %s; for a dataset on the hub, write hf:%s",
                         json_string_value(*out), w->text);
    return true;
}

// The caller frees *out, also after a failure. It is NULL after success if memory ran out.
static bool resolve(const written *w, json_t **out, hr_error *err) {
    switch (w->row->type) {
    case HR_SETTING_INT:
    case HR_SETTING_REAL:
        return resolve_number(w, out, err);
    case HR_SETTING_SIZE:
        return resolve_size(w, out, err);
    case HR_SETTING_BOOL:
        return resolve_bool(w, out, err);
    case HR_SETTING_TEXT:
        *out = json_incref(w->spelling);
        return w->text || refuse(w, "text; put it in quotes", err);
    case HR_SETTING_PATH:
    case HR_SETTING_MODEL:
        return resolve_path(w, out, err);
    case HR_SETTING_DATA:
        return resolve_data(w, out, err);
    case HR_SETTING_CHOICE:
        return resolve_choice(w, out, err);
    case HR_SETTING_TEXT_LIST:
        return resolve_list(w, out, err);
    case HR_SETTING_MAP:
        *out = json_incref(w->value);
        return json_is_object(w->value) || refuse(w, "a map, as in {name: value}", err);
    case HR_SETTING_VALUE:
        *out = json_incref(w->value);
        return true;
    }
    return hr_fail(err, "%s has no type", w->row->key);
}

static bool store_list(hr_settings *settings, const json_t *value, hr_text_list *list,
                       hr_error *err) {
    size_t count = json_array_size(value);
    const char **items = calloc(count + 1, sizeof *items);
    if (!items || !hr_grow(&settings->lists, &settings->list_capacity, settings->list_count + 1,
                           sizeof *settings->lists)) {
        free(items);
        return hr_no_memory(err);
    }
    settings->lists[settings->list_count++] = items;
    for (size_t i = 0; i < count; i++)
        items[i] = json_string_value(json_array_get(value, i));
    *list = (hr_text_list){items, count};
    return true;
}

// jansson reads a missing value, and `auto`, as zero.
static bool store(hr_settings *settings, const hr_setting *row, const json_t *value, void *field,
                  hr_error *err) {
    switch (row->type) {
    case HR_SETTING_INT:
        *(int64_t *)field = json_integer_value(value);
        break;
    case HR_SETTING_REAL:
        *(double *)field = json_real_value(value);
        break;
    case HR_SETTING_SIZE:
        *(int64_t *)field = 0;
        if (value)
            hr_parse_size(json_string_value(value), field);
        break;
    case HR_SETTING_BOOL:
        *(bool *)field = json_is_true(value);
        break;
    case HR_SETTING_TEXT:
    case HR_SETTING_PATH:
    case HR_SETTING_DATA:
    case HR_SETTING_MODEL:
        *(const char **)field = json_string_value(value);
        break;
    case HR_SETTING_CHOICE:
        *(int *)field = 0;
        while (value && strcmp(row->choices[*(int *)field], json_string_value(value)) != 0)
            ++*(int *)field;
        break;
    case HR_SETTING_TEXT_LIST:
        *(hr_text_list *)field = (hr_text_list){0};
        return !value || store_list(settings, value, field, err);
    case HR_SETTING_MAP:
    case HR_SETTING_VALUE:
        *(const json_t **)field = value;
        break;
    }
    return true;
}

// *out is borrowed from the settings, and NULL if the key has neither a value nor a default.
static bool resolve_row(hr_settings *settings, const hr_setting *row, json_t **out, hr_error *err) {
    *out = NULL;
    written w = {row, hr_settings_find(settings->value, row->key),
                 hr_settings_find(settings->spelling, row->key), NULL, settings->folder.text};
    bool given = w.value && !json_is_null(w.value);
    hr_yaml fallback = {0};
    if (given && hr_settings_overridden(settings, row->key))
        w.folder = NULL;
    if (!given && row->required)
        return hr_reject(err, "%s: %s is missing; add it to the file, or pass %s=VALUE",
                         settings->path.text, row->key, row->key);
    if (!given && row->fallback) {
        if (!hr_yaml_parse(&fallback, row->fallback, strlen(row->fallback), row->key, err))
            return false;
        w.value = fallback.value, w.spelling = fallback.spelling;
    }
    bool ok = true;
    if (w.value && !json_is_null(w.value)) {
        w.text = text_of(w.spelling);
        json_t *value = NULL;
        ok = resolve(&w, &value, err) &&
             (json_array_append(settings->kept, value) == 0 || hr_no_memory(err));
        *out = ok ? value : NULL;
        json_decref(value);
    }
    hr_yaml_free(&fallback);
    if (!ok)
        hr_settings_blame(settings, row->key, err);
    return ok;
}

static bool fill_row(hr_settings *settings, const hr_setting *row, void *target, json_t **value,
                     hr_error *err) {
    return resolve_row(settings, row, value, err) &&
           (!target || store(settings, row, *value, (char *)target + row->offset, err));
}

bool hr_settings_peek(hr_settings *settings, const hr_setting *row, void *target, hr_error *err) {
    json_t *value;
    return fill_row(settings, row, target, &value, err);
}

static json_t *text_without_passwords(json_t *value) {
    const char *text = text_of(value);
    if (!text || !strstr(text, "://"))
        return json_incref(value);
    char *copy = strdup(text);
    if (copy)
        hr_drop_passwords_of_value(copy);
    json_t *safe = json_string_nocheck(copy);
    free(copy);
    return safe;
}

// The caller owns the result, which is NULL if memory ran out.
static json_t *without_passwords(json_t *value) {
    if (!json_is_array(value) && !json_is_object(value))
        return text_without_passwords(value);
    json_t *safe = json_copy(value), *member;
    bool ok = true;
    const char *key;
    for (size_t i = 0; i < json_array_size(safe); i++)
        ok &= json_array_set_new(safe, i, without_passwords(json_array_get(value, i))) == 0;
    json_object_foreach(safe, key, member) {
        ok &= json_object_iter_set_new(safe, json_object_key_to_iter(key),
                                       without_passwords(member)) == 0;
    }
    if (!ok)
        json_decref(safe);
    return ok ? safe : NULL;
}

bool hr_settings_apply(hr_settings *settings, const hr_settings_table *tables, size_t count,
                       hr_error *err) {
    if (!hr_settings_check_keys(settings, tables, count, err))
        return false;
    for (size_t t = 0; t < count; t++) {
        for (size_t i = 0; i < tables[t].count; i++) {
            const hr_setting *row = &tables[t].rows[i];
            json_t *value;
            if (!fill_row(settings, row, tables[t].target, &value, err))
                return false;
            if (json_object_set_new(settings->resolved, row->key,
                                    value ? without_passwords(value) : json_null()) != 0)
                return hr_no_memory(err);
        }
    }
    return true;
}
