#include "task/go/open.h"

#include "run/checkpoint.h"
#include "run/folder.h"

// A live run may remove a checkpoint between the look-up and the read.
enum { TRIES_ON_A_LIVE_RUN = 5 };

const char *const hr_go_architecture_names[] = {[HR_GO_FAST] = "fast", [HR_GO_ZERO] = "zero", NULL};

json_t *hr_go_identity_of(const hr_go_shape *shape) {
    return json_pack("{s:i,s:f,s:s,s:i,s:i,s:i,s:b}", "go.size", shape->size, "go.komi",
                     (double)shape->komi, "network.architecture",
                     hr_go_architecture_names[shape->architecture], "network.blocks", shape->blocks,
                     "network.channels", shape->channels, "input planes", shape->planes,
                     "value for Black", shape->value_for_black);
}

static bool read_shape(const json_t *identity, hr_go_shape *shape, hr_error *err) {
    const char *task = hr_json_string_at(identity, "task"), *architecture;
    if (task && strcmp(task, "go") != 0)
        return hr_reject(err, "it is a run of the task %s; name one of the task go", task);
    double komi;
    int for_black;
    if (json_unpack((json_t *)identity, "{s:i,s:F,s:s,s:i,s:i,s:i,s:b}", "go.size", &shape->size,
                    "go.komi", &komi, "network.architecture", &architecture, "network.blocks",
                    &shape->blocks, "network.channels", &shape->channels, "input planes",
                    &shape->planes, "value for Black", &for_black) != 0)
        return hr_reject(err, "its run.json does not describe a network; restore that file");
    shape->komi = (float)komi;
    shape->value_for_black = for_black;
    shape->architecture =
        strcmp(architecture, hr_go_architecture_names[HR_GO_ZERO]) ? HR_GO_FAST : HR_GO_ZERO;
    return true;
}

// It takes a millisecond or two, so it asks no role for its core.
static bool read_values(const hr_go_network *network, float *values, hr_safetensors *file,
                        hr_error *err) {
    hr_pool *pool = NULL;
    bool ok = hr_pool_open(&pool, 1, -1, err) &&
              hr_weights_read(&network->weights, values, file, hr_pool_team(pool, 0), err);
    hr_pool_close(pool);
    return ok;
}

bool hr_go_read_published(const hr_go_network *network, float *values, const hr_buf *weights,
                          hr_error *err) {
    hr_safetensors *file = NULL;
    bool ok = hr_safetensors_open_bytes(&file, weights->data, weights->size,
                                        "the published weights", err) &&
              read_values(network, values, file, err);
    hr_safetensors_close(file);
    return ok;
}

bool hr_go_open_blank(hr_go_network *network, const json_t *identity, hr_error *err) {
    *network = (hr_go_network){0};
    hr_go_shape shape = {0};
    return read_shape(identity, &shape, err) && hr_go_network_plan(network, shape, err) &&
           hr_weights_allocate(&network->weights, err);
}

bool hr_go_open_published(hr_go_network *network, const json_t *identity, const hr_buf *weights,
                          hr_error *err) {
    return hr_go_open_blank(network, identity, err) &&
           hr_go_read_published(network, (float *)network->weights.data, weights, err);
}

bool hr_go_open_trained(hr_go_network *network, const hr_trained *trained, hr_error *err) {
    hr_safetensors *file = NULL;
    bool ok = hr_go_open_blank(network, trained->identity, err) &&
              hr_safetensors_open(&file, trained->weights.text, err) &&
              read_values(network, (float *)network->weights.data, file, err);
    hr_safetensors_close(file);
    return ok;
}

static bool open_run(hr_go_network *network, const char *folder, hr_error *err) {
    hr_run_record record;
    hr_go_shape shape;
    bool ok = hr_run_record_load(&record, folder, err) &&
              (read_shape(record.identity, &shape, err) || hr_fail_in(err, "%s", folder));
    hr_trained trained = {.identity = record.identity};
    bool opened = false;
    for (int tries = hr_run_is_locked(folder) ? TRIES_ON_A_LIVE_RUN : 1;
         ok && !opened && tries--;) {
        hr_go_network_free(network);
        opened = hr_checkpoint_find(folder, "last", &trained.weights, &trained.step, err) &&
                 hr_go_open_trained(network, &trained, err);
    }
    json_decref(record.identity);
    return opened;
}

bool hr_go_open_network(hr_go_network *network, const char *net, hr_error *err) {
    *network = (hr_go_network){0};
    if (!hr_folder_exists(net))
        return hr_go_network_load(network, net, err);
    if (hr_run_exists(net))
        return open_run(network, net, err);
    hr_path file = hr_path_join(net, HR_GO_EXPORTED_FILE);
    if (!hr_file_exists(file.text))
        return hr_reject(err,
                         "%s has neither run.json nor " HR_GO_EXPORTED_FILE
                         "; name a run folder, an exported network or a Leela Zero file",
                         net);
    return hr_go_network_load(network, file.text, err);
}
