// The files in lua/, as a library of functions. Unlike scripts for EVAL, those are set up only
// once.
#ifndef HR_STORE_REDIS_SCRIPTS_H
#define HR_STORE_REDIS_SCRIPTS_H

#include "base/buf.h"

typedef enum {
    HR_LUA_FIND_RUN,
    HR_LUA_MAKE_RUN,
    HR_LUA_TAKE_NAME,
    HR_LUA_CLAIM,
    HR_LUA_RENEW,
    HR_LUA_RELEASE,
    HR_LUA_DELIVER,
    HR_LUA_BEGIN_EPOCH,
    HR_LUA_TAKE,
    HR_LUA_TAKE_SAMPLES,
    HR_LUA_FAIL_GROUP,
    HR_LUA_COMMIT,
    HR_LUA_SET_STATE,
    HR_LUA_LEARNER_STEP,
    HR_LUA_TRIM,
    HR_LUA_PUT_CHUNK,
    HR_LUA_PUBLISH,
    HR_LUA_DROP_WEIGHTS,
    HR_LUA_FIND_WEIGHTS,
    HR_LUA_HOLD_WEIGHTS,
    HR_LUA_READ_COUNTERS,
    HR_LUA_SUMMARIZE,
    HR_LUA_SCAN,
    HR_LUA_SCAN_STEP,
    HR_LUA_LIST,
    HR_LUA_REPORT,
    HR_LUA_LIST_WORKERS,
    HR_LUA_LEASE,
    HR_LUA_WRITE_MANIFEST,
    HR_LUA_READ_MANIFEST,
    HR_LUA_COUNT
} hr_lua_script;

typedef struct {
    char text[64];
} hr_lua_name;

bool hr_lua_writes(hr_lua_script script);
// Whether it keeps the call's number, to know a repeat.
bool hr_lua_is_numbered(hr_lua_script script);
// By which a server knows its function.
hr_lua_name hr_lua_name_of(hr_lua_script script);
void hr_lua_append_library(hr_buf *source);

#endif
