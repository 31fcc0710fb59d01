#include "task/agent/rota.h"

#include "run/folder.h"
#include "run/formats.h"

#include <math.h>
#include <string.h>

enum { FORMAT = HR_MIX_FORMAT };

// An entry's turns are 1 / weight apart on a common clock. Their first turns are staggered, so that
// light entries do not all come at once.
static size_t earliest(const double *weights, size_t count, const int64_t *shares) {
    size_t first = 0;
    double least = INFINITY;
    for (size_t i = 0; i < count; i++) {
        double time = ((double)shares[i] + ((double)i + 0.5) / (double)count) / weights[i];
        if (time < least) {
            least = time;
            first = i;
        }
    }
    return first;
}

// It starts from shares that are surely too small by a few, and hands out the rest one by one.
size_t hr_rota_share_out(const double *weights, size_t count, int64_t turns, int64_t *shares) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += weights[i];
    int64_t given = 0;
    for (size_t i = 0; i < count; i++) {
        shares[i] = (int64_t)fmax(0, (double)(turns - (int64_t)count) * (weights[i] / total) - 1);
        given += shares[i];
    }
    for (; given < turns; given++)
        shares[earliest(weights, count, shares)]++;
    return earliest(weights, count, shares);
}

static int64_t start_of(const json_t *phase) {
    return json_integer_value(json_object_get(phase, "from"));
}

// Gives the name whose turn follows the first `turns` of the phase. With `name`, adds that one's
// share of them to *share.
static const char *play_phase(const json_t *phase, int64_t turns, const char *name,
                              int64_t *share) {
    const char *names[HR_MAX_MIX] = {0}, *key;
    double weights[HR_MAX_MIX] = {0};
    int64_t shares[HR_MAX_MIX] = {0};
    size_t count = 0;
    json_t *weight;
    json_object_foreach(json_object_get(phase, "weights"), key, weight) {
        names[count] = key;
        weights[count++] = json_number_value(weight);
    }
    size_t next = hr_rota_share_out(weights, count, turns, shares);
    for (size_t i = 0; name && i < count; i++)
        if (strcmp(names[i], name) == 0)
            *share += shares[i];
    return names[next];
}

// Or entry_count, if it trains no longer.
static size_t entry_named(const hr_rota *rota, const char *name) {
    size_t i = 0;
    while (i < rota->entry_count &&
           (rota->entries[i].weight == 0 || strcmp(rota->entries[i].name, name) != 0))
        i++;
    return i;
}

size_t hr_rota_get(const hr_rota *rota, int64_t group, int64_t *index) {
    size_t count = json_array_size(rota->phases);
    const json_t *present = json_array_get(rota->phases, count - 1);
    while (count > 0 && start_of(json_array_get(rota->phases, count - 1)) > group)
        count--;
    const json_t *phase = count ? json_array_get(rota->phases, count - 1) : NULL;
    const char *name = phase ? play_phase(phase, group - start_of(phase), NULL, NULL) : "";
    *index = 0;
    // The group was in play at a stop, and its environment has left the mix since.
    if (entry_named(rota, name) == rota->entry_count) {
        name = play_phase(present, group, NULL, NULL);
        play_phase(present, group, name, index);
        return entry_named(rota, name);
    }
    for (int64_t end = group; count-- > 0; end = start_of(phase)) {
        phase = json_array_get(rota->phases, count);
        play_phase(phase, end - start_of(phase), name, index);
    }
    return entry_named(rota, name);
}

bool hr_rota_open(hr_rota *rota, const hr_mix_entry *entries, size_t count, hr_error *err) {
    json_t *weights = json_object();
    *rota = (hr_rota){entries, count, json_pack("[{si so}]", "from", 0, "weights", weights)};
    bool ok = rota->phases != NULL;
    for (size_t i = 0; ok && i < count; i++)
        ok = entries[i].weight == 0 ||
             json_object_set_new(weights, entries[i].name, json_real(entries[i].weight)) == 0;
    return ok || hr_no_memory(err);
}

void hr_rota_close(hr_rota *rota) {
    json_decref(rota->phases);
}

static bool are_phases(const json_t *phases) {
    for (size_t i = 0; i < json_array_size(phases); i++) {
        const json_t *phase = json_array_get(phases, i);
        json_t *weights = json_object_get(phase, "weights"), *weight;
        const char *name;
        if (start_of(phase) < (i ? start_of(json_array_get(phases, i - 1)) : 0) ||
            json_object_size(weights) == 0 || json_object_size(weights) > HR_MAX_MIX)
            return false;
        json_object_foreach(weights, name, weight) {
            if (json_number_value(weight) <= 0)
                return false;
        }
    }
    return json_is_array(phases);
}

static bool load_note(const char *path, json_t **note, hr_error *err) {
    if (!hr_file_exists(path))
        return (*note = json_pack("{si s[]}", "format", FORMAT, "phases")) || hr_no_memory(err);
    bool read = hr_json_load(path, note, err);
    json_int_t format = json_integer_value(json_object_get(*note, "format"));
    if (!hr_format_check(path, format, FORMAT, err))
        return false;
    return (read && format == FORMAT && are_phases(json_object_get(*note, "phases"))) ||
           hr_reject(err,
                     "%s is damaged; remove it, and each environment starts from its first task",
                     path);
}

// A phase in which no group was claimed is forgotten.
static bool join(json_t *phases, json_t *present, int64_t from) {
    size_t count = json_array_size(phases);
    while (count > 0 && start_of(json_array_get(phases, count - 1)) >= from)
        json_array_remove(phases, --count);
    if (count > 0 && json_equal(json_object_get(json_array_get(phases, count - 1), "weights"),
                                json_object_get(present, "weights")))
        return true;
    return json_object_set_new(present, "from", json_integer(from)) == 0 &&
           json_array_append(phases, present) == 0;
}

bool hr_rota_enroll(hr_rota *rota, const char *run, int64_t from, hr_error *err) {
    if (!hr_run_exists(run))
        return true;
    hr_path path = hr_path_join(run, "mix.json");
    json_t *note = NULL;
    bool ok = load_note(path.text, &note, err) &&
              (join(json_object_get(note, "phases"), json_array_get(rota->phases, 0), from) ||
               hr_no_memory(err)) &&
              hr_json_save(path.text, note, err);
    if (ok) {
        json_decref(rota->phases);
        rota->phases = json_incref(json_object_get(note, "phases"));
    }
    json_decref(note);
    return ok;
}

bool hr_rota_follow(hr_rota *rota, json_t *phases, hr_error *err) {
    size_t count = json_array_size(phases);
    bool fits = count > 0 && are_phases(phases);
    const char *name;
    json_t *weight;
    json_object_foreach(json_object_get(json_array_get(phases, count - 1), "weights"), name,
                        weight) {
        fits = fits && entry_named(rota, name) < rota->entry_count;
    }
    if (!fits)
        return hr_reject(err,
                         "this actor's env.mix is not the run's; give it the learner's config");
    json_decref(rota->phases);
    rota->phases = json_incref(phases);
    return true;
}
