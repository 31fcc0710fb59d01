#include "lm/blank.h"

#include "base/random.h"

#include <dirent.h>
#include <math.h>
#include <strings.h>

static const double default_deviation = 0.02;

static bool names_weights(const char *name) {
    static const char *const marks[] = {".safetensors", ".bin",  ".pt", ".ckpt", ".gguf",
                                        ".tiles",       ".onnx", ".h5", ".npz",  ".msgpack"};
    for (size_t i = 0; i < HR_COUNT(marks); i++)
        if (strcasestr(name, marks[i]))
            return true;
    return false;
}

bool hr_is_blank_folder(const char *path) {
    DIR *folder = hr_file_exists(hr_path_join(path, "config.json").text) ? opendir(path) : NULL;
    if (!folder)
        return false;
    const struct dirent *entry = readdir(folder);
    while (entry && !names_weights(entry->d_name))
        entry = readdir(folder);
    bool blank = !entry;
    closedir(folder);
    return blank;
}

typedef struct {
    const hr_tensor *tensor;
    int first; // of the panels
    float *tiles;
    uint64_t seed;
    double deviation;
    int64_t zero_row; // or -1
} draw;

// Box and Muller's transform. Each row has a key, so the threads do not matter.
static void draw_panel(void *context, int panel, int thread) {
    (void)thread;
    const draw *job = context;
    int cols = job->tensor->cols, first = (job->first + panel) * HR_PANEL;
    for (int row = first; row < hr_min(first + HR_PANEL, job->tensor->rows); row++) {
        float *values = job->tiles + (size_t)panel * HR_PANEL * cols + (row - first);
        hr_random random = {hr_random_key(job->seed, (uint64_t)row)};
        for (int col = 0; col < cols && row != job->zero_row; col += 2) {
            double radius = job->deviation * sqrt(-2 * log(1 - hr_random_uniform(&random)));
            double angle = 2 * M_PI * hr_random_uniform(&random);
            values[(size_t)col * HR_PANEL] = (float)(radius * cos(angle));
            if (col + 1 < cols)
                values[(size_t)(col + 1) * HR_PANEL] = (float)(radius * sin(angle));
        }
    }
}

static bool read_config(const hr_model *model, double *deviation, int64_t *pad, hr_error *err) {
    json_t *config;
    if (!hr_lm_config_text_model(&config, model->package.config, err))
        return false;
    const json_t *range = json_object_get(config, "initializer_range");
    const json_t *token = json_object_get(config, "pad_token_id");
    *deviation = range && !json_is_null(range) ? json_number_value(range) : default_deviation;
    // GPT-2's table has no row for padding.
    *pad = json_is_integer(token) && model->config.rotary ? json_integer_value(token) : -1;
    json_decref(config);
    return *deviation > 0 ||
           hr_reject(err, "%s/config.json: initializer_range must be a number above 0, like 0.02",
                     model->package.path.text);
}

typedef struct {
    const hr_model *model;
    hr_team *team;
    double deviation;
    int64_t pad;
} drawer;

static bool draw_panels(void *context, const hr_tensor *tensor, int first, int count, uint8_t *out,
                        hr_error *err) {
    (void)err;
    const drawer *self = context;
    const hr_model *model = self->model;
    size_t index = (size_t)(tensor - model->weights.tensors);
    float *values = (float *)out;
    if (tensor->rows == 0) {
        bool one = strstr(tensor->name, ".weight") && !model->config.family->norms_add_one;
        for (int col = 0; col < tensor->cols; col++)
            values[col] = one;
        return true;
    }
    // GPT-2 shrinks what each block adds to the stream.
    double shrink = strstr(tensor->name, ".c_proj.") ? sqrt(2.0 * model->config.layers) : 1;
    draw job = {tensor,
                first,
                values,
                hr_random_key(model->seed, index),
                self->deviation / shrink,
                (int)index == model->embedding ? self->pad : -1};
    hr_team_run(self->team, count, draw_panel, &job);
    return true;
}

bool hr_blank_fill(hr_model *model, hr_team *team, hr_error *err) {
    drawer self = {.model = model, .team = team};
    bool ok = read_config(model, &self.deviation, &self.pad, err);
    for (size_t i = 0; ok && i < model->weights.count; i++) {
        const hr_tensor *tensor = &model->weights.tensors[i];
        ok = draw_panels(&self, tensor, 0, hr_tensor_panels(tensor),
                         model->weights.data + tensor->offset, err);
    }
    return ok;
}

bool hr_blank_stream(const hr_model *model, hr_team *team, hr_piece_fn *take, void *taker,
                     hr_error *err) {
    drawer self = {.model = model, .team = team};
    return read_config(model, &self.deviation, &self.pad, err) &&
           hr_weights_stream(&model->weights, draw_panels, &self, take, taker, err);
}
