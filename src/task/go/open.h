// Where Go networks come from: a command's NET, a run's checkpoint, or the bytes that actors get.
#ifndef HR_TASK_GO_OPEN_H
#define HR_TASK_GO_OPEN_H

#include "go/network.h"
#include "run/task.h"

#define HR_GO_EXPORTED_FILE "network.safetensors"

// `net` is a run folder, live or finished, which gives its last checkpoint; a folder that `export`
// wrote; or a file. Free the network even after a failure, here and below.
bool hr_go_open_network(hr_go_network *network, const char *net, hr_error *err);
bool hr_go_open_trained(hr_go_network *network, const hr_trained *trained, hr_error *err);
bool hr_go_open_published(hr_go_network *network, const json_t *identity, const hr_buf *weights,
                          hr_error *err);
// The network of a run's identity, with values of 0.
bool hr_go_open_blank(hr_go_network *network, const json_t *identity, hr_error *err);
// Into `values`, which has the network's layout.
bool hr_go_read_published(const hr_go_network *network, float *values, const hr_buf *weights,
                          hr_error *err);

// What a run records of its network. The caller owns it.
json_t *hr_go_identity_of(const hr_go_shape *shape);

// By hr_go_architecture, and ending in NULL.
extern const char *const hr_go_architecture_names[];

#endif
