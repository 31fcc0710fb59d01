#include "run/fence.h"

#include "run/folder.h"
#include "run/lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WORKER_DIGITS = 16 };

static const char run_prefix[] = ".learner-";

static hr_path staging_of(const hr_fenced_folder *fenced, uint64_t worker) {
    return hr_path_format("%s/%s%0*" PRIx64, fenced->folder.text, fenced->prefix.text,
                          WORKER_DIGITS, worker);
}

static bool list_writers(const char *folder, const char *prefix, hr_writers *writers,
                         hr_error *err) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || hr_fail_errno(err, "cannot read %s", folder);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
            continue;
        const char *digits = entry->d_name + strlen(prefix);
        if (strspn(digits, "0123456789abcdef") != WORKER_DIGITS || digits[WORKER_DIGITS])
            continue;
        ok = hr_grow(&writers->workers, &writers->capacity, writers->count + 1,
                     sizeof *writers->workers) ||
             hr_no_memory(err);
        if (ok)
            writers->workers[writers->count++] = strtoull(digits, NULL, 16);
    }
    closedir(listing);
    return ok;
}

bool hr_fence_list_writers(const char *run, hr_writers *writers, hr_error *err) {
    return list_writers(run, run_prefix, writers, err);
}

bool hr_fence_has_live_writer(const char *run) {
    hr_writers writers = {0};
    hr_error ignored;
    bool live = false;
    hr_fence_list_writers(run, &writers, &ignored);
    for (size_t i = 0; i < writers.count; i++)
        live = live || hr_run_lock_is_alive(run, writers.workers[i]);
    free(writers.workers);
    return live;
}

static bool enclose(hr_fence *fence, const char *folder, const char *prefix, uint64_t worker,
                    hr_error *err) {
    hr_fenced_folder *fenced = &fence->folders[fence->count++];
    fenced->folder = hr_path_format("%s", folder);
    fenced->prefix = hr_path_format("%s", prefix);
    fenced->staging = staging_of(fenced, worker);
    if (mkdir(fenced->staging.text, 0777) != 0) {
        fence->count--;
        return hr_fail_errno(err, "cannot write in %s", folder);
    }
    hr_staging_add(folder, fenced->staging.text);
    return list_writers(folder, prefix, &fenced->earlier, err);
}

bool hr_fence_raise(hr_fence *fence, const hr_run_config *config, hr_error *err) {
    hr_path checkpoints = hr_path_join(config->run, "checkpoints");
    const char *weights = config->store ? config->fleet.weights : NULL;
    // Several runs may share a folder for weights.
    hr_path weights_prefix =
        hr_path_format("%s%.*s-", run_prefix, HR_RUN_LINEAGE_DIGITS, config->id);
    return (!weights || hr_folder_make(weights, err)) &&
           enclose(fence, config->run, run_prefix, config->worker, err) &&
           (!hr_folders_are_apart(checkpoints.text, config->run) ||
            enclose(fence, checkpoints.text, run_prefix, config->worker, err)) &&
           (!weights || enclose(fence, weights, weights_prefix.text, config->worker, err));
}

bool hr_fence_evict(const hr_fence *fence, hr_error *err) {
    for (const hr_fenced_folder *fenced = fence->folders; fenced < fence->folders + fence->count;
         fenced++) {
        for (size_t i = 0; i < fenced->earlier.count; i++) {
            hr_path staging = staging_of(fenced, fenced->earlier.workers[i]);
            if (strcmp(staging.text, fenced->staging.text) != 0 &&
                !hr_remove_tree(staging.text, err))
                return false;
        }
    }
    return true;
}

// To open it asks the server of a network disk, where a stat could be answered from a cache.
bool hr_fence_is_taken(const hr_fence *fence) {
    if (fence->count == 0)
        return false;
    int fd = open(fence->folders[0].staging.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ESTALE;
    close(fd);
    return false;
}

void hr_fence_lower(hr_fence *fence) {
    hr_error ignored; // the next learner takes away what is left
    hr_staging_clear();
    while (fence->count > 0) {
        hr_fenced_folder *fenced = &fence->folders[--fence->count];
        hr_remove_tree(fenced->staging.text, &ignored);
        free(fenced->earlier.workers);
        fenced->earlier = (hr_writers){0};
    }
}
