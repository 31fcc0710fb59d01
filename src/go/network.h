// The Go networks. Neither normalises over a batch, so a position's output and gradient depend on
// no other position; imported batch statistics are folded into the weights.
#ifndef HR_GO_NETWORK_H
#define HR_GO_NETWORK_H

#include "go/board.h"
#include "nn/weights.h"

typedef enum { HR_GO_FAST, HR_GO_ZERO } hr_go_architecture;

typedef struct {
    hr_go_architecture architecture;
    int blocks, channels;
    int size;             // that it was trained on. `fast` plays on any, and `zero` on no other
    float komi;           // likewise; `zero` is not told of another
    int planes;           // 0 is the architecture's own; 18 for a `zero` from Leela Zero
    bool value_for_black; // inside a `zero` of Leela Zero's format 2; outputs are as for any other
} hr_go_shape;

// The share of a value that may go by the lead. `zero` knows none, so any would only shrink it.
static inline float hr_go_lead_share(const hr_go_shape *shape, double wanted) {
    return shape->architecture == HR_GO_FAST ? (float)wanted : 0;
}

// Owns its weights, which are all f32.
typedef struct {
    hr_go_shape shape;
    hr_weights weights;
} hr_go_network;

// Checks the shape and adds the tensors, but allocates none. Free it even after a failure.
bool hr_go_network_plan(hr_go_network *network, hr_go_shape shape, hr_error *err);
void hr_go_network_free(hr_go_network *network);
// Whether it can play on this size.
bool hr_go_network_check_size(const hr_go_network *network, int size, hr_error *err);
// `values` has the layout of network->weights, here and below.
void hr_go_network_initialize(const hr_go_network *network, float *values, uint64_t seed);

// An exported network or a Leela Zero file. Free it even after a failure.
bool hr_go_network_load(hr_go_network *network, const char *path, hr_error *err);
// As safetensors in f32 or bf16, with the shape and a format version in its metadata.
bool hr_go_network_save(const hr_go_network *network, const float *values, hr_type type,
                        const char *path, hr_error *err);
// Only a `zero`. A path that ends in .gz is compressed.
bool hr_go_network_save_leela(const hr_go_network *network, const float *values, const char *path,
                              hr_error *err);

// What a network sees of a position, for the side to move.
typedef struct {
    uint32_t planes[HR_GO_MAX_POINTS]; // a bit for each plane
    float komi;                        // in the mover's favour
    uint32_t flags;                    // what holds for the whole board
} hr_go_input;

void hr_go_input_of(const hr_go_shape *shape, const hr_go_board *board, hr_go_input *input);
// Equal for equal inputs.
uint64_t hr_go_input_key(const hr_go_input *input, int size);

// Weights made ready for one board size. Any number of threads may use them while none updates.
typedef struct hr_go_prepared hr_go_prepared;

// The network must outlive it. Close accepts NULL, here and below.
bool hr_go_prepared_open(hr_go_prepared **out, const hr_go_network *network, int size,
                         hr_error *err);
void hr_go_prepared_close(hr_go_prepared *prepared);
// Keeps no pointer to the values. Call one of them before the first use. The first multiplies in 16
// bits where that is faster (nn/conv.h), and the second in f32, as training does.
void hr_go_prepared_update(hr_go_prepared *prepared, const float *values);
void hr_go_prepared_update_exactly(hr_go_prepared *prepared, const float *values);
size_t hr_go_prepared_bytes(const hr_go_network *network, int size);

// For the side to move, and on the board as it was given, whatever the symmetry.
typedef struct {
    float logits[HR_GO_MAX_MOVES];
    float value;                       // the chance of a win less that of a loss
    float lead;                        // in points. With `ownership`, 0 for `zero`
    float ownership[HR_GO_MAX_POINTS]; // from -1 to 1
} hr_go_output;

// One thread's buffers. They serve any prepared weights of the same shape and size.
typedef struct hr_go_runner hr_go_runner;

bool hr_go_runner_open(hr_go_runner **out, const hr_go_network *network, int size, hr_error *err);
void hr_go_runner_close(hr_go_runner *runner);
size_t hr_go_runner_bytes(const hr_go_network *network, int size);
// The least count that runs at about full speed.
int hr_go_runner_batch(const hr_go_runner *runner);
// Any count. `symmetries` may be NULL. The ownership is computed only if it is asked for.
void hr_go_run(hr_go_runner *runner, const hr_go_prepared *prepared, const hr_go_input *inputs,
               const uint8_t *symmetries, int count, bool ownership, hr_go_output *outputs);

#endif
