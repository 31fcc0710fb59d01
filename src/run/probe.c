#include "run/probe.h"

#include <stdlib.h>

static _Thread_local hr_probe *offered;

void hr_probe_offer(hr_probe *probe) {
    offered = probe;
}

hr_probe *hr_probe_attach(hr_env *env, hr_probe_room room) {
    if (offered) {
        offered->env = env;
        offered->room = room;
    }
    return offered;
}

static bool make_room(hr_probe *probe, void *items, size_t *capacity, size_t count, size_t size) {
    probe->out_of_memory = probe->out_of_memory || !hr_grow(items, capacity, count + 1, size);
    return !probe->out_of_memory;
}

void hr_probe_end_step(hr_probe *probe, double seconds) {
    if (make_room(probe, &probe->step_times, &probe->step_capacity, probe->step_count,
                  sizeof *probe->step_times))
        probe->step_times[probe->step_count++] = seconds;
}

void hr_probe_reset(hr_probe *probe, const hr_env_start *start) {
    if (probe &&
        make_room(probe, &probe->episodes, &probe->capacity, probe->count, sizeof *probe->episodes))
        probe->episodes[probe->count++] = (hr_probed_episode){
            .seed = start->seed, .task = json_incref((json_t *)start->task), .entry = start->entry};
}

void hr_probe_reply(hr_probe *probe, int64_t id) {
    if (probe && !probe->out_of_memory)
        probe->episodes[id].replied_at = probe->step_count;
}

void hr_probe_step(hr_probe *probe, int64_t id, json_t *message, const char *finish_reason,
                   bool last) {
    if (!probe || probe->out_of_memory)
        return;
    hr_probed_episode *episode = &probe->episodes[id];
    if (make_room(probe, &episode->turns, &episode->capacity, episode->count,
                  sizeof *episode->turns))
        episode->turns[episode->count++] = (hr_probed_turn){
            json_incref(message), finish_reason, last, episode->replied_at, probe->step_count + 1};
}

void hr_probe_free(hr_probe *probe) {
    for (size_t i = 0; i < probe->count; i++) {
        hr_probed_episode *episode = &probe->episodes[i];
        for (size_t j = 0; j < episode->count; j++)
            json_decref(episode->turns[j].message);
        free(episode->turns);
        json_decref(episode->task);
    }
    free(probe->episodes);
    free(probe->step_times);
}
