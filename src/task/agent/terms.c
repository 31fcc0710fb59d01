// What the learner and the actors of other processes settle through the manifest.
#include "task/common/terms.h"
#include "task/agent/agent.h"
#include "task/agent/lineup.h"

// Commands, URLs and options may differ from host to host, and are left out.
static bool add_entry(json_t *terms, const hr_mix_entry *entry, hr_error *err) {
    json_t *own = json_pack("{ss? sI}", "name", entry->env.name, "max_turns",
                            (json_int_t)entry->env.max_turns);
    hr_path section =
        entry->name ? hr_path_format("env.mix.%s", entry->name) : hr_path_format("env");
    const char *key;
    json_t *value;
    bool ok = own != NULL;
    json_object_foreach(own, key, value) {
        ok = ok &&
             json_object_set(terms, hr_path_format("%s.%s", section.text, key).text, value) == 0;
    }
    json_decref(own);
    return ok || hr_no_memory(err);
}

// The weights of a mix are in the brief.
static bool add_lineup(json_t *terms, const hr_run_config *config, hr_error *err) {
    hr_lineup lineup;
    bool ok = hr_lineup_open(&lineup, config, HR_SPLIT_TRAIN, err);
    json_t *names = json_object();
    for (size_t i = 0; ok && i < lineup.count; i++)
        if (lineup.entries[i].name && lineup.entries[i].weight > 0)
            json_object_set_new(names, lineup.entries[i].name, json_true());
    ok = (json_object_set_new(terms, "env.mix", names) == 0 || hr_no_memory(err)) && ok;
    for (size_t i = 0; ok && i < lineup.count; i++)
        ok = (lineup.entries[i].name && lineup.entries[i].weight == 0) ||
             (add_entry(terms, &lineup.entries[i], err) &&
              hr_source_terms(terms, &lineup.sources[i], err));
    hr_lineup_close(&lineup);
    return ok;
}

// The algorithm tells an actor which groups have no signal.
static bool add_keys(json_t *terms, const hr_run_config *config, hr_error *err) {
    const hr_agent_settings *settings = hr_agent_settings_of(config);
    json_t *algorithm = json_object_get(hr_settings_resolved(config->settings), "learn.algorithm");
    json_t *keys =
        json_pack("{sI sf sO?}", "rollout.max_tokens", (json_int_t)settings->max_tokens,
                  "rollout.temperature", settings->temperature, "learn.algorithm", algorithm);
    return json_object_update_new(terms, keys) == 0 || hr_no_memory(err);
}

bool hr_agent_terms(const hr_run_config *config, json_t *terms, hr_error *err) {
    const hr_agent_settings *settings = hr_agent_settings_of(config);
    hr_chat_options options = {settings->lm.chat_template, settings->lm.template_args,
                               config->started};
    // A learner has this model open already, and an actor would be told twice of its type.
    hr_type type = config->terms ? HR_AS_STORED : hr_agent_rollout_type(settings);
    hr_model *model = NULL;
    hr_chat *chat = NULL;
    bool ok = hr_lm_open(&model, config, type, settings->lm.lora, err) &&
              hr_package_chat(&model->package, &chat, &options, err) &&
              hr_lm_terms(terms, config, model, chat, err) && add_keys(terms, config, err) &&
              add_lineup(terms, config, err);
    hr_chat_close(chat);
    hr_model_close(model);
    return ok;
}

bool hr_agent_brief(const hr_run_config *config, int64_t next_id, json_t **brief, hr_error *err) {
    hr_lineup lineup;
    bool ok = hr_lineup_open(&lineup, config, HR_SPLIT_TRAIN, err) &&
              hr_lineup_enroll(&lineup, config->run, next_id, err);
    *brief = json_incref(lineup.rota.phases);
    hr_lineup_close(&lineup);
    return ok;
}
