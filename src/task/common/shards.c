#include "task/common/shards.h"

enum { NO_LAYER = -1 };

static hr_cover cover_of(const hr_shards *shards, int layer) {
    const hr_layer *bytes = &shards->model->layers[layer];
    return hr_stripes_cover(&shards->stripes, bytes->offset, bytes->size);
}

static hr_shard_slot take_slot(hr_shards *shards, hr_cover cover) {
    return (hr_shard_slot){.cover = cover,
                           .weights = hr_arena_take(&shards->arena, cover.size, 1),
                           .gradient =
                               shards->trains ? hr_arena_take(&shards->arena, cover.size, 1) : NULL,
                           .layer = NO_LAYER};
}

static void lay_out(hr_shards *shards) {
    const hr_model *model = shards->model;
    size_t end = model->weights.size;
    hr_cover widest = {0};
    for (int i = 0; i < model->config.layers; i++)
        if (cover_of(shards, i).size > widest.size)
            widest = cover_of(shards, i);
    shards->outer =
        take_slot(shards, hr_stripes_cover(&shards->stripes, 0, model->layers[0].offset));
    shards->extra =
        take_slot(shards, hr_stripes_cover(&shards->stripes, end, shards->layout->size - end));
    for (size_t i = 0; i < HR_COUNT(shards->layers); i++)
        shards->layers[i] = take_slot(shards, widest);
    if (shards->trains)
        shards->scratch = hr_arena_take(&shards->arena, shards->stripes.scratch, 1);
}

size_t hr_shards_plan(hr_shards *shards, hr_comm *comm, const hr_model *model, hr_weights *layout,
                      bool trains) {
    *shards = (hr_shards){.model = model,
                          .layout = layout,
                          .stripes = hr_stripes_of(comm, layout->size),
                          .trains = trains,
                          .last_layer = NO_LAYER};
    layout->spread.held = shards->stripes.held;
    lay_out(shards);
    return shards->stripes.held + shards->arena.used;
}

static bool keep_piece(void *context, size_t offset, const void *bytes, size_t size,
                       hr_error *err) {
    (void)err;
    hr_shards *shards = context;
    hr_stripes_keep(&shards->stripes, shards->layout->data, offset, bytes, size);
    return true;
}

static void gather(hr_shards *shards, hr_shard_slot *slot) {
    slot->busy =
        hr_stripes_gather(&shards->stripes, shards->layout->data, slot->cover, slot->weights);
}

bool hr_shards_load(hr_shards *shards, hr_team *team, hr_error *err) {
    if (!hr_weights_allocate(shards->layout, err) ||
        !hr_model_stream(shards->model, team, keep_piece, shards, err) ||
        !hr_arena_allocate(&shards->arena, err))
        return false;
    lay_out(shards);
    if (!shards->trains) {
        gather(shards, &shards->outer);
        hr_comm_wait(shards->stripes.comm, shards->outer.busy);
    }
    return true;
}

void hr_shards_close(hr_shards *shards) {
    hr_arena_free(&shards->arena);
}

static hr_shard_slot *ask_for(hr_shards *shards, int layer) {
    hr_shard_slot *slot = &shards->layers[layer % 2];
    if (slot->layer != layer) {
        slot->layer = layer;
        slot->cover = cover_of(shards, layer);
        gather(shards, slot);
    }
    return slot;
}

void hr_shards_begin_step(hr_shards *shards, float *gradient) {
    shards->gradient = gradient;
    shards->last_layer = shards->layers[0].layer = shards->layers[1].layer = NO_LAYER;
    gather(shards, &shards->outer);
    gather(shards, &shards->extra);
    ask_for(shards, 0);
}

static hr_stage_memory await(const hr_shards *shards, const hr_shard_slot *slot) {
    hr_comm_wait(shards->stripes.comm, slot->busy);
    return (hr_stage_memory){slot->weights + slot->cover.skip,
                             slot->gradient ? slot->gradient + slot->cover.skip : NULL};
}

// The backward pass begins with the layer at which the forward pass ended.
hr_stage_memory hr_shards_acquire(hr_shards *shards, int stage) {
    if (stage == HR_OUTER_STAGE)
        return await(shards, &shards->outer);
    const hr_shard_slot *slot = ask_for(shards, stage);
    bool backward = stage == shards->last_layer - 1 || (stage == shards->last_layer && stage > 0);
    int next = backward ? stage - 1 : stage + 1;
    if (next >= 0 && next < shards->model->config.layers)
        ask_for(shards, next);
    shards->last_layer = stage;
    return await(shards, slot);
}

hr_stage_memory hr_shards_extra(hr_shards *shards) {
    return await(shards, &shards->extra);
}

static void add(hr_shards *shards, hr_shard_slot *slot) {
    slot->busy = hr_stripes_add(&shards->stripes, shards->gradient, slot->cover, slot->gradient,
                                shards->scratch);
}

void hr_shards_add_gradient(hr_shards *shards, int stage) {
    if (stage != HR_OUTER_STAGE) {
        add(shards, &shards->layers[stage % 2]);
        return;
    }
    add(shards, &shards->extra);
    add(shards, &shards->outer);
}
