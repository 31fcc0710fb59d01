// optimizer_steps REQUEST.json: prints the gradient's norm at each step, and the last parameters.
//
// The request has the optimizer's settings, parameters, and steps of {rate, gradient}.
// A null in a gradient stands for NaN. With muon_rows, the parameters are the tiles of one matrix.
#include "base/json.h"
#include "base/log.h"
#include "kernel/kernel.h"
#include "nn/optimizer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

// Adding, as the backward pass does, shows whether a step left the gradient at zero.
static void add_values(float *values, const json_t *list, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(list, i);
        values[i] += json_is_null(value) ? NAN : (float)json_number_value(value);
    }
}

static bool run_steps(hr_optimizer *optimizer, hr_team *team, const json_t *request,
                      hr_error *err) {
    float *parameters = calloc(optimizer->count, sizeof *parameters);
    if (!parameters)
        return hr_no_memory(err);
    add_values(parameters, json_object_get(request, "parameters"), optimizer->count);
    json_t *norms = json_array(), *step;
    size_t index;
    json_array_foreach(json_object_get(request, "steps"), index, step) {
        add_values(optimizer->gradient, json_object_get(step, "gradient"), optimizer->count);
        double norm = hr_optimizer_step(optimizer, team, parameters, number(step, "rate"));
        json_array_append_new(norms, hr_json_number(norm));
    }
    json_t *result = json_pack("{s:o,s:o}", "norms", norms, "parameters",
                               hr_json_floats(parameters, optimizer->count));
    bool ok = json_dumpf(result, stdout, 0) == 0 || hr_fail(err, "cannot write the result");
    json_decref(result);
    free(parameters);
    return ok;
}

static hr_optimizer_settings read_settings(const json_t *request) {
    return (hr_optimizer_settings){.kind = json_object_get(request, "beta1") ? HR_ADAMW : HR_SGD,
                                   .beta1 = number(request, "beta1"),
                                   .beta2 = number(request, "beta2"),
                                   .epsilon = number(request, "epsilon"),
                                   .momentum = number(request, "momentum"),
                                   .weight_decay = number(request, "weight_decay"),
                                   .clip = number(request, "clip")};
}

int main(int argc, char **argv) {
    json_t *request = NULL;
    hr_pool *pool = NULL;
    hr_optimizer optimizer = {0};
    hr_error err;
    bool ok = (argc == 2 || hr_reject(&err, "usage: optimizer_steps REQUEST.json")) &&
              hr_kernels_init(&err) && hr_json_load(argv[1], &request, &err);
    hr_optimizer_settings settings = read_settings(request);
    size_t count = json_array_size(json_object_get(request, "parameters"));
    int rows = (int)number(request, "muon_rows");
    hr_tensor matrix = {.rows = rows, .cols = (int)count / hr_max(rows, 1), .for_muon = true};
    hr_weights layout = {.tensors = &matrix, .count = 1};
    if (rows)
        settings.kind = HR_MUON;
    ok = ok && hr_pool_open(&pool, 2, -1, &err) &&
         hr_optimizer_open(&optimizer, &settings, &layout, count, &err) &&
         run_steps(&optimizer, hr_pool_team(pool, 0), request, &err);
    if (!ok)
        hr_log("%s", err.message);
    hr_optimizer_close(&optimizer);
    hr_pool_close(pool);
    json_decref(request);
    return ok ? 0 : (int)err.status;
}
