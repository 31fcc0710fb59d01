#include "task/agent/curves.h"

#include "base/log.h"

#include <stdio.h>
#include <string.h>

// The rest of the store's names are for a mix's environments.
enum { MOST_PARTS = HR_MAX_NAMES / 2, MOST_PART_BYTES = 64 };

static bool add_parts(hr_episode_curves *curves, const char *env, json_t *parts, hr_error *err) {
    const char *part;
    json_t *value;
    json_object_foreach(parts, part, value) {
        char name[HR_MAX_NAME_BYTES + 1];
        snprintf(name, sizeof name, "reward/%s%s%s", env ? env : "", env ? "/" : "", part);
        if (strlen(part) <= MOST_PART_BYTES && (json_object_size(curves->parts) < MOST_PARTS ||
                                                json_object_get(curves->parts, name))) {
            if (json_object_set(curves->parts, name, json_true()) != 0)
                return hr_no_memory(err);
            if (!hr_named_sums_add(&curves->sums, name, json_number_value(value), 1, err))
                return false;
        } else if (!curves->warned) {
            hr_log("%s has no curve: those are for %d names of up to %d bytes each. `headrace "
                   "episodes` shows every reward",
                   name, MOST_PARTS, MOST_PART_BYTES);
            curves->warned = true;
        }
    }
    return true;
}

static bool add_episode(hr_episode_curves *curves, const char *env, const hr_episode *episode,
                        hr_error *err) {
    if (episode->failed || !episode->rewards || !*episode->rewards)
        return true;
    json_t *parts = NULL;
    bool ok = hr_json_parse(episode->rewards, strlen(episode->rewards), &parts, err) &&
              add_parts(curves, env, parts, err);
    json_decref(parts);
    return ok;
}

static bool add_figure(hr_episode_curves *curves, const char *figure, const char *env, double sum,
                       size_t count, hr_error *err) {
    char name[HR_MAX_NAME_BYTES + 1];
    snprintf(name, sizeof name, "%s/%s", figure, env);
    return hr_named_sums_add(&curves->sums, name, sum, (int64_t)count, err);
}

// As in the run's own success rate, an episode that failed counts against it.
static bool add_environment(hr_episode_curves *curves, const char *env, const hr_episode *episodes,
                            size_t count, hr_error *err) {
    double reward = 0, successes = 0;
    size_t scored = 0;
    bool judged = false;
    for (const hr_episode *episode = episodes; episode < episodes + count; episode++) {
        if (episode->failed)
            continue;
        scored++;
        reward += episode->reward;
        successes += episode->success == HR_SUCCESS_YES;
        judged |= episode->success != HR_SUCCESS_UNKNOWN;
    }
    if (judged && json_object_set(curves->judging, env, json_true()) != 0)
        return hr_no_memory(err);
    return add_figure(curves, "episodes", env, (double)count, 0, err) &&
           add_figure(curves, "failed", env, (double)(count - scored), 0, err) &&
           (!scored || add_figure(curves, "reward", env, reward, scored, err)) &&
           (!json_object_get(curves->judging, env) ||
            add_figure(curves, "success_rate", env, successes, count, err));
}

bool hr_episode_curves_add(hr_episode_curves *curves, const char *env, const hr_episode *episodes,
                           size_t count, hr_error *err) {
    if (!curves->parts) {
        curves->parts = json_object();
        curves->judging = json_object();
    }
    bool ok = !env || add_environment(curves, env, episodes, count, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_episode(curves, env, &episodes[i], err);
    return ok;
}

void hr_episode_curves_free(hr_episode_curves *curves) {
    hr_named_sums_free(&curves->sums);
    json_decref(curves->parts);
    json_decref(curves->judging);
}
