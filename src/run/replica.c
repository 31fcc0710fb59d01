#include "run/replica_orders.h"

#include <stdlib.h>

static bool is_split(const hr_replica *replica) {
    return replica->parameters->spread.held > 0;
}

static size_t held_count(const hr_replica *replica) {
    return hr_weights_held(replica->parameters) / sizeof(float);
}

bool hr_replica_open(hr_replica *replica, const hr_run_config *config, hr_team *team, size_t *bytes,
                     hr_error *err) {
    *replica = (hr_replica){.config = config, .comm = config->comm, .team = team};
    if (!config->task->learner->open(&replica->task, config, team, bytes, err))
        return false;
    replica->parameters = config->task->learner->parameters(replica->task);
    if (!config->outside)
        *bytes += hr_optimizer_bytes(&config->optimizer, replica->parameters, held_count(replica));
    return true;
}

void hr_replica_close(hr_replica *replica) {
    hr_optimizer_close(&replica->optimizer);
    if (replica->task)
        replica->config->task->learner->close(replica->task);
    hr_buf_free(&replica->message);
    free(replica->groups);
    free(replica->draws);
}

static bool wait_for_all(hr_comm *comm, hr_error *err) {
    hr_comm_max(comm, 0);
    return hr_comm_check(comm, err);
}

bool hr_replica_meet(hr_replica *replica, hr_error *err) {
    return !replica->comm || (hr_order_pack_terms(replica, err) &&
                              hr_order_give(replica->comm, (hr_order){.kind = HR_ORDER_MEET},
                                            &replica->message, err) &&
                              wait_for_all(replica->comm, err));
}

static void *buffer_at(const hr_replica *replica, int index) {
    return index ? (void *)replica->optimizer.moments[index - 1] : replica->parameters->data;
}

static hr_order order_for(const hr_replica *replica, hr_order_kind kind, const void *data,
                          size_t offset, size_t size) {
    hr_order order = {.kind = kind, .offset = offset, .size = size};
    while (order.index < replica->optimizer.moment_count && buffer_at(replica, order.index) != data)
        order.index++;
    return order;
}

static hr_stripes stripes_of(const hr_replica *replica) {
    return hr_stripes_of(replica->comm, replica->parameters->size);
}

// Gives the stretch, which lies in replica->message, or NULL.
static const char *gather(hr_replica *replica, const hr_order *order, hr_error *err) {
    hr_stripes stripes = stripes_of(replica);
    hr_cover cover = hr_stripes_cover(&stripes, order->offset, order->size);
    hr_buf_truncate(&replica->message, 0);
    char *whole = hr_buf_extend(&replica->message, cover.size);
    if (!hr_buf_check(&replica->message, err))
        return NULL;
    hr_comm_wait(replica->comm,
                 hr_stripes_gather(&stripes, buffer_at(replica, order->index), cover, whole));
    return hr_comm_check(replica->comm, err) ? whole + cover.skip : NULL;
}

static const void *fetch(void *context, const void *data, size_t offset, size_t size,
                         hr_error *err) {
    hr_replica *replica = context;
    hr_order order = order_for(replica, HR_ORDER_FETCH, data, offset, size);
    return hr_order_give(replica->comm, order, NULL, err) ? gather(replica, &order, err) : NULL;
}

static void keep(hr_replica *replica, const hr_order *order, const void *bytes) {
    hr_stripes stripes = stripes_of(replica);
    hr_stripes_keep(&stripes, buffer_at(replica, order->index), order->offset, bytes, order->size);
}

static bool store(void *context, void *data, size_t offset, const void *bytes, size_t size,
                  hr_error *err) {
    hr_replica *replica = context;
    hr_order order = order_for(replica, HR_ORDER_STORE, data, offset, size);
    keep(replica, &order, bytes);
    return hr_order_give(replica->comm, order, &(hr_buf){.data = (char *)bytes, .size = size}, err);
}

// Whole gradients are equal, but processors may round their norms differently, so rank 0's counts.
static double total_squares(void *context, double own) {
    hr_replica *replica = context;
    double total = is_split(replica) || hr_comm_rank(replica->comm) == 0 ? own : 0;
    hr_comm_sum(replica->comm, &total, 1);
    return total;
}

static bool load(hr_replica *replica, hr_error *err) {
    const hr_run_config *config = replica->config;
    if (!config->task->learner->load(replica->task, err))
        return false;
    if (config->outside)
        return true;
    if (!hr_optimizer_open(&replica->optimizer, &config->optimizer, replica->parameters,
                           held_count(replica), err))
        return false;
    replica->optimizer.total_squares = total_squares;
    replica->optimizer.context = replica;
    hr_spread *spread = &replica->parameters->spread;
    if (is_split(replica))
        *spread = (hr_spread){spread->held, fetch, store, replica};
    return wait_for_all(replica->comm, err);
}

bool hr_replica_load(hr_replica *replica, hr_error *err) {
    return hr_order_give(replica->comm, (hr_order){.kind = HR_ORDER_LOAD}, NULL, err) &&
           load(replica, err);
}

static bool align(hr_replica *replica, hr_error *err) {
    hr_optimizer *optimizer = &replica->optimizer;
    hr_comm_broadcast(replica->comm, &optimizer->updates, sizeof optimizer->updates);
    int buffers = is_split(replica) ? 0 : optimizer->updates ? 1 + optimizer->moment_count : 1;
    for (int i = 0; i < buffers; i++)
        hr_comm_broadcast(replica->comm, buffer_at(replica, i), replica->parameters->size);
    return hr_comm_check(replica->comm, err);
}

bool hr_replica_align(hr_replica *replica, hr_error *err) {
    return hr_order_give(replica->comm, (hr_order){.kind = HR_ORDER_ALIGN}, NULL, err) &&
           align(replica, err);
}

static bool compute(hr_replica *replica, const hr_update *update, json_t *metrics, hr_error *err) {
    const hr_task *task = replica->config->task;
    size_t count = (size_t)replica->config->batch;
    float *gradient = replica->optimizer.gradient;
    hr_comm_times before = hr_comm_time(replica->comm);
    hr_comm_begin_sum(replica->comm, gradient, is_split(replica) ? 0 : held_count(replica));
    if (!(task->window ? task->window->compute(replica->task, update->draws, count, update->update,
                                               gradient, metrics, err)
                       : task->learner->compute(replica->task, update->groups, count,
                                                update->update, gradient, metrics, err)))
        return false;
    hr_comm_finish_sum(replica->comm);
    hr_comm_times now = hr_comm_time(replica->comm), *sums = &replica->exchange;
    if (update->update == 0)
        *sums = (hr_comm_times){0};
    sums->active_s += now.active_s - before.active_s;
    sums->waited_s += now.waited_s - before.waited_s;
    return hr_comm_check(replica->comm, err);
}

bool hr_replica_compute(hr_replica *replica, const hr_update *update, json_t *metrics,
                        hr_error *err) {
    if (replica->comm) {
        hr_order order = {.kind = HR_ORDER_UPDATE, .index = update->update, .rate = update->rate};
        hr_order_pack_batch(replica, update);
        if (!hr_order_give(replica->comm, order, &replica->message, err))
            return false;
    }
    return compute(replica, update, metrics, err);
}

bool hr_replica_apply(hr_replica *replica, double rate, double *norm, hr_error *err) {
    *norm = hr_optimizer_step(&replica->optimizer, replica->team,
                              (float *)replica->parameters->data, rate);
    return hr_comm_check(replica->comm, err);
}

void hr_replica_give_up(hr_replica *replica, hr_error *err) {
    hr_comm_check(replica->comm, err);
    hr_comm_abandon(replica->comm);
}

static bool follow_update(hr_replica *replica, const hr_order *order, hr_error *err) {
    hr_update update = hr_order_unpack_batch(replica, order);
    json_t *metrics = json_object();
    double norm;
    hr_team_enter(replica->team);
    bool ok = (metrics || hr_no_memory(err)) && compute(replica, &update, metrics, err) &&
              hr_replica_apply(replica, update.rate, &norm, err);
    hr_team_leave(replica->team);
    json_decref(metrics);
    return ok;
}

static bool obey(hr_replica *replica, const hr_order *order, hr_error *err) {
    switch (order->kind) {
    case HR_ORDER_MEET:
        return hr_order_check_terms(replica, err) && wait_for_all(replica->comm, err);
    case HR_ORDER_LOAD:
        return load(replica, err);
    case HR_ORDER_ALIGN:
        return align(replica, err);
    case HR_ORDER_UPDATE:
        return follow_update(replica, order, err);
    case HR_ORDER_FETCH:
        return gather(replica, order, err) != NULL;
    case HR_ORDER_STORE:
        keep(replica, order, replica->message.data);
        break;
    case HR_ORDER_LEAVE:
        return wait_for_all(replica->comm, err);
    }
    return true;
}

bool hr_replica_follow(hr_replica *replica, hr_error *err) {
    size_t count = (size_t)replica->config->batch;
    replica->groups = calloc(count, sizeof *replica->groups);
    replica->draws = calloc(count, sizeof *replica->draws);
    if (!replica->groups || !replica->draws)
        return hr_no_memory(err);
    hr_order order = {0};
    while (order.kind != HR_ORDER_LEAVE)
        if (!hr_order_take(replica->comm, &order, &replica->message, err) ||
            !obey(replica, &order, err))
            return false;
    return true;
}

bool hr_replica_dismiss(hr_comm *comm, hr_error *err) {
    return hr_order_give(comm, (hr_order){.kind = HR_ORDER_LEAVE}, NULL, err) &&
           wait_for_all(comm, err);
}
