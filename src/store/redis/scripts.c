#include "store/redis/scripts.h"

#include <openssl/sha.h>

#define EMBED(name)                                                                                \
    extern const char hr_lua_##name[];                                                             \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl hr_lua_" #name "\n"                                                            \
            ".hidden hr_lua_" #name "\n"                                                           \
            "hr_lua_" #name ":\n"                                                                  \
            ".incbin \"" HR_LUA_FOLDER "/" #name ".lua\"\n"                                        \
            ".byte 0\n"                                                                            \
            ".popsection")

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
static const char *const first_lines[] = {
    [READS] = "#!lua flags=no-writes\n", [CHANGES] = "#!lua flags=allow-oom\n", [ADDS] = "#!lua\n"};

static const struct {
    const char *name;
    effect effect;
    const char *files[4];
    bool numbered, needs_no_run;
} scripts[HR_LUA_COUNT] = {
    [HR_LUA_FIND_RUN] = {"find_run", READS, {hr_lua_open}, .needs_no_run = true},
    [HR_LUA_MAKE_RUN] = {"make_run", ADDS, {hr_lua_open}, .needs_no_run = true},
    [HR_LUA_TAKE_NAME] = {"take_name", CHANGES, .files = {hr_lua_open}},
    [HR_LUA_CLAIM] = {"claim", ADDS, {hr_lua_claims}, .numbered = true},
    [HR_LUA_RENEW] = {"renew", CHANGES, .files = {hr_lua_claims}},
    [HR_LUA_RELEASE] = {"release", CHANGES, {hr_lua_claims}, .numbered = true},
    [HR_LUA_DELIVER] = {"deliver", ADDS, .files = {hr_lua_groups, hr_lua_deliver}},
    [HR_LUA_BEGIN_EPOCH] = {"begin_epoch",
                            CHANGES,
                            {hr_lua_groups, hr_lua_batches, hr_lua_weights, hr_lua_epoch},
                            .numbered = true},
    [HR_LUA_TAKE] = {"take",
                     CHANGES,
                     {hr_lua_groups, hr_lua_batches, hr_lua_learner},
                     .numbered = true},
    [HR_LUA_TAKE_SAMPLES] = {"take_samples",
                             CHANGES,
                             {hr_lua_groups, hr_lua_batches, hr_lua_learner},
                             .numbered = true},
    [HR_LUA_FAIL_GROUP] = {"fail_group", CHANGES,
                           .files = {hr_lua_groups, hr_lua_batches, hr_lua_learner}},
    [HR_LUA_COMMIT] = {"commit",
                       CHANGES,
                       {hr_lua_groups, hr_lua_batches, hr_lua_learner},
                       .numbered = true},
    [HR_LUA_SET_STATE] = {"set_state", CHANGES, {hr_lua_learner}, .numbered = true},
    [HR_LUA_LEARNER_STEP] = {"learner_step", READS, .files = {hr_lua_learner}},
    [HR_LUA_TRIM] = {"trim",
                     CHANGES,
                     {hr_lua_groups, hr_lua_batches, hr_lua_learner},
                     .numbered = true},
    [HR_LUA_PUT_CHUNK] = {"put_chunk", ADDS, {hr_lua_weights}, .numbered = true},
    [HR_LUA_PUBLISH] = {"publish", CHANGES, {hr_lua_weights}, .numbered = true},
    [HR_LUA_DROP_WEIGHTS] = {"drop_weights", CHANGES, .files = {hr_lua_weights}},
    [HR_LUA_FIND_WEIGHTS] = {"find_weights", READS, .files = {hr_lua_weights}},
    [HR_LUA_HOLD_WEIGHTS] = {"hold_weights", CHANGES, .files = {hr_lua_weights}},
    [HR_LUA_READ_COUNTERS] = {"read_counters", READS, .files = {hr_lua_read}},
    [HR_LUA_SUMMARIZE] = {"summarize", READS, .files = {hr_lua_read}},
    [HR_LUA_SCAN] = {"scan", READS, .files = {hr_lua_groups, hr_lua_batches, hr_lua_read}},
    [HR_LUA_SCAN_STEP] = {"scan_step", READS,
                          .files = {hr_lua_groups, hr_lua_batches, hr_lua_read}},
    [HR_LUA_REPORT] = {"report", CHANGES, .files = {hr_lua_workers}},
    [HR_LUA_LIST_WORKERS] = {"list_workers", READS, .files = {hr_lua_workers}},
    [HR_LUA_LEASE] = {"lease", CHANGES, {hr_lua_workers}, .numbered = true},
    [HR_LUA_WRITE_MANIFEST] = {"write_manifest", CHANGES, {hr_lua_workers}, .numbered = true},
    [HR_LUA_READ_MANIFEST] = {"read_manifest", READS, .files = {hr_lua_workers}},
};

bool hr_lua_writes(hr_lua_script script) {
    return scripts[script].effect != READS;
}

bool hr_lua_is_numbered(hr_lua_script script) {
    return scripts[script].numbered;
}

void hr_lua_append_source(hr_lua_script script, hr_buf *source) {
    hr_buf_puts(source, first_lines[scripts[script].effect]);
    hr_buf_puts(source, hr_lua_common);
    for (size_t i = 0; i < HR_COUNT(scripts[script].files) && scripts[script].files[i]; i++)
        hr_buf_puts(source, scripts[script].files[i]);
    hr_buf_printf(source, "return %s(calls.%s)\n",
                  scripts[script].needs_no_run ? "serve_any" : "serve", scripts[script].name);
}

bool hr_lua_digest(hr_lua_script script, char digest[HR_LUA_DIGEST_SIZE], hr_error *err) {
    hr_buf source = {0};
    unsigned char sum[SHA_DIGEST_LENGTH];
    hr_lua_append_source(script, &source);
    bool ok = hr_buf_check(&source, err) &&
              (SHA1((const unsigned char *)source.data, source.size, sum) ||
               hr_fail(err, "this system's OpenSSL has no SHA-1, by which Redis names scripts"));
    for (int i = 0; ok && i < HR_LUA_DIGEST_SIZE; i++)
        digest[i] = "0123456789abcdef"[i % 2 ? sum[i / 2] & 15 : sum[i / 2] >> 4];
    hr_buf_free(&source);
    return ok;
}
