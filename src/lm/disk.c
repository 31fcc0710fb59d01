#include "lm/disk.h"

#include "lm/pass.h"
#include "lm/tiles.h"

#include <stdlib.h>

enum {
    UNPLANNED_BYTES = 8 << 20, // stacks, code that has not run yet, and small allocations
    WAVERING_BYTES = 1 << 20,  // by which what a process holds differs from run to run
};

struct hr_disk {
    hr_model *model;
    size_t cap;
    hr_read_timing timing;
    hr_reader *reader;
    hr_arena arena;
    hr_read *stages; // the outer one, and then each block
    hr_expert_cache *cache;
    int slots;
};

static bool choose_timing(hr_read_timing *timing, hr_error *err) {
    static const char *const names[] = {[HR_READS_OVERLAPPED] = "overlapped",
                                        [HR_READS_UNGUESSED] = "unguessed",
                                        [HR_READS_BLOCKING] = "blocking"};
    const char *choice = getenv("HEADRACE_READS");
    for (size_t i = 0; i < HR_COUNT(names); i++) {
        *timing = (hr_read_timing)i;
        if (!choice || !*choice || strcmp(choice, names[i]) == 0)
            return true;
    }
    return hr_reject(err, "HEADRACE_READS is '%s', but must be overlapped, unguessed or blocking",
                     choice);
}

static bool check_file(const hr_model *model, hr_error *err) {
    const hr_tiles *tiles = hr_tiles_of(&model->package);
    if (!tiles)
        return hr_reject(err,
                         "--memory needs a .tiles file, and %s is %s; make one with `headrace "
                         "convert MODEL --quant q8 -o FILE.tiles`",
                         model->package.path.text, model->package.format);
    return hr_tiles_image(tiles, &model->weights) ||
           hr_reject(err,
                     "--memory reads %s as it is stored; leave --quant out, or give it to "
                     "`headrace convert` for a new file",
                     model->package.path.text);
}

// Returns the size of the part that stays in memory.
static size_t stage_extent(const hr_model *model, int stage, size_t *offset) {
    *offset = stage == HR_OUTER_STAGE ? 0 : model->layers[stage].offset;
    if (stage == HR_OUTER_STAGE)
        return model->layers[0].offset;
    const hr_layer *layer = &model->layers[stage];
    return layer->first_expert == HR_NO_TENSOR
               ? layer->size
               : model->weights.tensors[layer->first_expert].offset - layer->offset;
}

// Returns their bytes. `memory` may be NULL.
static size_t place_stages(const hr_disk *disk, uint8_t *memory) {
    size_t used = 0;
    for (int stage = HR_OUTER_STAGE; stage < disk->model->config.blocks; stage++) {
        size_t offset, size = stage_extent(disk->model, stage, &offset);
        hr_read read = hr_tiles_read_of(offset, size, memory ? memory + used : NULL);
        if (memory)
            disk->stages[stage + 1] = read;
        used += read.size;
    }
    return used;
}

bool hr_disk_open(hr_disk **out, hr_model *model, size_t cap, hr_error *err) {
    hr_disk *disk = *out = calloc(1, sizeof *disk);
    if (!disk)
        return hr_no_memory(err);
    disk->model = model;
    disk->cap = cap;
    model->disk = disk;
    disk->stages = calloc((size_t)model->config.blocks + 1, sizeof *disk->stages);
    return (disk->stages || hr_no_memory(err)) && choose_timing(&disk->timing, err) &&
           check_file(model, err) && hr_reader_open(&disk->reader, model->package.path.text, err);
}

void hr_disk_close(hr_disk *disk) {
    if (!disk)
        return;
    hr_expert_cache_close(disk->cache);
    hr_reader_close(disk->reader);
    hr_arena_free(&disk->arena);
    disk->model->disk = NULL;
    free(disk->stages);
    free(disk);
}

static size_t whole_megabytes(size_t bytes) {
    return (bytes + 999999) / 1000000;
}

bool hr_disk_plan(const hr_disk *disk, size_t more_bytes, const char *advice, int *slots,
                  hr_error *err) {
    const hr_model *model = disk->model;
    int total = hr_expert_total(model), fewest = hr_min(total, model->config.mixture.chosen);
    size_t weights = place_stages(disk, NULL), experts = hr_expert_cache_bytes(model, fewest);
    size_t least = hr_memory_resident() + (disk->arena.base ? 0 : weights) + experts + more_bytes +
                   UNPLANNED_BYTES;
    size_t program = least - weights - experts - more_bytes;
    if (disk->cap < least)
        return hr_reject(err,
                         "--memory is too small: the least that works is %zuMB (weights that stay "
                         "%zu, one token's experts of a layer %zu, the cache of keys and buffers "
                         "%zu, the program %zu)%s%s",
                         whole_megabytes(least + WAVERING_BYTES), whole_megabytes(weights),
                         whole_megabytes(experts), whole_megabytes(more_bytes),
                         whole_megabytes(program), advice ? "; raise it, or " : "",
                         advice ? advice : "");
    // A slot's record and padding take less than a page.
    size_t more = (disk->cap - least) / (hr_expert_slot_bytes(model) + HR_READ_ALIGNMENT);
    *slots = more < (size_t)(total - fewest) ? fewest + (int)more : total;
    return true;
}

static bool read_stages(hr_disk *disk, hr_team *team, hr_error *err) {
    const hr_tiles *tiles = hr_tiles_of(&disk->model->package);
    int count = disk->model->config.blocks + 1;
    hr_arena_take(&disk->arena, place_stages(disk, NULL), 1);
    if (!hr_arena_allocate(&disk->arena, err))
        return false;
    place_stages(disk, disk->arena.base);
    for (int i = 0; i < count; i++)
        hr_reader_add(disk->reader, &disk->stages[i]);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        hr_reader_wait(disk->reader, &disk->stages[i]);
        ok = ok && hr_tiles_check_read(tiles, disk->reader, &disk->stages[i], team, err);
    }
    return ok;
}

static bool check_free(const hr_disk *disk, size_t more_bytes, hr_error *err) {
    size_t needed = more_bytes + hr_expert_cache_bytes(disk->model, disk->slots) +
                    (disk->arena.base ? 0 : place_stages(disk, NULL));
    size_t available = hr_memory_available();
    return needed <= available ||
           hr_fail(err, "this would take %zu MB, but only %zu are free; lower --memory",
                   whole_megabytes(needed), whole_megabytes(available));
}

bool hr_disk_load(hr_disk *disk, size_t more_bytes, const char *advice, hr_team *team,
                  hr_error *err) {
    hr_expert_cache_close(disk->cache);
    disk->cache = NULL;
    return hr_disk_plan(disk, more_bytes, advice, &disk->slots, err) &&
           check_free(disk, more_bytes, err) &&
           (disk->arena.base || read_stages(disk, team, err)) &&
           hr_expert_cache_open(&disk->cache, disk->model, disk->reader, disk->slots, disk->timing,
                                err);
}

const uint8_t *hr_disk_stage(const hr_disk *disk, int stage) {
    const hr_read *read =
        &disk->stages[stage == HR_OUTER_STAGE ? 0 : 1 + stage % disk->model->config.blocks];
    return read->buffer + read->skip;
}

hr_expert_cache *hr_disk_cache(const hr_disk *disk) {
    return disk->cache;
}

hr_reader *hr_disk_reader(const hr_disk *disk) {
    return disk->reader;
}

size_t hr_disk_cap(const hr_disk *disk) {
    return disk->cap;
}

int hr_disk_slots(const hr_disk *disk) {
    return disk->slots;
}
