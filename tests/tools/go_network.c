// go_network NET OUT [REQUEST.json]: without a request, writes the network in Leela Zero's format.
//
// With one, writes the gradient as a network, and prints the losses and each position's input and
// output. The request has five coefficients, and samples of {moves, symmetry, policy, reply, value,
// lead, ownership, weights}.
#include "base/json.h"
#include "base/log.h"
#include "go/training.h"

#include <stdio.h>
#include <stdlib.h>

static float item(const json_t *object, const char *key, int index) {
    return (float)json_number_value(json_array_get(json_object_get(object, key), index));
}

static float number(const json_t *object, const char *key) {
    return (float)json_number_value(json_object_get(object, key));
}

typedef struct {
    const hr_go_network *network;
    const json_t *samples;
} request;

static void draw(void *context, int index, hr_go_sample *sample) {
    const request *self = context;
    const json_t *given = json_array_get(self->samples, index);
    const hr_go_shape *shape = &self->network->shape;
    hr_go_board board;
    hr_go_start(&board, shape->size, shape->komi);
    for (int i = 0; i < (int)json_array_size(json_object_get(given, "moves")); i++) {
        int move = (int)item(given, "moves", i);
        hr_go_play(&board, hr_go_is_legal(&board, move) ? move : hr_go_pass(&board));
    }
    *sample = (hr_go_sample){.symmetry = (uint8_t)number(given, "symmetry"),
                             .value = number(given, "value"),
                             .lead = number(given, "lead"),
                             .policy_weight = item(given, "weights", 0),
                             .value_weight = item(given, "weights", 1),
                             .reply_weight = item(given, "weights", 2),
                             .area_weight = item(given, "weights", 3)};
    hr_go_input_of(shape, &board, &sample->input);
    for (int move = 0; move <= hr_go_pass(&board); move++) {
        sample->policy[move] = item(given, "policy", move);
        sample->reply[move] = item(given, "reply", move);
    }
    for (int point = 0; point < hr_go_pass(&board); point++)
        sample->ownership[point] = (int8_t)item(given, "ownership", point);
}

static json_t *describe(int size, const hr_go_sample *sample, const hr_go_output *output) {
    int points = size * size;
    int32_t planes[HR_GO_MAX_POINTS], turned[HR_GO_MAX_POINTS];
    for (int point = 0; point < points; point++) {
        planes[point] = (int32_t)(sample->input.planes[point] | sample->input.flags);
        turned[point] = hr_go_transform(size, sample->symmetry, point);
    }
    return json_pack("{s:o,s:o,s:f,s:o,s:f,s:f,s:o}", "planes", hr_json_integers(planes, points),
                     "turned", hr_json_integers(turned, points), "komi", sample->input.komi,
                     "policy", hr_json_floats(output->logits, points + 1), "value", output->value,
                     "lead", output->lead, "ownership", hr_json_floats(output->ownership, points));
}

static bool evaluate(request *self, json_t *positions, hr_error *err) {
    const hr_go_network *network = self->network;
    hr_go_prepared *prepared = NULL;
    hr_go_runner *runner = NULL;
    bool ok = hr_go_prepared_open(&prepared, network, network->shape.size, err) &&
              hr_go_runner_open(&runner, network, network->shape.size, err);
    if (ok)
        hr_go_prepared_update_exactly(prepared, (const float *)network->weights.data);
    for (int i = 0; ok && i < (int)json_array_size(self->samples); i++) {
        hr_go_sample sample;
        hr_go_output output;
        draw(self, i, &sample);
        hr_go_run(runner, prepared, &sample.input, &sample.symmetry, 1, true, &output);
        json_array_append_new(positions, describe(network->shape.size, &sample, &output));
    }
    hr_go_runner_close(runner);
    hr_go_prepared_close(prepared);
    return ok;
}

static bool differentiate(const hr_go_network *network, const json_t *given, const char *path,
                          hr_error *err) {
    request self = {network, json_object_get(given, "samples")};
    const char *key = "coefficients";
    hr_go_losses losses,
        coefficients = {item(given, key, 0), item(given, key, 1), item(given, key, 2),
                        item(given, key, 3), item(given, key, 4)};
    hr_pool *pool = NULL;
    hr_go_trainer *trainer = NULL;
    float *gradient = calloc(1, network->weights.size);
    json_t *positions = json_array();
    bool ok = (gradient || hr_no_memory(err)) && evaluate(&self, positions, err) &&
              hr_pool_open(&pool, 2, -1, err) &&
              hr_go_trainer_open(&trainer, network, hr_pool_team(pool, 0), err);
    if (ok) {
        double total = hr_go_trainer_run(trainer, (const float *)network->weights.data,
                                         (int)json_array_size(self.samples), draw, &self,
                                         &coefficients, gradient, &losses);
        json_t *result =
            json_pack("{s:f,s:[fffff],s:O}", "total", total, "losses", losses.policy, losses.value,
                      losses.reply, losses.lead, losses.ownership, "positions", positions);
        ok = hr_go_network_save(network, gradient, HR_F32, path, err) &&
             (json_dumpf(result, stdout, 0) == 0 || hr_fail(err, "cannot write the result"));
        json_decref(result);
    }
    json_decref(positions);
    free(gradient);
    hr_go_trainer_close(trainer);
    hr_pool_close(pool);
    return ok;
}

int main(int argc, char **argv) {
    hr_go_network network = {0};
    json_t *given = NULL;
    hr_error err;
    bool ok =
        (argc == 3 || argc == 4 || hr_reject(&err, "usage: go_network NET OUT [REQUEST.json]")) &&
        hr_kernels_init(&err) && hr_go_network_load(&network, argv[1], &err);
    if (ok && argc == 3)
        ok = hr_go_network_save_leela(&network, (const float *)network.weights.data, argv[2], &err);
    else if (ok)
        ok = hr_json_load(argv[3], &given, &err) && differentiate(&network, given, argv[2], &err);
    if (!ok)
        hr_log("%s", err.message);
    json_decref(given);
    hr_go_network_free(&network);
    return ok ? 0 : (int)err.status;
}
