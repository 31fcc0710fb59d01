// go_random_network OUT fast|zero SIZE KOMI: writes a tiny network of random weights.
#include "base/log.h"
#include "base/random.h"
#include "go/network.h"

#include <stdlib.h>
#include <string.h>

static bool write_network(hr_go_shape shape, const char *path, hr_error *err) {
    hr_go_network network = {0};
    float *values = NULL;
    bool ok = hr_go_network_plan(&network, shape, err) &&
              ((values = calloc(1, network.weights.size)) || hr_no_memory(err));
    if (ok) {
        // A new network's heads are zero, and would see no difference between moves.
        hr_go_network_initialize(&network, values, 1);
        hr_random random = {1};
        for (size_t i = 0; i < network.weights.size / sizeof *values; i++)
            values[i] += 0.04F * ((float)hr_random_uniform(&random) - 0.5F);
        ok = hr_go_network_save(&network, values, HR_F32, path, err);
    }
    free(values);
    hr_go_network_free(&network);
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        hr_log("usage: go_random_network OUT fast|zero SIZE KOMI");
        return HR_BAD_INPUT;
    }
    hr_go_shape shape = {.architecture = strcmp(argv[2], "zero") == 0 ? HR_GO_ZERO : HR_GO_FAST,
                         .blocks = 1,
                         .channels = 16,
                         .size = (int)strtol(argv[3], NULL, 10),
                         .komi = strtof(argv[4], NULL)};
    hr_error err;
    bool ok = hr_kernels_init(&err) && write_network(shape, argv[1], &err);
    if (!ok)
        hr_log("%s", err.message);
    return ok ? 0 : (int)err.status;
}
