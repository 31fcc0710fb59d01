// Refuses keys that no table has, and finds the key that was meant.
#include "run/settings_internal.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NAME = 64, FAR = 1000 };

// Every dotted key of the tables, as true, and every section above one, as false.
static json_t *list_known(const hr_settings_table *tables, size_t count) {
    json_t *known = json_object();
    bool ok = known != NULL;
    for (size_t t = 0; t < count; t++) {
        for (size_t i = 0; ok && i < tables[t].count; i++) {
            const char *key = tables[t].rows[i].key;
            for (const char *dot = key; ok && (dot = strchr(dot, '.')); dot++)
                ok = json_object_getn(known, key, (size_t)(dot - key)) ||
                     json_object_setn(known, key, (size_t)(dot - key), json_false()) == 0;
            ok = ok && json_object_set(known, key, json_true()) == 0;
        }
    }
    if (ok)
        return known;
    json_decref(known);
    return NULL;
}

static const char *last_name(const char *key) {
    const char *dot = strrchr(key, '.');
    return dot ? dot + 1 : key;
}

static bool same_section(const char *a, const char *b) {
    size_t length = (size_t)(last_name(a) - a);
    return length == (size_t)(last_name(b) - b) && memcmp(a, b, length) == 0;
}

static bool alike(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b) || (a == '-' && b == '_');
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

// Insertions, deletions, changes and swaps of neighbours.
static int count_edits(const char *a, const char *b) {
    int rows = (int)strnlen(a, MAX_NAME), columns = (int)strnlen(b, MAX_NAME);
    int edits[MAX_NAME + 1][MAX_NAME + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            int best = i + j;
            if (i && j)
                best = smaller(smaller(edits[i - 1][j], edits[i][j - 1]) + 1,
                               edits[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = smaller(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[rows][columns];
}

// As lr is of learning_rate.
static bool is_initials(const char *initials, const char *words) {
    for (const char *c = words; *c; c++)
        if ((c == words || c[-1] == '_') && *c != *initials++)
            return false;
    return !*initials;
}

static bool contains(const char *whole, const char *part) {
    return strlen(part) >= 3 && strstr(whole, part);
}

// The name counts first and the section breaks ties. A misspelling is nearer than a longer or
// shorter name for the same thing, such as other tools use.
static int distance(const char *given, const char *known) {
    const char *a = last_name(given), *b = last_name(known);
    int edits = count_edits(a, b), elsewhere = !same_section(given, known);
    if (edits <= ((int)strlen(a) + 1) / 3)
        return 2 * edits + elsewhere;
    if (is_initials(b, a))
        return 2 * MAX_NAME + elsewhere;
    if (contains(a, b) || contains(b, a))
        return 4 * MAX_NAME + MAX_NAME * elsewhere + edits;
    return FAR;
}

static void append_nearest(hr_buf *out, json_t *known, const char *given) {
    int best = FAR;
    const char *key;
    json_t *is_row;
    json_object_foreach(known, key, is_row) {
        best = smaller(best, distance(given, key));
    }
    json_object_foreach(known, key, is_row) {
        if (best < FAR && distance(given, key) == best)
            hr_buf_printf(out, "%s'%s'", out->size ? " or " : "", key);
    }
}

static void append_neighbours(hr_buf *out, json_t *known, const char *given) {
    const char *key;
    json_t *is_row;
    json_object_foreach(known, key, is_row) {
        if (same_section(given, key))
            hr_buf_printf(out, "%s%s", out->size ? ", " : "", last_name(key));
    }
}

// If nothing is near a section's name, its first key may still show what was meant.
static void explain_unknown(json_t *known, const char *key, json_t *value, hr_error *err) {
    hr_buf hint = {0};
    hr_path meant = hr_path_format("%s", key);
    append_nearest(&hint, known, key);
    if (!hint.size && json_object_size(value)) {
        meant = hr_path_format("%s.%s", key, json_object_iter_key(json_object_iter(value)));
        append_nearest(&hint, known, meant.text);
    }
    if (strstr(key, "\xc2\xa0")) {
        hr_error_set(err, HR_BAD_INPUT,
                     "the key '%.200s' has a no-break space in it; type ordinary spaces", key);
    } else if (hint.size) {
        hr_error_set(err, HR_BAD_INPUT, "unknown key '%.200s'; did you mean %s?", meant.text,
                     hint.data);
    } else {
        append_neighbours(&hint, known, key);
        hr_error_set(err, HR_BAD_INPUT, "unknown key '%.200s'%s%s", key,
                     hint.size ? "; the keys here are " : "", hr_buf_text(&hint));
    }
    hr_buf_free(&hint);
}

static void explain_not_section(json_t *known, const char *key, const json_t *spelling,
                                hr_error *err) {
    hr_buf names = {0};
    append_neighbours(&names, known, hr_path_format("%s.", key).text);
    hr_error_set(err, HR_BAD_INPUT,
                 "%s is %s, but must be a section of `key: value` with keys "
                 "from: %s",
                 key, hr_settings_show(spelling).text, hr_buf_text(&names));
    hr_buf_free(&names);
}

static bool check_shape(json_t *known, const char *key, const char *name, json_t *value,
                        const json_t *spelling, hr_error *err) {
    const json_t *is_row = json_object_get(known, key);
    if (!is_row) {
        explain_unknown(known, key, value, err);
        return false;
    }
    if (strchr(name, '.'))
        return hr_reject(err, "write '%s' as sections, one inside the other", name);
    if (json_is_true(is_row) || json_is_object(value) || json_is_null(value))
        return true;
    explain_not_section(known, key, spelling, err);
    return false;
}

static bool check_section(hr_settings *settings, json_t *known, const char *section, json_t *values,
                          const json_t *spellings, hr_error *err) {
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(values, next, name, value) {
        hr_path key = hr_path_format("%s%s%s", section, *section ? "." : "", name);
        const json_t *spelling = json_object_get(spellings, name);
        if (!check_shape(known, key.text, name, value, spelling, err)) {
            hr_settings_blame(settings, key.text, err);
            return false;
        }
        bool is_section = json_is_false(json_object_get(known, key.text)), ok = true;
        // `eval:` asks for the section with its defaults, and `eval: null` for none.
        if (is_section && json_is_null(value) && json_string_length(spelling) == 0)
            ok = json_object_set_new(values, name, json_object()) == 0 || hr_no_memory(err);
        else if (json_is_null(value))
            hr_settings_remove(settings, key.text);
        else if (is_section)
            ok = check_section(settings, known, key.text, value, spelling, err);
        if (!ok)
            return false;
    }
    return true;
}

// A key inside a map has no row of its own.
static bool is_known(const json_t *known, const char *key) {
    for (const char *dot = key; (dot = strchr(dot, '.')); dot++)
        if (json_is_true(json_object_getn(known, key, (size_t)(dot - key))))
            return true;
    return json_object_get(known, key) != NULL;
}

static bool check_removals(const hr_settings *settings, json_t *known, hr_error *err) {
    const char *key;
    json_t *override;
    json_object_foreach(settings->removals, key, override) {
        if (!is_known(known, key)) {
            explain_unknown(known, key, NULL, err);
            return hr_fail_in(err, "override '%.200s'", json_string_value(override));
        }
    }
    return true;
}

bool hr_settings_check_keys(hr_settings *settings, const hr_settings_table *tables, size_t count,
                            hr_error *err) {
    json_t *known = list_known(tables, count);
    bool ok = (known || hr_no_memory(err)) &&
              check_section(settings, known, "", settings->value, settings->spelling, err) &&
              check_removals(settings, known, err);
    json_decref(known);
    return ok;
}
