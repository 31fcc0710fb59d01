// Requests to the hub about one repository, and what its refusals mean.
#ifndef HR_LM_HUB_REMOTE_H
#define HR_LM_HUB_REMOTE_H

#include "lm/hub_name.h"
#include "lm/hub_settings.h"
#include "net/http.h"

typedef struct {
    const hr_hub_settings *settings;
    const hr_hub_id *id;
    hr_http *http;
} hr_hub_remote;

typedef struct {
    bool exists;
    bool surely_absent; // the hub named the file as missing; a bare 404 may be a mirror's gap
    hr_hub_commit commit;
    char etag[100];
    int64_t size; // -1 if unknown
} hr_hub_entry;

// A missing file is no error. Without `retry` there is one try, for when the cache could stand in.
bool hr_hub_look_up(const hr_hub_remote *remote, const char *revision, const char *name, bool retry,
                    hr_hub_entry *entry, hr_error *err);
bool hr_hub_download(const hr_hub_remote *remote, const char *name, const hr_hub_entry *entry,
                     const char *path, hr_error *err);

#endif
