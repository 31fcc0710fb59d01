// What a learner outside is told, and what it cannot train.
#include "task/agent/agent.h"
#include "task/agent/arrays.h"

static bool is_in_jax(const char *family) {
    return strcmp(family, "llama") == 0 || strcmp(family, "qwen2") == 0 ||
           strcmp(family, "qwen3") == 0;
}

static bool check_axis(const char *axis, int64_t devices, const char *what, int size,
                       hr_error *err) {
    if (devices == 0 || size % devices == 0)
        return true;
    hr_buf divisors = {0};
    for (int n = 1; n <= hr_min(size, 256); n++)
        if (size % n == 0)
            hr_buf_printf(&divisors, "%s%d", n > 1 ? ", " : "", n);
    hr_error_set(err, HR_BAD_INPUT,
                 "learn.mesh.%s is %d, which does not divide %s, %d; set it to one of %s", axis,
                 (int)devices, what, size, hr_buf_text(&divisors));
    hr_buf_free(&divisors);
    return false;
}

static bool check_mesh(const hr_run_config *config, const hr_lm_config *model, hr_error *err) {
    int64_t tensor = config->jax.tensor;
    return check_axis("tensor", tensor, "the model's heads of keys and values",
                      model->shape.kv_heads, err) &&
           check_axis("tensor", tensor, "the model's feed-forward width", model->ffn, err) &&
           check_axis("tensor", tensor, "the rows of the least bucket", HR_LEAST_BUCKET, err) &&
           check_axis("data", config->jax.data, "the model's width", model->hidden, err);
}

bool hr_agent_check_outside(const hr_trainee *trainee, const hr_method *method, hr_error *err) {
    const hr_model *model = trainee->model;
    const char *family = model->config.family->model_type, *name = model->package.path.text;
    if (hr_method_has_critic(method))
        return hr_reject(err,
                         "ppo's value head trains only with learn.backend: c; use that, or another "
                         "learn.algorithm and learn.advantage, such as grpo's");
    if (trainee->config->backend != HR_BACKEND_JAX)
        return true;
    if (!is_in_jax(family))
        return hr_reject(err,
                         "%s is a %s model, and JAX trains llama, qwen2 and qwen3; choose one of "
                         "those, or learn.backend: c",
                         name, family);
    if (!check_mesh(trainee->config, &model->config, err))
        return false;
    return strcmp(model->package.format, "safetensors") == 0 ||
           hr_reject(
               err,
               "%s is a %s file, and JAX reads safetensors; set `model` to the folder or hub id "
               "that it was made from",
               name, model->package.format);
}

static json_t *describe_method(const hr_method *method) {
    static const char *const importances[] = {[HR_IMPORTANCE_TRUNCATE] = "truncate",
                                              [HR_IMPORTANCE_MASK] = "mask",
                                              [HR_IMPORTANCE_OFF] = "off"};
    return json_pack("{ss ss ss sf sf sf sf sf sf}", "ratio",
                     method->ratio == HR_EPISODE_RATIO ? "episode" : "token", "clip",
                     method->clip == HR_CLIP_WEIGHT ? "weight" : "objective", "importance",
                     importances[method->importance], "clip_low", method->clip_low, "clip_high",
                     method->clip_high, "importance_min", method->importance_min, "importance_max",
                     method->importance_max, "kl_coef", method->kl_coef, "entropy_coef",
                     method->entropy_coef);
}

static json_t *describe_geometry(const hr_lm_config *config) {
    json_t *windows = json_array();
    for (int i = 0; i < config->layers; i++)
        json_array_append_new(windows, json_integer(config->sliding[i] ? config->window : 0));
    return json_pack("{si si si si si si si sf sb sb sb so so}", "layers", config->layers, "hidden",
                     config->hidden, "ffn", config->ffn, "vocab", config->vocab, "heads",
                     config->shape.heads, "kv_heads", config->shape.kv_heads, "head_dim",
                     config->shape.head_dim, "epsilon", (double)config->epsilon, "tied",
                     config->tied, "head_norms", config->family->head_norms, "gelu",
                     config->nonlinearity == HR_GELU_TANH, "frequencies",
                     hr_json_floats(config->frequencies, (size_t)config->shape.head_dim / 2),
                     "windows", windows);
}

json_t *hr_agent_describe_model(const hr_trainee *trainee, const hr_method *method) {
    const hr_model *model = trainee->model;
    const hr_adapter *adapter = trainee->adapter;
    const char *path = model->package.path.text;
    return json_pack(
        "{so ss so so so so}", "path", hr_json_text(path, strlen(path)), "family",
        model->config.family->model_type, "geometry", describe_geometry(&model->config), "tensors",
        hr_weights_shapes(&model->weights), "lora",
        adapter ? json_pack("{si sf so}", "rank", adapter->shape.rank, "scale",
                            (double)adapter->scale, "targets", hr_adapter_targets(adapter))
                : json_null(),
        "method", describe_method(method));
}
