// Checks the protocol's reply objects. The reply points into the object.
#ifndef HR_ENV_REPLY_H
#define HR_ENV_REPLY_H

#include "env/env.h"

bool hr_env_read_reset_reply(json_t *object, hr_env_reply *reply, hr_error *err);
// Gives the object an empty `messages` if it has none.
bool hr_env_read_step_reply(json_t *object, hr_env_reply *reply, hr_error *err);
// Whether the object has any member that a reply is made of.
bool hr_env_looks_like_reply(const json_t *object);

#endif
