// A connection to a server that evaluates positions, such as one with an accelerator.
// docs/jax.md has the protocol. One thread uses it.
#ifndef HR_GO_REMOTE_H
#define HR_GO_REMOTE_H

#include "go/network.h"

// Start from {.address, .shape, .fd = -1}.
typedef struct {
    const char *address; // HOST:PORT
    const hr_go_shape *shape;
    int fd;
    uint64_t keys[2]; // of the weights that the server holds for this connection
    int newest;
    hr_buf message;
} hr_go_remote;

bool hr_go_remote_connect(hr_go_remote *remote, hr_error *err);
// As hr_go_run, without ownership. `weights` are safetensors, sent once for each `key`, which is
// not 0. After a failure it must connect again.
bool hr_go_remote_run(hr_go_remote *remote, uint64_t key, const hr_buf *weights,
                      const hr_go_input *inputs, const uint8_t *symmetries, int count,
                      hr_go_output *outputs, hr_error *err);
void hr_go_remote_close(hr_go_remote *remote);

// The input as a network sees it under the symmetry: a bit for each plane of each point. Returns
// what fills the komi's plane.
float hr_go_turn_input(const hr_go_input *input, int size, int symmetry, int32_t *planes);
// What a network elsewhere must know. NULL if memory ran out.
json_t *hr_go_describe_shape(const hr_go_shape *shape);

#endif
