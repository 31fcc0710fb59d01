// One repository in the cache, laid out as huggingface_hub does:
//   models--ORG--NAME/blobs/ETAG             contents
//   models--ORG--NAME/snapshots/COMMIT/FILE  a relative link to a blob
//   models--ORG--NAME/.no_exist/COMMIT/FILE  marks a file that the commit does not have
//   models--ORG--NAME/refs/REVISION          the commit of a branch or tag
//   .locks/models--ORG--NAME/ETAG.lock       held with flock while a blob is written
#ifndef HR_LM_HUB_CACHE_H
#define HR_LM_HUB_CACHE_H

#include "lm/hub_name.h"

typedef struct {
    hr_path folder, locks;
} hr_hub_cache;

void hr_hub_cache_init(hr_hub_cache *cache, const char *root, const char *repo);

hr_path hr_hub_cache_snapshot(const hr_hub_cache *cache, const hr_hub_commit *commit);
bool hr_hub_cache_has(const hr_hub_cache *cache, const hr_hub_commit *commit, const char *name);
hr_path hr_hub_cache_blob(const hr_hub_cache *cache, const char *etag);
// Shows the blob as `name` in the snapshot. The caller holds the blob's lock.
bool hr_hub_cache_link(const hr_hub_cache *cache, const hr_hub_commit *commit, const char *name,
                       const char *etag, hr_error *err);

bool hr_hub_cache_known_absent(const hr_hub_cache *cache, const hr_hub_commit *commit,
                               const char *name);
// A mark only saves a request, so failing to write one is no error.
void hr_hub_cache_mark_absent(const hr_hub_cache *cache, const hr_hub_commit *commit,
                              const char *name);

// False if the ref is missing or damaged.
bool hr_hub_cache_read_ref(const hr_hub_cache *cache, const char *revision, hr_hub_commit *commit);
bool hr_hub_cache_write_ref(const hr_hub_cache *cache, const char *revision,
                            const hr_hub_commit *commit, hr_error *err);

// Waits for the lock. Closing *fd releases it. A wait is logged under `label`, if any.
bool hr_hub_cache_lock(const hr_hub_cache *cache, const char *etag, const char *label, int *fd,
                       hr_error *err);

#endif
