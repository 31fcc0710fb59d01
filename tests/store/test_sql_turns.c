// Writers of one SQLite store that wait for each other, and share commits.
#include "store/fixture.h"

#include "base/clock.h"
#include "base/random.h"
#include "store/sql_turns.h"

#include <pthread.h>

enum { SENDERS = 12, ROUNDS = 6, MOST_BYTES = 5 << 20 };

typedef struct {
    hr_store *store;
    int64_t id;
    bool ok;
    hr_error err;
    pthread_t thread;
} sender;

// Some are empty, some too large for an errand, and one too large for SQLite's cache.
static hr_buf record_of(int64_t id) {
    static const size_t sizes[] = {0, 1, 10000, 99, 100000, 200000, 4096};
    hr_random random = {(uint64_t)id};
    hr_buf record = {0};
    size_t size = id == 20 ? MOST_BYTES : sizes[(size_t)id % HR_COUNT(sizes)];
    while (record.size < size)
        hr_buf_append(&record, &(uint64_t){hr_random_next(&random)}, sizeof(uint64_t));
    hr_buf_truncate(&record, size);
    return record;
}

static void *send_group(void *argument) {
    sender *self = argument;
    hr_buf record = record_of(self->id);
    hr_named_sum sums[] = {{"ids", (double)self->id, 1}, {"odd", 1, 0}};
    hr_group_header header = plain_header(self->id, HR_VERDICT_USABLE, 0);
    header.named = &(hr_named_sums){sums, 1 + (size_t)self->id % 2, 0};
    self->ok = hr_store_deliver(self->store, &header, record.data, record.size, &self->err);
    hr_buf_free(&record);
    return NULL;
}

static void expect_records(const char *folder, int64_t count) {
    hr_store *store = open_store(folder, HR_STORE_READ_ONLY);
    hr_stored_group group = {0};
    for (int64_t id = 0; id < count; id++) {
        bool found;
        assert_ok(hr_store_scan(store, id, &group, &found, &test_error));
        hr_buf record = record_of(id);
        require(found && group.header.id == id && !group.damaged &&
                group.record.size == record.size);
        require(memcmp(hr_buf_text(&group.record), hr_buf_text(&record), record.size) == 0);
        hr_buf_free(&record);
    }
    hr_store_summary summary;
    hr_named_sums named = {0};
    assert_ok(hr_store_summarize_named(store, &summary, &named, &test_error));
    require(summary.ready == count && named.count == 2 && named.items[0].count == count);
    require(2 * named.items[0].sum == (double)(count * (count - 1)));
    require(2 * named.items[1].sum == (double)count);
    hr_named_sums_free(&named);
    hr_buf_free(&group.record);
    hr_store_close(store);
}

// A held lock makes them queue. One repeats another's group, and one has an id that is not its own.
static void deliveries_that_queue_each_get_their_own_answer(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    sqlite3 *holder;
    require(sqlite3_open(hr_path_join(folder.text, "store.db").text, &holder) == SQLITE_OK);
    sender senders[SENDERS];
    for (int i = 0; i < SENDERS; i++)
        senders[i].store = open_store(folder.text, HR_STORE_READ_WRITE);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < SENDERS; i++)
            senders[i].id = i == round         ? PLENTY
                            : i == SENDERS - 1 ? senders[i - 1].id
                                               : claim_id(store);
        require(sqlite3_exec(holder, "BEGIN IMMEDIATE", NULL, NULL, NULL) == SQLITE_OK);
        for (int i = 0; i < SENDERS; i++)
            require(pthread_create(&senders[i].thread, NULL, send_group, &senders[i]) == 0);
        hr_sleep(0.02);
        require(sqlite3_exec(holder, "ROLLBACK", NULL, NULL, NULL) == SQLITE_OK);
        for (int i = 0; i < SENDERS; i++)
            pthread_join(senders[i].thread, NULL);
        for (int i = 0; i < SENDERS; i++) {
            test_error = senders[i].err;
            if (i == round)
                assert_fails(senders[i].ok, "never granted");
            else
                assert_ok(senders[i].ok);
        }
        expect_records(folder.text, (round + 1) * (SENDERS - 2));
    }
    for (int i = 0; i < SENDERS; i++)
        hr_store_close(senders[i].store);
    sqlite3_close(holder);
    hr_store_close(store);
}

static hr_sql_turns *open_turns(const char *folder) {
    hr_sql_turns *turns;
    assert_ok(hr_sql_turns_open(&turns, hr_path_join(folder, "store.db-turns").text, &test_error));
    return turns;
}

static void a_process_that_dies_in_its_turn_holds_nobody_up(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    hr_sql_turns *dead = open_turns(folder.text);
    require(hr_sql_turns_lead(dead, NULL, 0));
    hr_sql_turns_enter(dead, false);
    hr_sql_turns_close(dead);
    add_usable(store, 0);
    require(summarize(store).ready == 1);
    hr_store_close(store);
}

typedef struct {
    hr_sql_turns *turns;
    bool led;
    atomic_bool returned;
} waiter;

static void *wait_with_errand(void *argument) {
    waiter *self = argument;
    self->led = hr_sql_turns_lead(self->turns, (hr_sql_part[]){{"an ", 3}, {"errand", 6}}, 2);
    atomic_store(&self->returned, true);
    return NULL;
}

// On busy cores the waiter may lose patience first, and so it gets more than one try.
static bool comes_to_lead(const char *folder, bool done) {
    hr_sql_turns *turns = open_turns(folder);
    waiter other = {.turns = open_turns(folder)};
    require(hr_sql_turns_lead(turns, NULL, 0));
    pthread_t thread;
    require(pthread_create(&thread, NULL, wait_with_errand, &other) == 0);
    hr_buf errand = {0};
    uint64_t ticket = 0;
    for (int place = 0; !ticket && !atomic_load(&other.returned); place++)
        ticket = hr_sql_turns_errand(turns, place % HR_SQL_MOST_ERRANDS, &errand);
    require(!ticket || strcmp(hr_buf_text(&errand), "an errand") == 0);
    hr_sql_turns_resign(turns, &ticket, done);
    pthread_join(thread, NULL);
    hr_buf_free(&errand);
    hr_sql_turns_close(other.turns);
    hr_sql_turns_close(turns);
    return other.led;
}

static void only_an_errand_that_is_done_excuses_its_owner(void **state) {
    (void)state;
    require(comes_to_lead(scratch_folder().text, false));
    for (int tries = 1; comes_to_lead(scratch_folder().text, true); tries++)
        require(tries < 10);
}

// As after a power cut: turns that nobody will end, and errands that make no sense.
static void any_state_of_the_turns_is_harmless(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), turns = hr_path_join(folder.text, "store.db-turns");
    hr_store_close(start_run(folder.text));
    hr_random random = {11};
    for (int round = 0; round < 3; round++) {
        uint64_t words[1000];
        for (size_t i = 0; i < HR_COUNT(words); i++)
            words[i] = round ? hr_random_next(&random) : UINT64_MAX;
        assert_ok(hr_file_write(turns.text, words, sizeof words - (size_t)round, &test_error));
        hr_store *store = open_store(folder.text, HR_STORE_READ_WRITE);
        add_usable(store, 0);
        require(summarize(store).ready == round + 1);
        hr_store_close(store);
    }
}

static int64_t trim_once(hr_store *store, bool *trimmed) {
    int64_t bytes;
    assert_ok(hr_store_trim(store, &(hr_trim_request){0, 0, PLENTY}, trimmed, &test_error));
    assert_ok(hr_store_size(store, &bytes, &test_error));
    return bytes;
}

static void spare_pages_go_once_no_group_can(void **state) {
    (void)state;
    enum { RECORD = 100000, GROUPS = 60 };
    static const char record[RECORD];
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    for (int i = 0; i < GROUPS; i++) {
        hr_verdict verdict = i < 9 ? HR_VERDICT_FAILED : HR_VERDICT_USABLE;
        hr_group_header header = plain_header(claim_id(store), verdict, HR_NO_VERSION);
        assert_ok(hr_store_deliver(store, &header, record, RECORD, &test_error));
    }
    bool trimmed;
    int64_t full = trim_once(store, &trimmed), bytes = full;
    require(trimmed && full > GROUPS * RECORD);
    while (trimmed)
        bytes = trim_once(store, &trimmed);
    require(bytes < full - 8.5 * RECORD);
    hr_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deliveries_that_queue_each_get_their_own_answer),
        cmocka_unit_test(a_process_that_dies_in_its_turn_holds_nobody_up),
        cmocka_unit_test(only_an_errand_that_is_done_excuses_its_owner),
        cmocka_unit_test(any_state_of_the_turns_is_harmless),
        cmocka_unit_test(spare_pages_go_once_no_group_can),
    };
    return run_on_sqlite(tests);
}
