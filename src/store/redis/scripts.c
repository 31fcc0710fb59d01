#include "store/redis/scripts.h"

#include "base/embed.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#define EMBED(name) HR_EMBED(hr_lua_##name, HR_LUA_FOLDER "/" #name ".lua")

EMBED(batches);
EMBED(claims);
EMBED(common);
EMBED(deliver);
EMBED(epoch);
EMBED(groups);
EMBED(learner);
EMBED(open);
EMBED(read);
EMBED(weights);
EMBED(workers);

// A server decides by these flags whether a script may start, and then lets it finish. A full one
// refuses only those that add to it, so that the learner can go on, and trim.
typedef enum { READS, CHANGES, ADDS } effect;
static const char *const flags[] = {
    [READS] = "'no-writes'", [CHANGES] = "'allow-oom'", [ADDS] = "nil"};

static const struct {
    const char *name;
    effect effect;
    bool numbered, needs_no_run;
} scripts[HR_LUA_COUNT] = {
    [HR_LUA_FIND_RUN] = {"find_run", READS, .needs_no_run = true},
    [HR_LUA_MAKE_RUN] = {"make_run", ADDS, .needs_no_run = true},
    [HR_LUA_TAKE_NAME] = {"take_name", .effect = CHANGES},
    [HR_LUA_CLAIM] = {"claim", ADDS, .numbered = true},
    [HR_LUA_RENEW] = {"renew", .effect = CHANGES},
    [HR_LUA_RELEASE] = {"release", CHANGES, .numbered = true},
    [HR_LUA_DELIVER] = {"deliver", .effect = ADDS},
    [HR_LUA_BEGIN_EPOCH] = {"begin_epoch", CHANGES, .numbered = true},
    [HR_LUA_TAKE] = {"take", CHANGES, .numbered = true},
    [HR_LUA_TAKE_SAMPLES] = {"take_samples", CHANGES, .numbered = true},
    [HR_LUA_FAIL_GROUP] = {"fail_group", .effect = CHANGES},
    [HR_LUA_COMMIT] = {"commit", CHANGES, .numbered = true},
    [HR_LUA_SET_STATE] = {"set_state", CHANGES, .numbered = true},
    [HR_LUA_LEARNER_STEP] = {"learner_step", .effect = READS},
    [HR_LUA_TRIM] = {"trim", CHANGES, .numbered = true},
    [HR_LUA_PUT_CHUNK] = {"put_chunk", ADDS, .numbered = true},
    [HR_LUA_PUBLISH] = {"publish", CHANGES, .numbered = true},
    [HR_LUA_DROP_WEIGHTS] = {"drop_weights", .effect = CHANGES},
    [HR_LUA_FIND_WEIGHTS] = {"find_weights", .effect = READS},
    [HR_LUA_HOLD_WEIGHTS] = {"hold_weights", .effect = CHANGES},
    [HR_LUA_READ_COUNTERS] = {"read_counters", .effect = READS},
    [HR_LUA_SUMMARIZE] = {"summarize", .effect = READS},
    [HR_LUA_SCAN] = {"scan", .effect = READS},
    [HR_LUA_SCAN_STEP] = {"scan_step", .effect = READS},
    [HR_LUA_LIST] = {"list", .effect = READS},
    [HR_LUA_REPORT] = {"report", .effect = CHANGES},
    [HR_LUA_LIST_WORKERS] = {"list_workers", .effect = READS},
    [HR_LUA_LEASE] = {"lease", CHANGES, .numbered = true},
    [HR_LUA_WRITE_MANIFEST] = {"write_manifest", CHANGES, .numbered = true},
    [HR_LUA_READ_MANIFEST] = {"read_manifest", .effect = READS},
};

bool hr_lua_writes(hr_lua_script script) {
    return scripts[script].effect != READS;
}

bool hr_lua_is_numbered(hr_lua_script script) {
    return scripts[script].numbered;
}

// Each may use those before it.
static const char *const files[] = {hr_lua_common, hr_lua_groups,  hr_lua_batches, hr_lua_weights,
                                    hr_lua_claims, hr_lua_deliver, hr_lua_epoch,   hr_lua_learner,
                                    hr_lua_open,   hr_lua_read,    hr_lua_workers};

static char library[32];
static pthread_once_t library_named = PTHREAD_ONCE_INIT;

// By its content, so that Headraces of several versions can share a server.
static void name_library(void) {
    uint64_t hash = 0;
    for (size_t i = 0; i < HR_COUNT(files); i++)
        hash = XXH3_64bits_withSeed(files[i], strlen(files[i]), hash);
    for (int i = 0; i < HR_LUA_COUNT; i++)
        hash = XXH3_64bits_withSeed(scripts[i].name, strlen(scripts[i].name),
                                    hash + scripts[i].effect);
    snprintf(library, sizeof library, "headrace_%016" PRIx64, hash);
}

hr_lua_name hr_lua_name_of(hr_lua_script script) {
    pthread_once(&library_named, name_library);
    hr_lua_name name;
    snprintf(name.text, sizeof name.text, "%s_%s", library, scripts[script].name);
    return name;
}

void hr_lua_append_library(hr_buf *source) {
    pthread_once(&library_named, name_library);
    hr_buf_printf(source, "#!lua name=%s\n", library);
    for (size_t i = 0; i < HR_COUNT(files); i++)
        hr_buf_puts(source, files[i]);
    for (int i = 0; i < HR_LUA_COUNT; i++)
        hr_buf_printf(source, "offer('%s', calls.%s, %s, %s)\n", hr_lua_name_of(i).text,
                      scripts[i].name, flags[scripts[i].effect],
                      scripts[i].needs_no_run ? "false" : "true");
}
