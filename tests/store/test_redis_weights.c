// Weights in chunks on the server, and in a shared folder.
#include "store/proxy.h"
#include "store/redis_fixture.h"

#include "base/random.h"

enum { CHUNK = 1 << 20, LARGE = 2 * CHUNK + 8 };

static uint64_t words[LARGE / 8 + 1];

static int fill_words(void **state) {
    (void)state;
    hr_random random = {1};
    for (size_t i = 0; i < HR_COUNT(words); i++)
        words[i] = hr_random_next(&random);
    return 0;
}

static void publish(hr_store *store, int64_t step, size_t size) {
    assert_ok(hr_store_publish_as(store, step, words, size, &test_error));
}

static void expect_words(hr_store *store, int64_t step, size_t size) {
    hr_weights_version version = {0};
    hr_buf weights = {0};
    bool fetched;
    assert_ok(hr_store_fetch_weights(store, &version, &weights, &fetched, &test_error));
    require(fetched && version.step == step && weights.size == size);
    require(memcmp(hr_buf_text(&weights), words, size) == 0);
    hr_buf_free(&weights);
}

static void expect_refusal(hr_store *store, const char *message) {
    hr_weights_version version = {0};
    hr_buf weights = {0};
    bool fetched;
    assert_fails(hr_store_fetch_weights(store, &version, &weights, &fetched, &test_error), message);
    require(!fetched && version.epoch == 0 && weights.size == 0 && !hr_store_is_cut_off(store));
}

static hr_path chunks_key(void) {
    require(count_keys("run", "weights:*") == 1);
    return hr_path_format("%s", test_server.reply->element[0]->str);
}

static void weights_of_any_size_come_back(void **state) {
    (void)state;
    hr_store *store = start_run("run"), *reader = open_store("run", HR_STORE_READ_ONLY);
    const size_t sizes[] = {LARGE, 0, 1, CHUNK - 1, CHUNK, CHUNK + 1};
    for (int step = 0; step < (int)HR_COUNT(sizes); step++) {
        publish(store, step, sizes[step]);
        expect_words(step % 2 ? store : reader, step, sizes[step]);
        require(count_keys("run", "weights:*") == (sizes[step] > 0));
    }
    require(tell_server("TTL %s", chunks_key().text)->integer == -1);
    hr_store_close(reader);
    hr_store_close(store);
}

static void damaged_chunks_are_never_handed_out(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    publish(store, 0, LARGE);
    hr_path key = chunks_key();
    const char *const faults[][2] = {
        {"redis.call('HSET', KEYS[1], 1, redis.call('HGET', KEYS[1], 0))", "chunk 1 of"},
        {"redis.call('HSET', KEYS[1], 2, redis.call('HGET', KEYS[1], 2):sub(1, 8) .. 'damaged!')",
         "chunk 2 of the weights of step 0 is damaged"},
        {"redis.call('HSET', KEYS[1], 0, 'x')", "is damaged"},
        {"redis.call('HDEL', KEYS[1], 2)", "is missing"},
    };
    for (size_t i = 0; i < HR_COUNT(faults); i++) {
        tell_server("EVAL %s 1 %s", faults[i][0], key.text);
        expect_refusal(store, faults[i][1]);
        publish(store, 0, LARGE);
    }
    expect_words(store, 0, LARGE);
    require(tell_server("TTL %s", key.text)->integer == -1);
    hr_store_close(store);
}

typedef struct {
    hr_store *learner;
    atomic_long step;
} racer;

static bool publish_before_each_chunk(void *context, const char *piece, size_t size) {
    racer *self = context;
    hr_error err;
    if (has_word(piece, size, "\nHGET\r") &&
        hr_store_publish_as(self->learner, self->step + 1, words + 1, CHUNK + 1, &err))
        self->step++;
    return false;
}

static void a_reader_slower_than_the_learner_finishes(void **state) {
    (void)state;
    racer race = {.learner = start_run("run")};
    publish(race.learner, 0, LARGE);
    proxy slow = {publish_before_each_chunk, .context = &race};
    start_proxy(&slow);
    hr_store *actor = open_with("run", (hr_store_address){.url = slow.url.text});
    expect_words(actor, 0, LARGE);
    require(race.step == 3 && !keeps_weights("run", "1-0") && count_keys("run", "weights:*") == 1);
    hr_store_close(actor);
    stop_proxy(&slow);
    hr_store_close(race.learner);
}

static bool lose_all_after_a_chunk(void *context, const char *piece, size_t size) {
    (void)piece;
    size_t *passed = context;
    *passed += size;
    return *passed > 2 * CHUNK + CHUNK / 2;
}

static void an_abandoned_upload_is_unseen_and_goes(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    publish(store, 0, 1);
    for (int by_epoch = 0; by_epoch < 2; by_epoch++) {
        size_t passed = by_epoch ? CHUNK : 0;
        proxy failing = {lose_all_after_a_chunk, .context = &passed};
        start_proxy(&failing);
        hr_store *doomed = open_with("run", (hr_store_address){.url = failing.url.text});
        hr_store_join_epoch(doomed, 1);
        static const char large[4 * CHUNK];
        assert_fails(hr_store_publish_as(doomed, 9, large, sizeof large, &test_error), "server");
        hr_store_close(doomed);
        stop_proxy(&failing);
        expect_words(store, by_epoch, 1);
        require(keeps_weights("run", "1-9"));
        hr_path upload = hr_path_format("%s", test_server.reply->element[0]->str);
        require(tell_server("TTL %s", upload.text)->integer > 0);
        if (by_epoch)
            begin_epoch(store, 0);
        else
            publish(store, 1, 1);
        require(!keeps_weights("run", "1-9"));
    }
    hr_store_close(store);
}

static void weights_can_lie_in_a_shared_folder(void **state) {
    (void)state;
    hr_path shared = scratch_folder(), other = scratch_folder();
    hr_path own = hr_path_join(shared.text, id_of("run").text);
    hr_store *store = open_with("run", (hr_store_address){.weights_folder = shared.text});
    hr_store *astray = open_with("run", (hr_store_address){.weights_folder = other.text});
    hr_store *without = open_store("run", HR_STORE_READ_WRITE);
    begin_epoch(store, 0);
    publish(store, 0, 5);
    publish(store, 1, LARGE);
    require(count_keys("run", "weights:*") == 0 && !has_file(own.text, "weights-1-0.bin"));
    expect_words(store, 1, LARGE);
    expect_refusal(without, "set fleet.weights");
    expect_refusal(astray, "must be the learner's folder");
    require(truncate(hr_path_join(own.text, "weights-1-1.bin").text, CHUNK) == 0);
    expect_refusal(store, "is damaged");
    require(symlink("/dev/full", hr_path_join(own.text, "weights-1-2.bin.partial").text) == 0);
    assert_fails(hr_store_publish_as(store, 2, words, 1, &test_error), "the disk is full");
    require(hr_store_is_cut_off(store));
    assert_ok(hr_store_drop_weights(store, &test_error));
    require(rmdir(own.text) == 0);
    hr_store_close(without);
    hr_store_close(astray);
    hr_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        redis_test(weights_of_any_size_come_back),
        redis_test(damaged_chunks_are_never_handed_out),
        redis_test(a_reader_slower_than_the_learner_finishes),
        redis_test(an_abandoned_upload_is_unseen_and_goes),
        redis_test(weights_can_lie_in_a_shared_folder),
    };
    return cmocka_run_group_tests(tests, fill_words, NULL);
}
