// A letter for the kind, and a record. One that is read must be written and read back unchanged.
#include "fuzz/fuzz.h"
#include "store/episode.h"
#include "task/go/episode.h"
#include "task/go/exchange/example.h"

// Decodes the bytes, and appends them encoded again.
typedef bool recoder(const void *bytes, size_t size, hr_buf *out);

static bool recode_group(const void *bytes, size_t size, hr_buf *out) {
    hr_episode_group group;
    if (!hr_episode_group_decode(&group, bytes, size, &test_error))
        return false;
    assert_ok(hr_episode_group_encode(&group, out, &test_error));
    hr_episode_group_free(&group);
    return true;
}

static bool recode_game(const void *bytes, size_t size, hr_buf *out) {
    hr_go_episode game;
    bool ok = hr_go_episode_decode(&game, bytes, size, &test_error);
    if (ok) {
        hr_go_board board;
        hr_buf text = {0};
        fuzz_ok(hr_go_record_replay(&game.record, game.record.count, &board, &test_error));
        hr_sgf_append(&text, &game.record);
        hr_buf_free(&text);
        assert_ok(hr_go_episode_encode(&game, out, &test_error));
    }
    hr_go_episode_free(&game);
    return ok;
}

static bool recode_example(const void *bytes, size_t size, hr_buf *out) {
    hr_go_example example;
    size_t used, start = hr_go_example_seek(bytes, size);
    if (start == size)
        start = 0;
    if (!hr_go_example_read(&example, (const uint8_t *)bytes + start, size - start, &used,
                            &test_error))
        return false;
    require(used <= size - start);
    hr_go_example_append(out, &example);
    return true;
}

static void run(fuzz_bytes input) {
    if (!input.size)
        return;
    recoder *recode = *input.data == 'e'   ? recode_group
                      : *input.data == 'g' ? recode_game
                                           : recode_example;
    hr_buf first = {0}, second = {0};
    if (fuzz_ok(recode(input.data + 1, input.size - 1, &first))) {
        assert_ok(recode(first.data, first.size, &second));
        fuzz_require_equal(&first, &second);
    }
    hr_buf_free(&first);
    hr_buf_free(&second);
}

static hr_buf *add_kind(fuzz_list *seeds, char kind) {
    hr_buf *seed = fuzz_add(seeds);
    hr_buf_putc(seed, kind);
    return seed;
}

static void add_group(fuzz_list *seeds) {
    hr_trace trace = {3, (int32_t[]){5, 300, 7}, (uint8_t[]){0, 1, 1}, (float[]){0, -1, -0.5F},
                      (int32_t[]){0, 1, 2}};
    hr_branch branch = {trace, "[]"};
    hr_episode episodes[] = {
        {1, trace, 0.5, HR_SUCCESS_YES, .messages = "[{\"role\":\"é\"}]", .rewards = "{\"a\":1}"},
        {2, trace, .failed = true, .cut = true, .error = "no", .branches = &branch,
         .branch_count = 1}};
    hr_episode_group group = {7, 1, HR_COUNT(episodes), episodes, .env = "sums"};
    assert_ok(hr_episode_group_encode(&group, add_kind(seeds, 'e'), &test_error));
}

static void add_game(fuzz_list *seeds, const char *sgf) {
    hr_go_episode game = {.has_owners = true, .last_version = 3};
    assert_ok(hr_sgf_parse(&game.record, sgf, strlen(sgf), &test_error));
    assert_ok(hr_go_episode_reserve(&game, game.record.count, &test_error));
    game.lessons[0] = HR_GO_TEACHES_POLICY;
    game.lessons[1] = HR_GO_TEACHES_MOVE;
    game.values[0] = 0.5F;
    hr_go_episode_policy(&game, 0)[1] = HR_GO_WHOLE_SHARE;
    assert_ok(hr_go_episode_encode(&game, add_kind(seeds, 'g'), &test_error));

    hr_go_board board;
    hr_go_example example;
    assert_ok(hr_go_record_replay(&game.record, game.record.count, &board, &test_error));
    hr_go_example_of(&board, &example);
    example.policy[0] = example.result = 1;
    hr_go_example_append(add_kind(seeds, 'x'), &example);
    hr_go_episode_free(&game);
}

static void make_seeds(fuzz_list *seeds) {
    add_group(seeds);
    add_game(seeds, "(;SZ[2]KM[0.5]RE[W+R];B[aa];W[bb];B[])");
    add_game(seeds, "(;SZ[3]AB[aa][cc]PB[b]PW[w]RE[B+2];W[ba];B[bb];W[ab];B[];W[aa])");
}

const fuzz_target fuzz_records = {"records", run, make_seeds, 2000};
