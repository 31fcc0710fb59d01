// The loss on held-out positions, and how often the network's first choice is theirs.
#include "task/go/exchange/data.h"
#include "task/go/open.h"

#include <stdlib.h>

enum { BATCH = 64 };

typedef struct {
    const hr_go_settings *settings;
    hr_go_network network;
    hr_go_data data;
    hr_go_trainer *trainer;
    hr_go_prepared *prepared;
    hr_go_runner *runner;
    hr_buf packed; // samples that wait for a batch
    hr_go_sample samples[BATCH];
    hr_go_input inputs[BATCH];
    hr_go_output outputs[BATCH];
    int64_t positions, hits;
    double loss, policy_loss, value_loss; // summed over the positions
} exam;

static size_t exam_bytes(const hr_go_network *network, hr_team *team) {
    int size = network->shape.size;
    return sizeof(exam) + network->weights.size +
           hr_go_trainer_bytes(network, hr_team_threads(team)) +
           hr_go_prepared_bytes(network, size) + hr_go_runner_bytes(network, size);
}

static void draw(void *opaque, int index, hr_go_sample *sample) {
    *sample = ((const exam *)opaque)->samples[index];
}

static int highest(const float *values, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

static void score(exam *self, const char *packed, int count) {
    int size = self->network.shape.size, moves = size * size + 1;
    for (int i = 0; i < count; i++) {
        hr_go_sample_expand(&self->samples[i], packed + i * hr_go_sample_size(size), size);
        self->inputs[i] = self->samples[i].input;
    }
    hr_go_losses losses;
    self->loss +=
        count * hr_go_trainer_run(self->trainer, (const float *)self->network.weights.data, count,
                                  draw, self, &self->settings->weights, NULL, &losses);
    self->policy_loss += count * losses.policy;
    self->value_loss += count * losses.value;
    hr_go_run(self->runner, self->prepared, self->inputs, NULL, count, false, self->outputs);
    for (int i = 0; i < count; i++) {
        const float *policy = self->samples[i].policy;
        self->hits +=
            policy[highest(self->outputs[i].logits, moves)] == policy[highest(policy, moves)];
    }
    self->positions += count;
}

static bool score_all(exam *self, const hr_evaluation *evaluation, hr_error *err) {
    size_t each = hr_go_sample_size(self->network.shape.size), next = 0;
    hr_buf *packed = &self->packed;
    while (!hr_evaluation_is_stopped(evaluation)) {
        int64_t left = self->settings->eval_positions - self->positions;
        size_t wanted = left < BATCH ? (size_t)left : BATCH;
        while (packed->size < wanted * each && next < self->data.count) {
            hr_go_episode episode;
            bool ok = hr_go_data_get(&self->data, (int64_t)next++, &episode, err) &&
                      hr_go_samples_append(packed, &episode, &self->network.shape,
                                           self->settings->value_mix, err);
            hr_go_episode_free(&episode);
            if (!ok)
                return false;
        }
        size_t count = packed->size / each < wanted ? packed->size / each : wanted;
        if (!count)
            break;
        size_t rest = packed->size - count * each;
        score(self, packed->data + rest, (int)count);
        hr_buf_truncate(packed, rest);
    }
    return true;
}

static bool open_exam(exam *self, const hr_run_config *config, const hr_evaluation *evaluation,
                      hr_error *err) {
    hr_go_network *network = &self->network;
    self->settings = config->task_settings;
    // In training, the start has told of the faults.
    if (!(evaluation->trained ? hr_go_open_trained(network, evaluation->trained, err)
                              : hr_go_open_start(network, config, err)) ||
        !hr_go_data_open(&self->data, config, &network->shape, true, evaluation->stop != NULL,
                         err) ||
        !hr_go_trainer_open(&self->trainer, network, evaluation->team, err) ||
        !hr_go_prepared_open(&self->prepared, network, network->shape.size, err) ||
        !hr_go_runner_open(&self->runner, network, network->shape.size, err))
        return false;
    hr_go_prepared_update(self->prepared, (const float *)network->weights.data);
    return true;
}

static json_t *mean(const exam *self, double sum) {
    return hr_json_float((float)(sum / (double)self->positions));
}

bool hr_go_examine(const hr_run_config *config, const hr_evaluation *evaluation, json_t **result,
                   hr_error *err) {
    *result = NULL;
    exam *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    hr_team_enter(evaluation->team);
    bool ok = open_exam(self, config, evaluation, err) && score_all(self, evaluation, err);
    hr_team_leave(evaluation->team);
    if (ok && !hr_evaluation_is_stopped(evaluation)) {
        *result =
            json_pack("{sI sn sn so so so so}", "episodes", (json_int_t)self->positions,
                      "reward_mean", "success_rate", "loss", mean(self, self->loss), "policy_loss",
                      mean(self, self->policy_loss), "value_loss", mean(self, self->value_loss),
                      "accuracy", mean(self, (double)self->hits));
        ok = *result || hr_no_memory(err);
    }
    hr_buf_free(&self->packed);
    hr_go_runner_close(self->runner);
    hr_go_prepared_close(self->prepared);
    hr_go_trainer_close(self->trainer);
    hr_go_data_close(&self->data);
    hr_go_network_free(&self->network);
    free(self);
    return ok;
}

bool hr_go_plan_exam(const hr_run_config *config, const hr_go_network *network, hr_team *team,
                     size_t *bytes, hr_error *err) {
    *bytes += exam_bytes(network, team);
    if (!((const hr_go_settings *)config->task_settings)->eval_data)
        return true;
    hr_go_data data = {0};
    bool ok = hr_go_data_open(&data, config, &network->shape, true, false, err);
    hr_go_data_close(&data);
    return ok;
}
