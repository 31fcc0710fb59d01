// The store on a Redis or Valkey server. docs/fleet/redis.md has the keys and their format.
#ifndef HR_STORE_REDIS_H
#define HR_STORE_REDIS_H

#include "store/store.h"

// hr_store_open_at for an address with a URL.
bool hr_redis_open(hr_store **out, const hr_store_address *address, hr_store_access access,
                   hr_error *err);
// Looks only at the text. No message repeats a password.
bool hr_redis_check_url(const char *url, hr_error *err);

#endif
