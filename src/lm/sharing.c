#include "lm/sharing.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct hr_sharing {
    struct hr_sharing *next;
    hr_model *model;
    hr_type type;
    int users;
    bool tried, loaded;
    hr_error failure;
    char name[];
} hr_sharing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static hr_sharing *open_models;

static hr_sharing *add(const char *name, hr_type type, hr_error *err) {
    size_t size = strlen(name) + 1;
    hr_sharing *entry = calloc(1, sizeof *entry + size);
    if (!(entry || hr_no_memory(err)) || !hr_model_open(&entry->model, name, type, err)) {
        free(entry);
        return NULL;
    }
    memcpy(entry->name, name, size);
    entry->type = type;
    entry->model->sharing = entry;
    entry->next = open_models;
    return open_models = entry;
}

bool hr_model_open_shared(hr_model **out, const char *name, hr_type type, hr_error *err) {
    pthread_mutex_lock(&lock);
    hr_sharing *entry = open_models;
    while (entry && (entry->type != type || strcmp(entry->name, name) != 0))
        entry = entry->next;
    entry = entry ? entry : add(name, type, err);
    *out = entry ? entry->model : NULL;
    if (entry)
        entry->users++;
    pthread_mutex_unlock(&lock);
    return entry != NULL;
}

size_t hr_model_own_bytes(const hr_model *model) {
    pthread_mutex_lock(&lock);
    bool alone = !model->sharing || model->sharing->users == 1;
    pthread_mutex_unlock(&lock);
    return alone ? model->weights.size : 0;
}

bool hr_sharing_load(hr_model *model, hr_model_fill *fill, hr_team *team, hr_error *err) {
    hr_sharing *entry = model->sharing;
    pthread_mutex_lock(&lock);
    if (!entry->tried)
        entry->loaded = fill(model, team, &entry->failure);
    entry->tried = true;
    pthread_mutex_unlock(&lock);
    if (!entry->loaded)
        *err = entry->failure;
    return entry->loaded;
}

bool hr_sharing_leave(hr_model *model) {
    hr_sharing *entry = model->sharing, **link = &open_models;
    pthread_mutex_lock(&lock);
    bool last = --entry->users == 0;
    if (last) {
        while (*link != entry)
            link = &(*link)->next;
        *link = entry->next;
        free(entry);
    }
    pthread_mutex_unlock(&lock);
    return last;
}
