#include "task/agent/mix.h"

#include "base/log.h"
#include "task/agent/agent.h"
#include "task/common/held_out.h"

#include <string.h>

static const char section[] = "env.mix";
static const hr_setting weight_row = {"weight", HR_SETTING_REAL, offsetof(hr_mix_entry, weight),
                                      "1", .max = 1e9};

static bool is_among(const char *key, const char *const *keys) {
    for (; *keys; keys++)
        if (strcmp(key, *keys) == 0)
            return true;
    return false;
}

static const char *const data_keys[] = {"data", "columns", "eval.data", "eval.episodes", NULL};
// Each names an environment, so an entry with one of its own takes none from beside `mix`.
static const char *const kind_keys[] = {"name", "command", "python", "openenv", "agent", NULL};

// The tables of the run's own keys, with offsets within an entry.
static hr_setting env_row(size_t i) {
    hr_setting row = hr_environment_setting_rows.rows[i];
    row.key += strlen("env.");
    row.offset = row.offset - offsetof(hr_agent_settings, env) + offsetof(hr_mix_entry, env);
    row.fallback = NULL;
    return row;
}

static hr_setting data_row(size_t i) {
    hr_setting row = hr_lm_setting_rows.rows[i];
    row.offset += offsetof(hr_mix_entry, lm);
    return row;
}

static bool add_row(hr_made_rows *rows, const char *name, size_t place, hr_setting row,
                    hr_error *err) {
    row.offset += offsetof(hr_agent_settings, entries) + place * sizeof(hr_mix_entry);
    return hr_made_rows_add(rows, hr_path_format("%s.%s", section, name).text, row, err);
}

static bool add_entry_rows(hr_made_rows *rows, const char *name, size_t place, hr_error *err) {
    bool ok = add_row(rows, name, place, weight_row, err);
    for (size_t i = 0; ok && i < hr_environment_setting_rows.count; i++)
        ok = add_row(rows, name, place, env_row(i), err);
    for (size_t i = 0; ok && i < hr_lm_setting_rows.count; i++)
        ok = !is_among(data_row(i).key, data_keys) || add_row(rows, name, place, data_row(i), err);
    return ok;
}

bool hr_mix_settings(hr_run_config *config, hr_made_rows *rows, hr_error *err) {
    hr_agent_settings *settings = config->task_settings;
    const char *names[HR_MAX_MIX];
    if (!hr_settings_list_sections(config->settings, section, names, HR_MAX_MIX,
                                   &settings->entry_count, err))
        return false;
    for (size_t i = 0; i < settings->entry_count; i++) {
        settings->entries[i].name = names[i];
        if (!add_entry_rows(rows, names[i], i, err))
            return false;
    }
    // Without entries the key is known all the same, so that a misspelling of it gets a hint.
    hr_setting absent = {"mix", HR_SETTING_TEXT,
                         .offset = offsetof(hr_agent_settings, entries[0].name)};
    return settings->entry_count || hr_made_rows_add(rows, "env", absent, err);
}

static bool gives(const hr_run_config *config, const hr_mix_entry *entry, const char *key) {
    return hr_settings_given(config->settings,
                             hr_path_format("%s.%s.%s", section, entry->name, key).text);
}

static void copy_field(const hr_setting *row, hr_mix_entry *to, const hr_mix_entry *from) {
    hr_setting_copy(row, (char *)to + row->offset, (const char *)from + row->offset);
}

static bool names_a_kind(const hr_run_config *config, const hr_mix_entry *entry) {
    for (const char *const *key = kind_keys; *key; key++)
        if (gives(config, entry, *key))
            return true;
    return false;
}

// `entry` starts as the run's own, and takes the keys that `own` gives.
static void overlay(const hr_run_config *config, hr_mix_entry *entry, const hr_mix_entry *own) {
    bool other_kind = names_a_kind(config, own), other_rows = gives(config, own, "data");
    entry->name = own->name;
    entry->weight = own->weight;
    entry->shared_options = other_kind ? NULL : entry->env.options;
    entry->env.options = NULL;
    for (size_t i = 0; i < hr_environment_setting_rows.count; i++) {
        hr_setting row = env_row(i);
        if (gives(config, own, row.key) || (other_kind && is_among(row.key, kind_keys)))
            copy_field(&row, entry, own);
    }
    for (size_t i = 0; i < hr_lm_setting_rows.count; i++) {
        hr_setting row = data_row(i);
        if (is_among(row.key, data_keys) &&
            (gives(config, own, row.key) || (other_rows && strcmp(row.key, "eval.episodes") != 0)))
            copy_field(&row, entry, own);
    }
    if (gives(config, own, "eval"))
        entry->use = HR_ROWS_DIVIDED;
}

static bool trains_on(const hr_agent_settings *settings, const char *data) {
    for (size_t i = 0; data && i < settings->entry_count; i++) {
        const hr_mix_entry *entry = &settings->entries[i];
        if (entry->weight > 0 && entry->lm.data && strcmp(entry->lm.data, data) == 0)
            return true;
    }
    return false;
}

void hr_mix_settle(hr_run_config *config) {
    hr_agent_settings *settings = config->task_settings;
    if (settings->entry_count == 0)
        hr_environment_settle(&settings->env);
    const hr_mix_entry run = {
        .weight = 1, .env = settings->env, .lm = settings->lm, .use = hr_task_row_use(config)};
    if (settings->entry_count == 0) {
        settings->entries[settings->entry_count++] = run;
        return;
    }
    hr_mix_entry *end = settings->entries + settings->entry_count;
    // The loss takes this for the most turns of any episode that trains.
    settings->env.max_turns = 1;
    for (hr_mix_entry *entry = settings->entries; entry < end; entry++) {
        hr_mix_entry own = *entry;
        *entry = run;
        overlay(config, entry, &own);
        hr_environment_settle(&entry->env);
        if (entry->weight > 0 && entry->env.max_turns > settings->env.max_turns)
            settings->env.max_turns = entry->env.max_turns;
    }
    for (hr_mix_entry *entry = settings->entries; entry < end; entry++)
        if (entry->weight == 0 && !trains_on(settings, entry->lm.data))
            entry->use = HR_ROWS_ALL_HELD_OUT;
}

bool hr_mix_blame(const hr_mix_entry *entry, hr_error *err) {
    return entry->name ? hr_fail_in(err, "%s.%s", section, entry->name) : false;
}

static bool trained_on_held_out(const hr_mix_entry *then, const hr_mix_entry *now) {
    if (then->weight == 0 || !then->lm.data || !now->lm.data || now->lm.eval_data || !then->name ||
        strcmp(then->name, now->name) != 0)
        return false;
    return now->use == HR_ROWS_ALL_HELD_OUT ||
           (now->use == HR_ROWS_DIVIDED && (then->use != HR_ROWS_DIVIDED || then->lm.eval_data));
}

void hr_mix_warn_of_trained_rows(const hr_run_config *config) {
    const hr_agent_settings *now = hr_agent_settings_of(config);
    if (!now->entries->name) {
        hr_warn_of_trained_rows(config);
        return;
    }
    hr_run_config saved;
    hr_error ignored;
    if (hr_run_config_open_saved(&saved, config->run, config->tasks, &ignored) &&
        saved.task == config->task) {
        const hr_agent_settings *then = hr_agent_settings_of(&saved);
        for (size_t i = 0; i < now->entry_count; i++)
            for (size_t j = 0; j < then->entry_count; j++)
                if (trained_on_held_out(&then->entries[j], &now->entries[i]))
                    hr_log("%s.%s: the run trained on these rows, so they are not held-out ones",
                           section, now->entries[i].name);
    }
    hr_run_config_close(&saved);
}
