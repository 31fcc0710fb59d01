#include "run/audit_state.h"

#include "base/clock.h"
#include "base/log.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    hr_audit_state state;
    hr_pool *pools[2];
    hr_path folder;
} auditing;

// The threads are divided as in a run, but here one role computes at a time.
static bool open_pools(auditing *self, hr_error *err) {
    hr_audit_state *audit = &self->state;
    int threads = audit->options->threads;
    int actor = (int)audit->config.actor_threads, learner = (int)audit->config.learner_threads;
    bool shared = !actor && !learner;
    actor = actor ? actor : hr_max(1, threads - learner);
    learner = learner ? learner : hr_max(1, threads - actor);
    if (!hr_pool_open(&self->pools[0], actor, -1, err) ||
        (!shared && !hr_pool_open(&self->pools[1], learner, -1, err)))
        return false;
    audit->actor_team = hr_pool_team(self->pools[0], 0);
    audit->learner_team = hr_pool_team(self->pools[!shared], shared);
    audit->model.overlap_speed =
        shared ? 0.5 : fmax(0.5, fmin(1, (double)hr_core_count() / (actor + learner)));
    return true;
}

static bool open_roles(hr_audit_state *audit, hr_error *err) {
    const hr_run_config *config = &audit->config;
    const hr_learner_calls *learner = config->task->learner;
    audit->available_bytes = hr_memory_available();
    if (!learner->open(&audit->learner, config, audit->learner_team, &audit->learner_bytes, err))
        return false;
    const hr_weights *parameters = learner->parameters(audit->learner);
    size_t count = parameters->size / sizeof(float);
    audit->learner_bytes += hr_optimizer_bytes(&config->optimizer, parameters, count);
    if (learner->published_type) // as written, and again as fetched
        audit->learner_bytes +=
            2 * count * hr_panel_bytes(learner->published_type(audit->learner), 1) / HR_PANEL;
    hr_probe_offer(&audit->probe);
    bool ok = config->task->actor->open(&audit->actor, config, audit->actor_team,
                                        &audit->actor_bytes, err);
    hr_probe_offer(NULL);
    if (!ok ||
        (config->eval_every && !config->task->plan_evaluation(config, audit->learner_team,
                                                              &audit->evaluation_bytes, err)))
        return false;
    if (config->task->actor->steps)
        audit->config.steps = config->task->actor->steps(audit->actor);
    size_t needed = audit->learner_bytes + audit->actor_bytes;
    if (needed > audit->available_bytes)
        return hr_fail(err,
                       "the run needs %.1f GiB of memory (learner %.1f, actor %.1f), but only %.1f "
                       "are free, so it cannot be measured here; lower rollout.max_length or "
                       "rollout.cache_tokens, use LoRA, or choose a smaller model",
                       hr_gibibytes(needed), hr_gibibytes(audit->learner_bytes),
                       hr_gibibytes(audit->actor_bytes), hr_gibibytes(audit->available_bytes));
    return config->task->actor->load(audit->actor, err) && learner->load(audit->learner, err) &&
           hr_optimizer_open(&audit->optimizer, &config->optimizer, parameters, count, err);
}

static bool open_store(auditing *self, hr_error *err) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    hr_path folder = hr_path_join(parent, "headrace-audit-XXXXXX");
    self->state.options->on_start();
    if (!mkdtemp(folder.text))
        return hr_fail_errno(err, "cannot make a folder in %s (TMPDIR chooses another)", parent);
    self->folder = folder;
    return hr_store_open(&self->state.store, folder.text, HR_STORE_READ_WRITE, err);
}

static void free_samples(hr_audit_state *audit) {
    for (size_t i = 0; i < audit->played_count; i++)
        hr_buf_free(&audit->played[i].record);
    for (hr_flow_group *group = audit->groups; group < audit->groups + audit->group_count;
         group++) {
        for (size_t i = 0; i < group->count; i++)
            free(group->episodes[i].turns);
        free(group->episodes);
    }
    free(audit->played);
    free(audit->groups);
    free(audit->step_times.values);
    for (int kind = 0; kind < HR_LATENCY_KINDS; kind++)
        free(audit->latencies[kind].values);
    hr_probe_free(&audit->probe);
}

static void close_audit(auditing *self) {
    hr_audit_state *audit = &self->state;
    if (audit->actor)
        audit->config.task->actor->close(audit->actor);
    if (audit->learner)
        audit->config.task->learner->close(audit->learner);
    hr_optimizer_close(&audit->optimizer);
    hr_store_close(audit->store);
    hr_buf_free(&audit->published);
    hr_buf_free(&audit->fetched);
    free_samples(audit);
    hr_pool_close(self->pools[0]);
    hr_pool_close(self->pools[1]);
    hr_error problem;
    if (self->folder.text[0] && !hr_remove_tree(self->folder.text, &problem))
        hr_log("%s", problem.message);
}

bool hr_audit(const hr_run_config *config, const hr_audit_options *options, json_t **report,
              hr_error *err) {
    if (config->task->window)
        return hr_reject(
            err,
            "audit does not apply to the task %s: it learns from a replay window, where "
            "nothing goes stale and learn.reuse sets the pace; train for a minute, and "
            "`headrace status` shows its speeds",
            config->task->name);
    auditing self = {.state = {.config = *config, .options = options}};
    hr_audit_state *audit = &self.state;
    audit->config.run = self.folder.text;
    audit->config.store = NULL;
    audit->config.started = hr_wall_time();
    bool ok = open_pools(&self, err) && open_roles(audit, err) && open_store(&self, err) &&
              hr_audit_begin(audit, err) && hr_audit_play(audit, err) &&
              hr_audit_learn(audit, err) && hr_audit_replay(audit, err) &&
              hr_audit_report(audit, report, err);
    close_audit(&self);
    return ok;
}
