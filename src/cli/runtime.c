#include "cli/runtime.h"

#include "base/size.h"
#include "lm/export_mark.h"

bool hr_args_threads(const hr_args *args, int *threads, hr_error *err) {
    int64_t count = hr_core_count();
    bool ok = hr_args_integer(args, "threads", 1, HR_MAX_THREADS, &count, err);
    *threads = (int)count;
    return ok;
}

static bool read_quant(const hr_args *args, hr_type *type, hr_error *err) {
    static const hr_type offered[] = {HR_F32, HR_BF16, HR_Q8, HR_Q4};
    const char *name = hr_args_text(args, "quant");
    *type = HR_AS_STORED;
    for (size_t i = 0; name && i < HR_COUNT(offered); i++)
        if (strcmp(name, hr_types[offered[i]].name) == 0)
            *type = offered[i];
    return !name || *type != HR_AS_STORED ||
           hr_reject(err, "--quant is '%s', but must be f32, bf16, q8 or q4", name);
}

static bool check_memory(const hr_model *model, hr_error *err) {
    size_t available = hr_memory_available();
    return model->weights.size <= available ||
           hr_fail(err, "the weights need %.1f GiB, but only %.1f are free; try %s",
                   hr_gibibytes(model->weights.size), hr_gibibytes(available),
                   hr_is_quantized(hr_model_type(model)) ? "a smaller model" : "--quant q8");
}

bool hr_args_memory(const hr_args *args, size_t *cap, hr_error *err) {
    const char *text = hr_args_text(args, "memory");
    int64_t bytes = INT64_MAX;
    if (text && (!hr_parse_size(text, &bytes) || bytes == 0))
        return hr_reject(
            err, "--memory is '%s', but must be a size such as 500MB or 1.5GiB, or off", text);
    // Elsewhere 0 is no limit, but here it is too small, and is told the least that works.
    *cap = bytes < INT64_MAX ? (size_t)bytes : text && text[0] == '0';
    return true;
}

bool hr_runtime_open_unloaded(hr_runtime *runtime, const hr_args *args, hr_error *err) {
    *runtime = (hr_runtime){0};
    int threads;
    hr_type type;
    size_t cap;
    return hr_args_threads(args, &threads, err) && hr_args_memory(args, &cap, err) &&
           read_quant(args, &type, err) &&
           hr_runtime_lay_out(runtime, args->subject, type, threads, cap, err);
}

bool hr_runtime_open(hr_runtime *runtime, const hr_args *args, hr_error *err) {
    return hr_runtime_open_unloaded(runtime, args, err) &&
           (runtime->disk || check_memory(runtime->model, err)) &&
           hr_runtime_load(runtime, hr_args_text(args, "adapter"), err);
}

bool hr_runtime_open_engine(const hr_runtime *runtime, hr_engine **out, const hr_engine_plan *plan,
                            size_t other_bytes, const char *advice, hr_error *err) {
    size_t bytes = hr_engine_bytes(runtime->model, plan, hr_team_threads(runtime->team));
    if (!hr_runtime_fit(runtime, bytes + other_bytes, advice, err) ||
        !hr_engine_open(out, runtime->model, plan, runtime->team, err))
        return false;
    hr_engine_set_weights(*out, runtime->adapter, 0);
    return true;
}

bool hr_runtime_chat(const hr_runtime *runtime, const hr_args *args, hr_chat **out, hr_error *err) {
    const hr_package *package = &runtime->model->package;
    const char *adapter = hr_args_text(args, "adapter");
    const char *folder = adapter ? adapter : package->path.text;
    hr_path template = hr_path_join(folder, "chat_template.jinja");
    json_t *exported;
    bool ok = hr_export_mark_load(folder, &exported, err);
    hr_chat_options options = {.template_path = hr_args_text(args, "chat-template"),
                               .template_args = json_object_get(exported, "template_args")};
    if (!options.template_path && adapter && hr_file_exists(template.text))
        options.template_path = template.text;
    ok = ok && hr_package_chat(package, out, &options, err);
    json_decref(exported);
    return ok;
}
