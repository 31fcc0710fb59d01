// Short forms of the store's calls, which fail the test on an error.
#ifndef HR_TESTS_STORE_FIXTURE_H
#define HR_TESTS_STORE_FIXTURE_H

#include "store/store.h"
#include "support/redis_server.h"
#include "support/support.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { GROUP_SIZE = 4, MAX_BATCH = 8, PLENTY = 1000000, HOUR = 3600 };

// Holds the store under test, unless that is SQLite's.
static redis_server test_server;

static inline bool on_redis(void) {
    return test_server.port != 0;
}

// On the server a folder stands for the run of that name, with this id.
static inline hr_path id_of(const char *folder) {
    return hr_path_format("%016llx", (unsigned long long)XXH3_64bits(folder, strlen(folder)));
}

static inline bool open_store_under_test(hr_store **store, const char *folder,
                                         hr_store_access access, hr_error *err) {
    hr_path id = id_of(folder);
    hr_store_address address = {folder, on_redis() ? test_server.url : NULL, folder, .id = id.text};
    return hr_store_open_at(store, &address, access, err);
}

static inline int start_test_server(void **state) {
    (void)state;
    redis_server_start(&test_server, (const char *[]){NULL});
    return 0;
}

static inline int stop_test_server(void **state) {
    (void)state;
    redis_server_kill(&test_server);
    test_server = (redis_server){0};
    return 0;
}

#define run_on_sqlite(tests) cmocka_run_group_tests_name("SQLite", tests, NULL, NULL)
#define run_on_redis(tests)                                                                        \
    cmocka_run_group_tests_name("Redis", tests, start_test_server, stop_test_server)
#define run_on_both_stores(tests) (run_on_sqlite(tests) + run_on_redis(tests))

static inline hr_store *open_store(const char *folder, hr_store_access access) {
    hr_store *store;
    assert_ok(open_store_under_test(&store, folder, access, &test_error));
    require(store);
    return store;
}

static inline int64_t begin_epoch(hr_store *store, int64_t checkpoint_step) {
    int64_t epoch;
    assert_ok(hr_store_begin_epoch(store, checkpoint_step, &epoch, &test_error));
    return epoch;
}

// A store in its first epoch.
static inline hr_store *start_run(const char *folder) {
    hr_store *store = open_store(folder, HR_STORE_READ_WRITE);
    require(begin_epoch(store, 0) == 1);
    return store;
}

static inline hr_store_summary summarize(hr_store *store) {
    hr_store_summary summary;
    assert_ok(hr_store_summarize(store, &summary, &test_error));
    const hr_ledger *ledger = &summary.ledger;
    require(ledger->produced ==
            ledger->trained + ledger->stale + ledger->no_signal + ledger->failed + ledger->waiting);
    return summary;
}

static inline hr_claim claim_with(hr_store *store, hr_claim_request request) {
    hr_claim claim;
    assert_ok(hr_store_claim(store, &request, &claim, &test_error));
    return claim;
}

// Claims under limits that never refuse.
static inline int64_t claim_id(hr_store *store) {
    hr_claim_request request = {{summarize(store).epoch, 0}, 1, INT64_MAX, INT64_MAX, HOUR, 0};
    hr_claim claim = claim_with(store, request);
    require(claim.answer == HR_CLAIM_GRANTED);
    return claim.id;
}

static inline hr_group_header plain_header(int64_t id, hr_verdict verdict, int64_t version) {
    return (hr_group_header){
        .id = id, .episodes = GROUP_SIZE, .verdict = verdict, .oldest_version = version};
}

// The record is the id.
static inline void deliver(hr_store *store, int64_t id, hr_verdict verdict, int64_t version) {
    hr_group_header header = plain_header(id, verdict, version);
    assert_ok(hr_store_deliver(store, &header, &id, sizeof id, &test_error));
}

static inline void add_usable(hr_store *store, int64_t version) {
    deliver(store, claim_id(store), HR_VERDICT_USABLE, version);
}

static inline bool holds_its_id(const hr_stored_group *group) {
    return !group->damaged && group->record.size == sizeof group->header.id &&
           memcmp(group->record.data, &group->header.id, group->record.size) == 0;
}

// Fills in `ids` if a batch was taken.
static inline bool take_ids(hr_store *store, int64_t batch, int64_t max_staleness, int64_t *ids) {
    hr_stored_group groups[MAX_BATCH] = {0};
    bool taken;
    assert_ok(hr_store_take(store, batch, max_staleness, groups, &taken, &test_error));
    for (int64_t i = 0; i < batch; i++) {
        require(!taken || holds_its_id(&groups[i]));
        ids[i] = taken ? groups[i].header.id : -1;
        hr_buf_free(&groups[i].record);
    }
    return taken;
}

static inline bool try_commit(hr_store *store, int64_t step, const char *weights) {
    hr_step_commit commit = {step, false, weights != NULL, 1, 2};
    return hr_store_commit(store, &commit, &test_error) &&
           (!weights || hr_store_publish(store, weights, strlen(weights), &test_error));
}

// Fetches with an actor that holds nothing. NULL expects no weights.
static inline void expect_weights(hr_store *store, int64_t epoch, int64_t step, const char *text) {
    hr_weights_version version = {0};
    hr_buf weights = {0};
    bool fetched;
    assert_ok(hr_store_fetch_weights(store, &version, &weights, &fetched, &test_error));
    assert_int_equal(fetched, text != NULL);
    assert_int_equal(version.epoch, epoch);
    assert_int_equal(version.step, step);
    assert_string_equal(hr_buf_text(&weights), text ? text : "");
    hr_buf_free(&weights);
}

// Changes the database behind the store's back.
static inline void run_sql(const char *folder, const char *script) {
    hr_path path = hr_path_join(folder, "store.db");
    sqlite3 *db;
    require(sqlite3_open(path.text, &db) == SQLITE_OK);
    if (sqlite3_exec(db, script, NULL, NULL, NULL) != SQLITE_OK)
        fail_at(__FILE__, __LINE__, "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
}

// One of the keys of the run that `folder` stands for.
static inline hr_path key_of(const char *folder, const char *name) {
    return hr_path_format("headrace:{%s}:%s", id_of(folder).text, name);
}

static inline size_t count_keys(const char *folder, const char *pattern) {
    return redis_server_command(&test_server, "KEYS %s", key_of(folder, pattern).text)->elements;
}

// Behind the store's back, if the group is there. The record keeps its size.
static inline void damage_record(const char *folder, int64_t id) {
    if (!on_redis()) {
        run_sql(folder, hr_path_format("UPDATE records SET record = CAST('damaged!' AS BLOB)"
                                       " WHERE id = %d",
                                       (int)id)
                            .text);
        return;
    }
    const char *spoil_checksum =
        "local group = redis.call('HGET', KEYS[1], ARGV[1]) "
        "if group then redis.call('HSET', KEYS[1], ARGV[1], group:sub(1, -9) .. 'damaged!') end";
    redis_server_command(&test_server, "EVAL %s 1 %s %016d", spoil_checksum,
                         key_of(folder, "groups").text, (int)id);
}

static inline bool has_file(const char *folder, const char *name) {
    hr_path path = hr_path_join(folder, name);
    return hr_file_exists(path.text);
}

// Whether the store still keeps those that were published as `version`, such as "1-0".
static inline bool keeps_weights(const char *folder, const char *version) {
    return on_redis() ? count_keys(folder, hr_path_format("weights:%s-*", version).text) > 0
                      : has_file(folder, hr_path_format("weights-%s.bin", version).text);
}

#endif
