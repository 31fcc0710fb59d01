#include "task/agent/lineup.h"

#include "base/rows/columns.h"
#include "task/agent/agent.h"

#include <stdlib.h>

enum { DEFAULT_EVAL_EPISODES = 200 };

static bool is_mix(const hr_lineup *lineup) {
    return lineup->entries->name != NULL;
}

static bool plays(const hr_lineup *lineup, size_t entry) {
    return lineup->split == HR_SPLIT_EVAL || lineup->entries[entry].weight > 0;
}

static int64_t eval_episodes(const hr_mix_entry *entry, const hr_task_source *source) {
    int64_t rows = (int64_t)source->count;
    if (entry->lm.eval_episodes)
        return entry->lm.eval_episodes;
    return rows && rows < DEFAULT_EVAL_EPISODES ? rows : DEFAULT_EVAL_EPISODES;
}

// Rows that were given and are silently left out would cost a whole run.
static bool check_shared_data(const hr_agent_settings *settings, hr_error *err) {
    bool data = !settings->lm.data, eval_data = !settings->lm.eval_data;
    for (size_t i = 0; i < settings->entry_count; i++) {
        data |= settings->entries[i].lm.data == settings->lm.data;
        eval_data |= settings->entries[i].lm.eval_data == settings->lm.eval_data;
    }
    return (data && eval_data) ||
           hr_reject(err,
                     "every entry of env.mix has rows of its own, so none would read %s; move it "
                     "into an entry, or remove it",
                     data ? "eval.data" : "`data`");
}

bool hr_lineup_open(hr_lineup *lineup, const hr_run_config *config, hr_split split, hr_error *err) {
    const hr_agent_settings *settings = hr_agent_settings_of(config);
    *lineup = (hr_lineup){.entries = settings->entries,
                          .count = settings->entry_count,
                          .split = split,
                          .steps = config->steps};
    if (!check_shared_data(settings, err))
        return false;
    bool any = false;
    for (size_t i = 0; i < lineup->count; i++) {
        const hr_mix_entry *entry = &lineup->entries[i];
        hr_task_data data = {entry->name, &entry->lm, entry->use};
        if (!hr_task_source_open_data(&lineup->sources[i], config, &data, split, 0, err))
            return hr_mix_blame(entry, err);
        lineup->firsts[i + 1] = lineup->firsts[i] + eval_episodes(entry, &lineup->sources[i]);
        any |= plays(lineup, i);
    }
    if (!any)
        return hr_reject(err, "every weight in env.mix is 0, so nothing would train; raise one");
    return split == HR_SPLIT_EVAL || !is_mix(lineup) ||
           hr_rota_open(&lineup->rota, lineup->entries, lineup->count, err);
}

void hr_lineup_close(hr_lineup *lineup) {
    for (size_t i = 0; i < lineup->count; i++)
        hr_task_source_close(&lineup->sources[i]);
    hr_rota_close(&lineup->rota);
}

static bool open_entry(const void *context, size_t entry, hr_env **out, hr_error *err) {
    const hr_lineup *lineup = context;
    hr_environment_settings settings = lineup->entries[entry].env;
    settings.wrapped = is_mix(lineup);
    const json_t *shared = lineup->entries[entry].shared_options, *own = settings.options;
    json_t *options = shared ? json_copy((json_t *)shared) : NULL;
    bool ok = !shared || (options && (!own || json_object_update(options, (json_t *)own) == 0)) ||
              hr_no_memory(err);
    settings.options = shared ? options : own;
    const hr_task_source *source = &lineup->sources[entry];
    json_t *columns = NULL;
    if (ok && settings.python && source->rows)
        ok = hr_columns_survey(&columns, source->columns, source->rows, err);
    settings.columns = columns;
    settings.steps = lineup->steps;
    ok = ok && hr_environment_open(out, &settings, source->rows != NULL, err);
    json_decref(columns);
    json_decref(options);
    return ok;
}

bool hr_lineup_open_env(const hr_lineup *lineup, hr_env **out, hr_error *err) {
    if (!is_mix(lineup))
        return open_entry(lineup, 0, out, err);
    const char *names[HR_MAX_MIX];
    for (size_t i = 0; i < lineup->count; i++)
        names[i] = plays(lineup, i) ? lineup->entries[i].name : NULL;
    hr_env_mix mix = {names, lineup->count, open_entry, lineup};
    return hr_env_open(out, &(hr_env_config){.mix = &mix}, err);
}

bool hr_lineup_enroll(hr_lineup *lineup, const char *run, int64_t next_id, hr_error *err) {
    for (size_t i = 0; i < lineup->count; i++)
        if (plays(lineup, i) && !hr_task_source_enroll(&lineup->sources[i], run, err))
            return false;
    return !is_mix(lineup) || hr_rota_enroll(&lineup->rota, run, next_id, err);
}

bool hr_lineup_get(hr_lineup *lineup, int64_t group, hr_env_start *start, json_t **task,
                   hr_error *err) {
    size_t entry = 0;
    int64_t index = group;
    if (lineup->split == HR_SPLIT_EVAL) {
        while (entry + 1 < lineup->count && group >= lineup->firsts[entry + 1])
            entry++;
        index -= lineup->firsts[entry];
    } else if (is_mix(lineup)) {
        entry = hr_rota_get(&lineup->rota, group, &index);
    }
    *start = (hr_env_start){.split = lineup->split, .entry = entry, .step = lineup->step};
    if (!hr_task_source_get(&lineup->sources[entry], index, &start->seed, task, err))
        return hr_mix_blame(&lineup->entries[entry], err);
    start->task = *task;
    lineup->latest = &lineup->sources[entry];
    return true;
}
