// The applied settings as a run keeps them: written out, and compared on a resume.
#include "run/settings_internal.h"

#include "base/bounded.h"
#include "base/yaml.h"

#include <string.h>

// The resolved values as sections again. A section without values is kept, as an empty one.
static bool nest(const hr_settings *settings, json_t *tree) {
    const char *key;
    json_t *value;
    json_object_foreach(settings->resolved, key, value) {
        json_t *section = tree;
        const char *name = key;
        for (const char *dot; (dot = strchr(name, '.')); name = dot + 1) {
            size_t length = (size_t)(dot - name);
            if (!json_object_getn(section, name, length) &&
                json_object_setn_new(section, name, length, json_object()) != 0)
                return false;
            section = json_object_getn(section, name, length);
        }
        if (!json_is_null(value) && json_object_set(section, name, value) != 0)
            return false;
    }
    return true;
}

static bool append_member(hr_buf *out, const char *name, json_t *value, int indent, bool comment,
                          hr_error *err) {
    json_t *member = json_pack("{sO}", name, value);
    hr_buf text = {0};
    bool ok = (member || hr_no_memory(err)) && hr_yaml_append(&text, member, err);
    for (const char *line = hr_buf_text(&text); *line;) {
        int length = (int)strcspn(line, "\n");
        hr_buf_printf(out, "%*s%s%.*s\n", indent, "", comment ? "# " : "", length, line);
        line += length + (line[length] != '\0');
    }
    hr_buf_free(&text);
    json_decref(member);
    return ok;
}

static bool append_section(hr_buf *out, const hr_settings *settings, const char *section,
                           json_t *members, int indent, hr_error *err) {
    const char *name;
    json_t *value;
    bool ok = true;
    json_object_foreach(members, name, value) {
        hr_path key = hr_path_format("%s%s%s", section, *section ? "." : "", name);
        bool is_section = !json_object_get(settings->resolved, key.text);
        if (is_section && hr_settings_given(settings, key.text)) {
            hr_buf_printf(out, "%*s%s:\n", indent, "", name);
            ok = ok && append_section(out, settings, key.text, value, indent + 2, err);
        } else {
            ok = ok && append_member(out, name, value, indent, is_section, err);
        }
    }
    return ok;
}

bool hr_settings_save(const hr_settings *settings, const char *path, hr_error *err) {
    json_t *tree = json_object();
    hr_buf text = {0};
    hr_buf_puts(&text, "# Resolved by Headrace " HR_VERSION ".\n");
    bool ok = ((tree && nest(settings, tree)) || hr_no_memory(err)) &&
              (append_section(&text, settings, "", tree, 0, err) || hr_fail_in(err, "%s", path)) &&
              hr_buf_check(&text, err) &&
              (text.size <= (size_t)HR_MAX_YAML_MIB << 20 ||
               hr_reject(err,
                         "%s would have %zu bytes, but a YAML file may have at most %d MiB; move "
                         "large values to the data",
                         path, text.size, HR_MAX_YAML_MIB)) &&
              hr_file_write(path, text.data, text.size, err);
    hr_buf_free(&text);
    json_decref(tree);
    return ok;
}

static json_t *describe(const json_t *value) {
    if (json_is_null(value))
        return json_string("unset");
    if (json_is_string(value))
        return hr_json_text(json_string_value(value), json_string_length(value));
    hr_buf text = {0};
    hr_json_append(&text, value);
    json_t *described = text.failed ? NULL : hr_json_text(text.data, text.size);
    hr_buf_free(&text);
    return described;
}

static const json_t *value_at(const hr_settings *settings, const char *key) {
    const json_t *value = json_object_get(settings->resolved, key);
    return value ? value : json_null();
}

static bool note_values(const hr_settings *before, const hr_settings *after, json_t *keys,
                        json_t *changes) {
    const char *key;
    json_t *unused;
    json_object_foreach(keys, key, unused) {
        const json_t *old = value_at(before, key), *new = value_at(after, key);
        if (!json_equal(old, new) &&
            json_object_set_new(changes, key,
                                json_pack("{soso}", "old", describe(old), "new", describe(new))))
            return false;
    }
    return true;
}

static bool has_change_under(json_t *changes, const char *section) {
    size_t length = strlen(section);
    const char *key;
    json_t *change;
    json_object_foreach(changes, key, change) {
        if (strncmp(key, section, length) == 0 && key[length] == '.')
            return true;
    }
    return false;
}

static bool note_sections(const hr_settings *before, const hr_settings *after, json_t *keys,
                          json_t *changes) {
    const char *key;
    json_t *unused;
    json_object_foreach(keys, key, unused) {
        for (const char *dot = key; (dot = strchr(dot, '.')); dot++) {
            hr_path section = hr_path_format("%.*s", (int)(dot - key), key);
            bool was = hr_settings_given(before, section.text);
            if (was != hr_settings_given(after, section.text) &&
                !has_change_under(changes, section.text) &&
                json_object_set_new(changes, section.text,
                                    json_pack("{ssss}", "old", was ? "set" : "unset", "new",
                                              was ? "unset" : "set")))
                return false;
        }
    }
    return true;
}

bool hr_settings_compare(const hr_settings *before, const hr_settings *after, json_t **changes,
                         hr_error *err) {
    json_t *keys = json_copy(after->resolved);
    *changes = json_object();
    bool ok = keys && *changes && json_object_update_missing(keys, before->resolved) == 0 &&
              note_values(before, after, keys, *changes) &&
              note_sections(before, after, keys, *changes);
    json_decref(keys);
    if (ok)
        return true;
    json_decref(*changes);
    *changes = NULL;
    return hr_no_memory(err);
}
