#include "engine/estimate.h"

#include "base/clock.h"
#include "lm/disk.h"
#include "lm/tiles.h"
#include "lm/traffic.h"

#include <math.h>

enum { MOST_BYTES = 128 << 20, JOBS_A_LAYER = 4, ROUNDS = 3, READS_AT_ONCE = 8 };
static const double least_seconds = 0.01, disk_seconds = 0.2;

typedef struct {
    hr_arena arena;
    hr_linear linear;
    hr_linear_io io;
    size_t bytes, count; // of the matrices
    uint8_t *weights;
} products;

// Of the size of the model's mean job, so that the waits between jobs count as they would. Together
// they are as large as the model, or larger than any cache, or what a cap has room for.
static void lay_out(products *self, const hr_model *model, size_t most) {
    hr_type type = hr_model_type(model);
    int cols = model->config.hidden;
    size_t all = hr_traffic_bytes(model).all, panel = hr_panel_bytes(type, cols);
    size_t job = all / (JOBS_A_LAYER * (size_t)model->config.layers + 1);
    size_t panels = (job < most / 2 ? job : most / 2) / panel + 1;
    self->bytes = panels * panel;
    self->count =
        hr_max(1, (int)((model->weights.size < most ? model->weights.size : most) / self->bytes));
    self->weights = hr_arena_take(&self->arena, self->count, self->bytes);
    self->linear = (hr_linear){.parts = {{.weight = {.type = type, (int)panels * HR_PANEL, cols}}},
                               .count = 1};
    self->io.rows = 1;
    self->io.in = hr_view_take(&self->arena, 1, cols);
    self->io.out = hr_view_take(&self->arena, 1, (int)panels * HR_PANEL);
    self->io.quantized = hr_quantized_take(&self->arena, 1, cols);
}

static double time_round(products *self, hr_team *team) {
    double start = hr_now();
    size_t done = 0;
    for (; done < self->count || hr_now() < start + least_seconds; done++) {
        self->linear.parts[0].weight.data = self->weights + done % self->count * self->bytes;
        hr_linear_forward(team, &self->linear, &self->io);
    }
    return (double)(done * self->bytes) / (hr_now() - start);
}

static bool measure_memory(const hr_model *model, hr_team *team, double *rate, hr_error *err) {
    products self = {0};
    size_t room =
        model->disk ? (hr_disk_cap(model->disk) - hr_memory_resident()) / 4 * 3 : SIZE_MAX;
    size_t most = room < MOST_BYTES ? room : MOST_BYTES;
    lay_out(&self, model, most);
    if (!hr_arena_allocate(&self.arena, err))
        return false;
    lay_out(&self, model, most);
    memset(self.weights, 0, self.count * self.bytes); // or all pages would be one
    hr_team_enter(team);
    for (int round = 0; round < ROUNDS; round++)
        *rate = fmax(*rate, time_round(&self, team));
    hr_team_leave(team);
    hr_arena_free(&self.arena);
    return true;
}

static hr_read read_of_expert(const hr_model *model, int64_t turn, uint8_t *buffer) {
    const hr_lm_config *config = &model->config;
    int layer = (int)(turn % config->blocks),
        expert = (int)(turn / config->blocks % config->mixture.count);
    while (!config->sparse[layer])
        layer = (layer + 1) % config->blocks;
    size_t offset, size = hr_expert_extent(model, layer, expert, &offset);
    return hr_tiles_read_of(offset, size, buffer);
}

static bool measure_disk(const hr_model *model, double *rate, hr_error *err) {
    hr_reader *reader = hr_disk_reader(model->disk);
    size_t slot = hr_expert_slot_bytes(model), bytes = 0;
    int count = hr_min(READS_AT_ONCE, model->config.mixture.chosen + 1);
    hr_arena arena = {0};
    hr_arena_take(&arena, count, slot);
    if (!hr_arena_allocate(&arena, err))
        return false;
    memset(arena.base, 0, count * slot);
    hr_read reads[READS_AT_ONCE] = {0};
    double start = hr_now();
    bool ok = true;
    for (int64_t turn = 0; ok && hr_now() < start + disk_seconds; turn++) {
        hr_read *read = &reads[turn % count];
        hr_reader_wait(reader, read);
        ok = hr_reader_check(reader, read, err);
        *read = read_of_expert(model, turn, arena.base + turn % count * slot);
        hr_reader_add(reader, read);
        bytes += read->size;
    }
    for (int i = 0; i < count; i++)
        hr_reader_wait(reader, &reads[i]);
    *rate = (double)bytes / (hr_now() - start);
    hr_arena_free(&arena);
    return ok;
}

bool hr_estimate_decode(hr_estimate *estimate, const hr_model *model, int slots, hr_team *team,
                        hr_error *err) {
    *estimate = (hr_estimate){0};
    hr_traffic traffic = hr_traffic_bytes(model);
    int total = hr_expert_total(model);
    bool reads = model->disk && slots < total;
    if (!measure_memory(model, team, &estimate->memory_rate, err) ||
        (reads && !measure_disk(model, &estimate->disk_rate, err)))
        return false;
    if (reads)
        estimate->disk_bytes = (double)traffic.experts * (total - slots) / total;
    double computing_s = (double)traffic.all / estimate->memory_rate;
    estimate->tokens_per_s =
        1 / fmax(computing_s, reads ? estimate->disk_bytes / estimate->disk_rate : 0);
    return true;
}
