#include "run/replica_orders.h"

bool hr_order_give(hr_comm *comm, hr_order order, const hr_buf *message, hr_error *err) {
    if (message && !hr_buf_check(message, err))
        return false;
    order.message_size = message ? message->size : 0;
    hr_comm_broadcast(comm, &order, sizeof order);
    if (message)
        hr_comm_broadcast(comm, message->data, message->size);
    return hr_comm_check(comm, err);
}

bool hr_order_take(hr_comm *comm, hr_order *order, hr_buf *message, hr_error *err) {
    hr_comm_broadcast(comm, order, sizeof *order);
    if (order->message_size == 0)
        return true;
    hr_buf_truncate(message, 0);
    if (!hr_buf_extend(message, order->message_size))
        return hr_no_memory(err);
    hr_comm_broadcast(comm, message->data, message->size);
    return true;
}

// Samples come first, as they need the buffer's alignment.
void hr_order_pack_batch(hr_replica *replica, const hr_update *update) {
    const hr_window_calls *window = replica->config->task->window;
    int64_t count = replica->config->batch;
    hr_buf *out = &replica->message;
    hr_buf_truncate(out, 0);
    for (int64_t i = 0; window && i < count; i++)
        hr_buf_append(out, update->draws[i].sample, window->sample_size(replica->task));
    for (int64_t i = 0; window && i < count; i++)
        hr_buf_append(out, &update->draws[i].seed, sizeof update->draws[i].seed);
    for (int64_t i = 0; !window && update->update == 0 && i < count; i++) {
        const hr_stored_group *group = &update->groups[i];
        hr_buf_append(out, group, sizeof *group);
        hr_buf_append(out, hr_buf_text(&group->record), group->record.size);
    }
}

hr_update hr_order_unpack_batch(hr_replica *replica, const hr_order *order) {
    const hr_window_calls *window = replica->config->task->window;
    int64_t count = replica->config->batch;
    char *next = replica->message.data;
    for (int64_t i = 0; window && i < count; i++, next += window->sample_size(replica->task))
        replica->draws[i].sample = next;
    for (int64_t i = 0; window && i < count; i++, next += sizeof replica->draws[i].seed)
        memcpy(&replica->draws[i].seed, next, sizeof replica->draws[i].seed);
    for (int64_t i = 0; !window && order->index == 0 && i < count; i++) {
        hr_stored_group *group = memcpy(&replica->groups[i], next, sizeof *group);
        group->header.named = NULL;
        group->record = (hr_buf){.data = next + sizeof *group, .size = group->record.size};
        next = group->record.data + group->record.size;
    }
    return (hr_update){replica->groups, replica->draws, order->index, order->rate};
}

// The model counts by what it is and not by its path, and the store is the leader's affair.
static json_t *terms_of(const hr_replica *replica) {
    static const char *const own_keys[] = {"model", "store", "learn.threads", "rollout.threads"};
    const hr_run_config *config = replica->config;
    json_t *settings = json_copy(hr_settings_resolved(config->settings));
    for (size_t i = 0; i < HR_COUNT(own_keys); i++)
        json_object_del(settings, own_keys[i]);
    // Kernels round its products differently, so the ranks' weights would drift apart.
    if (config->optimizer.kind == HR_MUON)
        json_object_set_new(settings, "the kernel set (HEADRACE_ISA)",
                            json_string(hr_kernels.name));
    if (json_object_update_new(settings, config->task->learner->identity(replica->task)) == 0 &&
        json_object_set_new(settings, "the version of Headrace", json_string(HR_VERSION)) == 0)
        return settings;
    json_decref(settings);
    return NULL;
}

bool hr_order_pack_terms(hr_replica *replica, hr_error *err) {
    json_t *terms = terms_of(replica);
    if (!terms)
        return hr_no_memory(err);
    hr_buf_truncate(&replica->message, 0);
    hr_json_append(&replica->message, terms);
    json_decref(terms);
    return true;
}

static const char *first_difference(json_t *some, const json_t *others) {
    const char *key;
    json_t *value;
    json_object_foreach(some, key, value) {
        if (!json_equal(value, json_object_get(others, key)))
            return key;
    }
    return NULL;
}

// Values are left out of the message, as some are secret.
bool hr_order_check_terms(hr_replica *replica, hr_error *err) {
    hr_buf *text = &replica->message;
    json_t *leader = NULL, *own = NULL;
    bool ok = hr_json_parse(text->data, text->size, &leader, err) &&
              hr_order_pack_terms(replica, err) && hr_buf_check(text, err) &&
              hr_json_parse(text->data, text->size, &own, err);
    const char *key = ok ? first_difference(own, leader) : NULL;
    key = ok && !key ? first_difference(leader, own) : key;
    if (key)
        ok = hr_reject(err,
                       "%s differs from that of rank 0; start all ranks with the same config, "
                       "overrides and model",
                       key);
    json_decref(leader);
    json_decref(own);
    return ok;
}
