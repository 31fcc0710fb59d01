#include "lm/runtime.h"

bool hr_runtime_lay_out(hr_runtime *runtime, const char *name, hr_type type, int threads,
                        size_t cap, hr_error *err) {
    *runtime = (hr_runtime){0};
    if (!hr_model_open(&runtime->model, name, type, err) ||
        !hr_pool_open(&runtime->pool, threads, -1, err))
        return false;
    runtime->team = hr_pool_team(runtime->pool, 0);
    return !cap || hr_disk_open(&runtime->disk, runtime->model, cap, err);
}

bool hr_runtime_load(hr_runtime *runtime, const char *adapter, hr_error *err) {
    if (adapter && !hr_adapter_load(&runtime->adapter, runtime->model, adapter, runtime->team, err))
        return false;
    runtime->rank = runtime->adapter ? runtime->adapter->shape.rank : 0;
    return runtime->disk || hr_model_load(runtime->model, runtime->team, err);
}

bool hr_runtime_fit(const hr_runtime *runtime, size_t bytes, const char *advice, hr_error *err) {
    return !runtime->disk || hr_disk_load(runtime->disk, bytes, advice, runtime->team, err);
}

void hr_runtime_close(hr_runtime *runtime) {
    hr_adapter_close(runtime->adapter);
    hr_disk_close(runtime->disk);
    hr_model_close(runtime->model);
    hr_pool_close(runtime->pool);
}
