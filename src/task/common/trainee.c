#include "task/common/trainee.h"

#include "base/log.h"
#include "task/common/origin.h"

// Smaller batches pay more for reading the weights, and larger ones gain nothing.
enum { ENOUGH_ROWS = 288, LEAST_AUTO_BUCKET = 768, BUCKET_MULTIPLE = 256, LOGIT_ROWS = 192 };

static hr_pass_plan plan_for(const hr_adapter *adapter, int rows, hr_pass_mode mode) {
    return (hr_pass_plan){.mode = mode,
                          .rows = rows,
                          .context = rows,
                          .logit_rows = hr_min(LOGIT_ROWS, rows),
                          .rank = adapter ? adapter->shape.rank : 0};
}

static size_t pass_bytes(const hr_trainee *trainee, const hr_model *model, hr_pass_plan plan) {
    return hr_pass_bytes(model, &plan, hr_team_threads(trainee->team));
}

static bool is_split(const hr_trainee *trainee) {
    return trainee->deal.comm && trainee->config->shard;
}

static size_t plan_weights(const hr_trainee *trainee, hr_model *model, hr_shards *shards,
                           bool trains) {
    return is_split(trainee)
               ? hr_shards_plan(shards, trainee->deal.comm, model, &model->weights, trains)
               : hr_model_own_bytes(model);
}

static size_t adapter_bytes(const hr_adapter *adapter) {
    return adapter ? adapter->weights.size : 0;
}

static bool open_model(hr_trainee *trainee, hr_type base, hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(trainee->config);
    bool lora = settings->lora;
    if (settings->blank && lora)
        return hr_reject(err, "%s has no weights to adapt, so all must train; remove %s",
                         settings->model, settings->adapter ? "`adapter`" : "learn.lora_rank");
    if (settings->blank)
        hr_log("%s has no weights, so the run starts from random ones", settings->model);
    hr_type type =
        hr_quant_type(trainee->config->outside ? 0 : settings->learn_quant, lora ? base : HR_F32);
    if (!lora && type != HR_F32)
        return hr_reject(err,
                         "learn.quant is %s, but learn.lora_rank 0 trains every weight, in f32; "
                         "remove one of the two",
                         hr_types[type].name);
    return hr_lm_open(&trainee->model, trainee->config, type, lora && !is_split(trainee), err) &&
           (lora || hr_model_type(trainee->model) == HR_F32 ||
            hr_reject(err,
                      "%s is quantised, but learn.lora_rank 0 trains every weight; use the "
                      "unquantised model, or a rank above 0",
                      settings->model));
}

static bool plan_batches(hr_trainee *trainee, int sequences, hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(trainee->config);
    int least = sequences * trainee->max_length;
    if (settings->bucket && settings->bucket < least)
        return hr_reject(err,
                         "learn.bucket is %d, but must hold %s of rollout.max_length, %d; raise it "
                         "or remove it",
                         (int)settings->bucket, sequences > 1 ? "a pair" : "an episode",
                         trainee->max_length);
    // An expert gets only a part of the rows.
    bool fill = settings->bucket || trainee->model->config.mixture.count;
    trainee->enough_rows = fill ? 0 : ENOUGH_ROWS;
    int rows = settings->bucket ? (int)settings->bucket
                                : hr_max(LEAST_AUTO_BUCKET, hr_round_up(least, BUCKET_MULTIPLE));
    trainee->plan = plan_for(trainee->adapter, rows, HR_PASS_TRAIN);
    bool may_choose = settings->recompute == HR_RECOMPUTE_AUTO;
    size_t room = hr_memory_available() / 3 / (size_t)hr_comm_count_on_host(trainee->deal.comm);
    bool is_short = may_choose && !is_split(trainee) &&
                    pass_bytes(trainee, trainee->model, trainee->plan) > room;
    if (is_short)
        hr_log("memory is short, so activations are computed again for the backward pass");
    // Kept activations would outweigh what splitting the weights saves.
    if (is_short || (may_choose && is_split(trainee)) ||
        settings->recompute == HR_RECOMPUTE_ALWAYS || settings->recompute == HR_RECOMPUTE_TRUE)
        trainee->plan.mode = HR_PASS_TRAIN_RECOMPUTE;
    return true;
}

static bool open_frozen(hr_trainee *trainee, const hr_trainee_needs *needs, size_t *bytes,
                        hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(trainee->config);
    hr_frozen *frozen = &trainee->frozen;
    hr_type type = needs->teacher     ? needs->teacher_type
                   : trainee->adapter ? hr_quant_type(settings->learn_quant, needs->base)
                                      : HR_AS_STORED;
    if (trainee->adapter && !needs->teacher && is_split(trainee))
        frozen->model = trainee->model;
    bool is_apart = !frozen->model;
    if ((is_apart &&
         !(is_split(trainee) ? hr_model_open : hr_model_open_shared)(
             &frozen->model, needs->teacher ? needs->teacher : settings->model, type, err)) ||
        (!needs->teacher && settings->adapter &&
         !hr_lm_adapter(&frozen->adapter, trainee->config, frozen->model, err)))
        return false;
    *bytes += (is_apart ? plan_weights(trainee, frozen->model, &frozen->shards, false) : 0) +
              adapter_bytes(frozen->adapter) +
              pass_bytes(trainee, frozen->model,
                         plan_for(frozen->adapter, trainee->plan.rows, HR_PASS_INFER));
    return true;
}

bool hr_trainee_open(hr_trainee *trainee, const hr_run_config *config,
                     const hr_trainee_needs *needs, hr_team *team, size_t *bytes, hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    *trainee = (hr_trainee){.config = config, .team = team, .deal.comm = config->comm};
    if (!open_model(trainee, needs->base, err) ||
        !hr_lm_max_length(settings, trainee->model, &trainee->max_length, err) ||
        !hr_lm_adapter(&trainee->adapter, config, trainee->model, err) ||
        !hr_lm_balance(config, needs->balance ? trainee->model->config.balance : 0,
                       &trainee->balance.coefficient, err) ||
        !(config->outside || plan_batches(trainee, needs->sequences, err)))
        return false;
    if (config->outside) {
        *bytes = adapter_bytes(trainee->adapter);
        return true;
    }
    trainee->deal.whole_batches =
        trainee->model->config.mixture.count && trainee->balance.coefficient != 0;
    hr_error notice;
    if (trainee->adapter && !hr_adapter_check_peft(trainee->adapter, &notice))
        hr_log("%s", notice.message);
    *bytes = plan_weights(trainee, trainee->model, &trainee->shards, !trainee->adapter) +
             adapter_bytes(trainee->adapter) + pass_bytes(trainee, trainee->model, trainee->plan);
    return !(needs->reference || needs->teacher) || open_frozen(trainee, needs, bytes, err);
}

// Only the leader has the run's folder, where the start may be kept.
static bool start_adapter(const hr_trainee *trainee, hr_adapter *adapter, hr_error *err) {
    hr_comm *comm = trainee->deal.comm;
    if (!(hr_comm_rank(comm) == 0
              ? hr_lm_start_adapter(adapter, trainee->config, trainee->team, err)
              : hr_weights_allocate(&adapter->weights, err)))
        return false;
    hr_comm_broadcast(comm, adapter->weights.data, adapter->weights.size);
    return true;
}

static bool load_weights(const hr_trainee *trainee, hr_model *model, hr_shards *shards,
                         hr_adapter *adapter, hr_error *err) {
    return (!is_split(trainee) ? hr_model_load(model, trainee->team, err)
                               : !shards->model || hr_shards_load(shards, trainee->team, err)) &&
           (!adapter || start_adapter(trainee, adapter, err));
}

// The trainee's own model is compared as part of the run's identity, and a teacher is not.
static bool check_frozen(const hr_trainee *trainee, hr_error *err) {
    uint64_t own = trainee->frozen.model->fingerprint, leaders = own;
    hr_comm_broadcast(trainee->deal.comm, &leaders, sizeof leaders);
    return own == leaders ||
           hr_reject(err, "%s differs from that of rank 0; give all ranks the same files",
                     trainee->frozen.model->package.path.text);
}

bool hr_trainee_load(hr_trainee *trainee, hr_error *err) {
    hr_frozen *frozen = &trainee->frozen;
    if (hr_origin_is_kept(trainee->config))
        hr_log("the run has its own copy of the adapter that it began from; only --fresh reads "
               "`adapter` anew");
    if (trainee->config->outside)
        return !trainee->adapter || start_adapter(trainee, trainee->adapter, err);
    return load_weights(trainee, trainee->model, &trainee->shards, trainee->adapter, err) &&
           (!frozen->model ||
            (check_frozen(trainee, err) &&
             load_weights(trainee, frozen->model, &frozen->shards, frozen->adapter, err))) &&
           hr_trainee_open_passes(trainee, trainee->plan.rows, trainee->plan.mode, err);
}

static void close_passes(hr_trainee *trainee) {
    hr_pass_close(trainee->pass);
    hr_pass_close(trainee->frozen.pass);
    trainee->pass = trainee->frozen.pass = NULL;
    hr_packer_close(&trainee->packer);
}

void hr_trainee_begin_step(hr_trainee *trainee, size_t targets, float *gradient) {
    trainee->balance.loss = 0;
    trainee->balance.targets = targets;
    trainee->gradient = gradient;
    if (trainee->shards.trains)
        hr_shards_begin_step(&trainee->shards, gradient);
}

void hr_trainee_end_step(hr_trainee *trainee, json_t *metrics) {
    if (!trainee->model->config.mixture.count || trainee->balance.targets == 0)
        return;
    hr_comm_sum(trainee->deal.comm, &trainee->balance.loss, 1);
    json_object_set_new(metrics, "balance_loss", hr_json_float((float)trainee->balance.loss));
}

static double weigh_balance(void *context, double loss) {
    hr_trainee *trainee = context;
    if (trainee->balance.targets == 0)
        return 0;
    double share = (double)trainee->packer.target_count / (double)trainee->balance.targets;
    trainee->balance.loss += share * loss;
    return share * trainee->balance.coefficient;
}

bool hr_trainee_open_passes(hr_trainee *trainee, int rows, hr_pass_mode mode, hr_error *err) {
    hr_frozen *frozen = &trainee->frozen;
    hr_pass_plan scoring = plan_for(frozen->adapter, rows, HR_PASS_INFER);
    close_passes(trainee);
    trainee->plan = plan_for(trainee->adapter, rows, mode);
    hr_trainee_set_hooks(trainee);
    trainee->plan.hooks = trainee->deal.comm ? &trainee->hooks : NULL;
    scoring.hooks = is_split(trainee) ? &frozen->hooks : NULL;
    if (!hr_pass_open(&trainee->pass, trainee->model, &trainee->plan, trainee->team, err) ||
        (frozen->model &&
         !hr_pass_open(&frozen->pass, frozen->model, &scoring, trainee->team, err)))
        return false;
    hr_pass_set_adapter(trainee->pass, trainee->adapter);
    hr_pass_set_balance(trainee->pass, weigh_balance, trainee);
    if (frozen->pass)
        hr_pass_set_adapter(frozen->pass, frozen->adapter);
    if (!hr_packer_open(&trainee->packer, rows, err))
        return false;
    trainee->packer.enough = trainee->enough_rows;
    return true;
}

void hr_trainee_close(hr_trainee *trainee) {
    close_passes(trainee);
    hr_adapter_close(trainee->frozen.adapter);
    hr_deal_free(&trainee->deal);
    hr_shards_close(&trainee->frozen.shards);
    hr_shards_close(&trainee->shards);
    if (trainee->frozen.model != trainee->model || !is_split(trainee))
        hr_model_close(trainee->frozen.model);
    hr_adapter_close(trainee->adapter);
    hr_model_close(trainee->model);
}

hr_weights *hr_trainee_parameters(hr_trainee *trainee) {
    return trainee->adapter ? &trainee->adapter->weights : &trainee->model->weights;
}

bool hr_trainee_extend(hr_trainee *trainee, hr_weights *parameters) {
    if (trainee->shards.trains)
        hr_shards_plan(&trainee->shards, trainee->deal.comm, trainee->model, parameters, true);
    return trainee->shards.trains;
}

// Which adapter it was does not count, as the run keeps a copy and the folder may go.
json_t *hr_trainee_identity(const hr_trainee *trainee) {
    json_t *identity = hr_lm_identity(trainee->model, trainee->adapter);
    json_object_set_new(identity, "adapter",
                        json_string(hr_lm_settings_of(trainee->config)->adapter ? "set" : "unset"));
    return identity;
}
