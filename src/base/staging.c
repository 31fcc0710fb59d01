#include "base/staging.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    hr_path folder, staging;
} route;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static route routes[HR_MAX_STAGED];
static size_t route_count, names_given;

void hr_staging_add(const char *folder, const char *staging) {
    pthread_mutex_lock(&lock);
    if (route_count < HR_MAX_STAGED)
        routes[route_count++] =
            (route){hr_path_format("%s", folder), hr_path_format("%s", staging)};
    pthread_mutex_unlock(&lock);
}

void hr_staging_clear(void) {
    pthread_mutex_lock(&lock);
    route_count = 0;
    pthread_mutex_unlock(&lock);
}

// No "." can be renamed, and Linux tells of two mounts before it tells of that.
bool hr_folders_are_apart(const char *first, const char *second) {
    struct stat one, other;
    return strcmp(first, second) != 0 && stat(first, &one) == 0 && stat(second, &other) == 0 &&
           (one.st_dev != other.st_dev ||
            (rename(hr_path_join(first, ".").text, hr_path_join(second, ".").text) != 0 &&
             errno == EXDEV));
}

bool hr_staging_holds(const char *path) {
    bool holds = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < route_count; i++)
        holds |= hr_path_is_within(path, routes[i].staging.text);
    pthread_mutex_unlock(&lock);
    return holds;
}

bool hr_staging_name(const char *path, hr_path *staged) {
    hr_path folder = {""};
    pthread_mutex_lock(&lock);
    for (const route *way = routes; way < routes + route_count; way++) {
        if (hr_path_is_within(path, way->folder.text) &&
            strlen(way->folder.text) > strlen(folder.text)) {
            folder = way->folder;
            *staged = hr_path_format("%s/%zu", way->staging.text, names_given++);
        }
    }
    pthread_mutex_unlock(&lock);
    return folder.text[0] && !hr_staging_holds(path) &&
           !hr_folders_are_apart(hr_path_parent(path).text, folder.text);
}
