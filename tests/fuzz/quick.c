// usage: fuzz_targets [TARGET [FILE]]
// Runs each target on its seeds and on the same mutations of them every time, or one on a file.
// FUZZ_SAVE=/PATH keeps the input that was run last.
#include "fuzz/fuzz.h"

static void run_target(void **state) {
    const fuzz_target *target = *state;
    const char *saved = getenv("FUZZ_SAVE");
    fuzz_corpus corpus;
    fuzz_corpus_load(&corpus, target);
    for (size_t run = 0; run < corpus.seeds.count + target->quick_runs; run++) {
        const hr_buf *seed = &corpus.seeds.items[run % corpus.seeds.count];
        hr_random random = {run};
        hr_buf input = {0};
        hr_buf_append(&input, seed->data, seed->size);
        for (int64_t left = run < corpus.seeds.count ? 0 : hr_random_between(&random, 1, 3);
             left > 0; left--)
            fuzz_mutate(&input, &corpus, &random);
        if (saved)
            fuzz_write(saved, input.data, input.size, 0);
        fuzz_run(target, input.data, input.size);
        hr_buf_free(&input);
    }
    fuzz_corpus_free(&corpus);
}

static hr_buf given;

static void run_given(void **state) {
    fuzz_run(*state, given.data, given.size);
}

int main(int argc, char **argv) {
    struct CMUnitTest tests[32];
    size_t count = 0;
    for (const fuzz_target *const *each = fuzz_targets; *each; each++)
        if (argc == 1 || strcmp(argv[1], (*each)->name) == 0)
            tests[count++] = (struct CMUnitTest){(*each)->name, argc > 2 ? run_given : run_target,
                                                 .initial_state = (void *)*each};
    require(count > 0);
    if (argc > 2)
        assert_ok(hr_file_read(argv[2], &given, &test_error));
    fuzz_start();
    return _cmocka_run_group_tests("fuzz", tests, count, NULL, NULL);
}
