#include "run/roles.h"

#include "base/log.h"

#include <inttypes.h>

// With a number of threads for either role, each gets a pool and cores of its own.
static bool open_pools(hr_roles *roles, int threads, hr_error *err) {
    int actor = (int)roles->config->actor_threads, learner = (int)roles->config->learner_threads;
    if (!roles->acts || (!actor && !learner)) {
        if (!hr_pool_open(&roles->pools[0], learner ? learner : threads, -1, err))
            return false;
        roles->actor_team = hr_pool_team(roles->pools[0], 0);
        roles->learner_team = hr_pool_team(roles->pools[0], 1);
        return true;
    }
    actor = actor ? actor : hr_max(1, threads - learner);
    learner = learner ? learner : hr_max(1, threads - actor);
    // With cores to spare the system does better, as it sees what else is running.
    bool pin = actor + learner == hr_core_count();
    if (!hr_pool_open(&roles->pools[0], actor, pin ? 0 : -1, err) ||
        !hr_pool_open(&roles->pools[1], learner, pin ? actor : -1, err))
        return false;
    roles->actor_team = hr_pool_team(roles->pools[0], 0);
    roles->learner_team = hr_pool_team(roles->pools[1], 0);
    return true;
}

static void announce_batch(const hr_roles *roles) {
    const hr_run_config *config = roles->config;
    double millions = (double)hr_weights_value_count(roles->learner.replica.parameters) / 1e6;
    int64_t group_size = config->task->group_size(config);
    if (config->task->window)
        hr_log("%" PRId64 " %s a step (%" PRId64 " batches of %" PRId64
               "), each drawn %g times, training %.2fM weights",
               config->batch * config->updates, config->task->window->sample_name, config->updates,
               config->batch, config->window.reuse, millions);
    else if (hr_task_has_rewards(config->task))
        hr_log("%" PRId64 " episodes a step (%" PRId64 " groups of %" PRId64
               "), training %.2fM weights",
               config->batch * group_size, config->batch, group_size, millions);
    else
        hr_log("%" PRId64 " rows a step, training %.2fM weights", config->batch, millions);
}

static bool check_memory(const hr_roles *roles, size_t learner, size_t actor, size_t evaluation,
                         size_t available, hr_error *err) {
    size_t total = learner + actor + evaluation;
    bool acts = roles->acts && hr_task_has_rewards(roles->config->task);
    hr_buf parts = {0};
    if (acts)
        hr_buf_printf(&parts, ", actor %.2f", hr_gibibytes(actor));
    if (roles->config->eval_every || roles->config->window.gate_every)
        hr_buf_printf(&parts, ", evaluation %.2f", hr_gibibytes(evaluation));
    hr_log("%.2f GiB of memory planned%s (learner %.2f%s); %d threads, %s kernels",
           hr_gibibytes(total), roles->config->comm ? " on rank 0" : "", hr_gibibytes(learner),
           hr_buf_text(&parts),
           hr_team_threads(roles->actor_team) +
               (roles->pools[1] ? hr_team_threads(roles->learner_team) : 0),
           hr_kernels.name);
    hr_buf_free(&parts);
    if (total > available && roles->config->task->window)
        return hr_fail(err,
                       "the run needs %.1f GiB of memory, but only %.1f are free; lower "
                       "learn.window, or choose a smaller model",
                       hr_gibibytes(total), hr_gibibytes(available));
    return total <= available ||
           hr_fail(err,
                   "the run needs %.1f GiB of memory, but only %.1f are free; lower "
                   "rollout.max_length%s, %suse LoRA, or choose a smaller model",
                   hr_gibibytes(total), hr_gibibytes(available),
                   acts ? " or rollout.cache_tokens" : "", evaluation ? "remove eval.every, " : "");
}

static bool open_roles(hr_roles *roles, hr_error *err) {
    const hr_run_config *config = roles->config;
    size_t learner_bytes, actor_bytes = 0, evaluation_bytes = 0, available = hr_memory_available();
    // The learner first, so that what it cannot train is refused before an environment starts.
    if (!hr_learner_open(&roles->learner, config, roles->learner_team, &learner_bytes, err) ||
        (roles->acts &&
         !hr_actor_open(&roles->actor, config, roles->actor_team, &actor_bytes, err)))
        return false;
    if (roles->acts && config->task->actor->steps)
        roles->config->steps = config->task->actor->steps(roles->actor.task);
    // The first pool is the shared one, or the actor's.
    hr_team *team = roles->learner.evaluation_team = hr_pool_team(roles->pools[0], 2);
    if ((config->eval_every || config->window.gate_every) &&
        !config->task->plan_evaluation(config, team, &evaluation_bytes, err))
        return false;
    announce_batch(roles);
    return check_memory(roles, learner_bytes, actor_bytes, evaluation_bytes, available, err);
}

bool hr_roles_open(hr_roles *roles, hr_run_config *config, const hr_train_options *options,
                   hr_error *err) {
    // Rows of data need no machine of their own.
    *roles = (hr_roles){.config = config,
                        .acts = !options->learner_only || !hr_task_has_rewards(config->task)};
    return open_pools(roles, options->threads, err) && open_roles(roles, err);
}

json_t *hr_roles_identity(const hr_roles *roles) {
    const hr_task *task = roles->config->task;
    json_t *identity = json_pack("{s:s}", "task", task->name);
    if (json_object_update_new(identity, task->learner->identity(roles->learner.replica.task)) == 0)
        return identity;
    json_decref(identity);
    return NULL;
}

bool hr_roles_load(hr_roles *roles, hr_error *err) {
    return (!roles->acts || hr_actor_load(&roles->actor, err)) &&
           hr_learner_load(&roles->learner, err);
}

void hr_roles_close(hr_roles *roles) {
    hr_actor_close(&roles->actor);
    hr_learner_close(&roles->learner);
    hr_pool_close(roles->pools[0]);
    hr_pool_close(roles->pools[1]);
}
