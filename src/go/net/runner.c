#include "go/net/flow.h"
#include "go/net/prepared.h"

#include <math.h>
#include <stdlib.h>

struct hr_go_runner {
    hr_go_shape shape;
    hr_go_flow flow;
    int batch;
    hr_arena arena;
};

// With room for almost two batches, no count leaves a slow remainder.
static hr_go_flow take_flow(hr_arena *arena, const hr_go_shape *shape, int size) {
    return hr_go_flow_take(arena, shape, size, 2 * hr_go_flow_best_boards(shape, size) - 1, false);
}

size_t hr_go_runner_bytes(const hr_go_network *network, int size) {
    hr_arena arena = {0};
    take_flow(&arena, &network->shape, size);
    return arena.used;
}

bool hr_go_runner_open(hr_go_runner **out, const hr_go_network *network, int size, hr_error *err) {
    *out = NULL;
    if (!hr_go_network_check_size(network, size, err))
        return false;
    hr_go_runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return hr_no_memory(err);
    runner->shape = network->shape;
    runner->batch = hr_go_flow_best_boards(&network->shape, size);
    take_flow(&runner->arena, &runner->shape, size);
    if (!hr_arena_allocate(&runner->arena, err)) {
        free(runner);
        return false;
    }
    runner->flow = take_flow(&runner->arena, &runner->shape, size);
    *out = runner;
    return true;
}

void hr_go_runner_close(hr_go_runner *runner) {
    if (runner)
        hr_arena_free(&runner->arena);
    free(runner);
}

int hr_go_runner_batch(const hr_go_runner *runner) {
    return runner->batch;
}

// The logits that `zero` lacks stay 0.
static void report(const hr_go_flow *flow, const hr_go_logits *logits, bool ownership,
                   hr_go_output *output) {
    memcpy(output->logits, logits->policy, (flow->points + 1) * sizeof(float));
    output->value = tanhf(logits->value);
    output->lead = logits->lead * hr_go_lead_unit(flow->size);
    for (int point = 0; ownership && point < flow->points; point++)
        output->ownership[point] = tanhf(logits->ownership[point]);
}

void hr_go_run(hr_go_runner *runner, const hr_go_prepared *prepared, const hr_go_input *inputs,
               const uint8_t *symmetries, int count, bool ownership, hr_go_output *outputs) {
    const hr_go_flow *flow = &runner->flow;
    for (int first = 0, boards; first < count; first += boards) {
        boards = count - first < 2 * runner->batch ? count - first : runner->batch;
        for (int i = 0; i < boards; i++)
            hr_go_flow_put(flow, i, &inputs[first + i], symmetries ? symmetries[first + i] : 0);
        hr_go_flow_forward(flow, prepared->layers, boards, ownership);
        for (int i = 0; i < boards; i++)
            report(flow, &flow->slots[i].logits, ownership, &outputs[first + i]);
    }
}
