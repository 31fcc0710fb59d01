#include "search/games.h"

static const hr_search_method methods[] = {HR_SEARCH_PUCT, HR_SEARCH_GUMBEL};

static float minimax(position at) {
    float best = -1, value;
    if (noughts_are_over(NULL, &at, &value))
        return value;
    uint16_t moves[MOVES];
    for (int i = free_squares(NULL, &at, moves); i-- && best < 1;) {
        position next = at;
        play_position(&next, moves[i]);
        best = fmaxf(best, -minimax(next));
    }
    return best;
}

static position draw_position(hr_random *random) {
    position at = {.key = hr_random_next(random)};
    for (int64_t left = hr_random_between(random, 1, 6); left; left--) {
        uint16_t moves[MOVES];
        position next = at;
        int count = free_squares(NULL, &at, moves);
        play_position(&next, moves[hr_random_between(random, 0, count - 1)]);
        if (!has_three(next.other))
            at = next;
    }
    return at;
}

static hr_search_report search_with(hr_search *search, hr_search_options options,
                                    evaluator *evaluate, int batch, hr_move_report *moves) {
    hr_search_begin(search, &options);
    run_search(search, evaluate, batch);
    check_tree(search);
    return hr_search_results(search, moves);
}

static void finds_the_best_moves_of_a_solved_game(void **state) {
    (void)state;
    hr_random random = {1};
    int solved = 0;
    for (int i = 0; i < 200; i++) {
        position at = draw_position(&random), next = at;
        hr_search *search = open_search(&noughts, 20000, at);
        hr_move_report moves[MOVES];
        hr_search_report report = search_with(search, hr_search_defaults(methods[i % 2], 20000),
                                              guess, i % 3 ? 1 : LARGEST_BATCH, moves);
        play_position(&next, moves[0].move);
        assert_near(-minimax(next), minimax(at), 0);
        if (report.solved)
            assert_near(report.value, minimax(at), 0);
        solved += report.solved;
        hr_search_close(search);
    }
    require(solved > 150);
}

static hr_node *child_of(hr_search *search, int move) {
    return &search->tree.nodes[hr_tree_find(&search->tree, search->tree.root, move)];
}

static void a_refuted_move_gives_way_to_its_runner_up(void **state) {
    (void)state;
    for (uint64_t key = 0; key < 20; key++) {
        hr_search *search = open_search(&endless, 200, (position){.key = key});
        hr_move_report moves[MOVES];
        search_with(search, hr_search_defaults(HR_SEARCH_PUCT, 200), guess, 1, moves);
        int runner_up = moves[1].move;
        child_of(search, moves[0].move)->low = 1;
        hr_search_results(search, moves);
        assert_int_equal(moves[0].move, runner_up);
        hr_search_close(search);
    }
}

static void a_narrow_sure_win_is_taken_unless_it_plays_on(void **state) {
    (void)state;
    for (int plays_on = 0; plays_on < 2; plays_on++) {
        hr_search *search = open_search(&endless, 200, (position){0});
        hr_search_options options = hr_search_defaults(HR_SEARCH_PUCT, 200);
        options.plays_on = plays_on;
        hr_move_report moves[MOVES];
        search_with(search, options, guess, 1, moves);
        hr_node *likely = child_of(search, moves[0].move), *sure = child_of(search, moves[1].move);
        likely->sum = -0.9F * (float)likely->visits;
        sure->low = sure->high = -0.5F;
        hr_search_results(search, moves);
        assert_int_equal(moves[0].move, (plays_on ? likely : sure)->move);
        hr_search_close(search);
    }
}

// The formula of AlphaGo Zero, followed through leaves that stay in flight.
static void virtual_loss_follows_its_formula(void **state) {
    (void)state;
    for (uint64_t key = 0; key < 50; key++) {
        hr_search *search = open_search(&endless, 400, (position){.key = key});
        hr_search_options options = hr_search_defaults(HR_SEARCH_PUCT, 200);
        options.exploration = 4;
        options.exploration_growth = 0;
        options.virtual_loss = 0.5F * (float)(key % 4);
        hr_move_report moves[MOVES];
        search_with(search, options, guess, 1, moves);
        options.visits = 400;
        hr_search_begin(search, &options);
        int flying[MOVES] = {0};
        for (int step = 0; step < 6; step++) {
            double best = -INFINITY;
            int expected = 0;
            for (int i = 0; i < MOVES; i++) {
                double made = moves[i].visits, n = flying[moves[i].move];
                require(made > 0);
                double score = (moves[i].value * made - options.virtual_loss * n) / (made + n) +
                               4 * moves[i].prior * sqrt(200) / (1 + made + n);
                expected = score > best ? moves[i].move : expected;
                best = fmax(best, score);
            }
            hr_leaf leaf = {.state = &(position){0}};
            assert_int_equal(hr_search_select(search, &leaf), HR_LEAF_READY);
            assert_int_equal(search->new_visits[expected], ++flying[expected]);
        }
        hr_search_close(search);
    }
}

static float call_all_even(const position *at, float *logits) {
    guess(at, logits);
    return 0;
}

static void first_play_reduction_narrows_the_search(void **state) {
    (void)state;
    for (int reduced = 0; reduced < 2; reduced++) {
        hr_search *search = open_search(&endless, 50, (position){0});
        hr_search_options options = hr_search_defaults(HR_SEARCH_PUCT, 50);
        options.first_play_reduction = reduced ? 20 : 0;
        hr_move_report moves[MOVES];
        search_with(search, options, call_all_even, 1, moves);
        require(reduced ? moves[1].visits == 0 : moves[5].visits > 0);
        hr_search_close(search);
    }
}

static void visits_add_up_through_reuse(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) {
        hr_search *search = open_search(&endless, 4000, (position){.key = (uint64_t)i});
        bool gumbel = methods[i % 2] == HR_SEARCH_GUMBEL;
        int kept = 0, ever_kept = 0;
        for (int turn = 0; turn < 100; turn++) {
            hr_search_options options = hr_search_defaults(methods[i % 2], 100);
            options.explore = true;
            options.seed = (uint64_t)turn;
            hr_search_begin(search, &options);
            int evaluations = run_search(search, guess, 1 + i), below = 0;
            check_tree(search);
            hr_move_report moves[MOVES];
            hr_search_report report = hr_search_results(search, moves);
            assert_int_equal(report.visits, gumbel ? hr_max(kept, 1) + 100 : 100);
            assert_int_equal(evaluations, report.visits - kept);
            double targets = 0;
            for (int j = 0; j < report.move_count; j++) {
                below += moves[j].visits;
                targets += moves[j].target;
            }
            assert_int_equal(below, report.visits - 1);
            assert_near(targets, 1, 1e-5);
            const hr_move_report *played = &moves[turn % 5 ? 0 : MOVES - 1];
            position next = *(const position *)hr_search_root(search);
            play_position(&next, played->move);
            hr_search_advance(search, played->move);
            assert_int_equal(((const position *)hr_search_root(search))->key, next.key);
            ever_kept += kept = played->visits;
        }
        require(ever_kept > 1000);
        hr_search_close(search);
    }
}

static void a_full_tree_stops_and_reuses_what_is_dropped(void **state) {
    (void)state;
    for (size_t bytes = 3000; bytes < 60000; bytes = bytes * 3 / 2) {
        hr_search *search;
        assert_ok(hr_search_open(&search, &endless, bytes, &test_error));
        require(search->arena.size <= bytes);
        hr_search_set_root(search, &(position){0});
        for (int turn = 0; turn < 20; turn++) {
            hr_move_report moves[MOVES];
            hr_search_report report =
                search_with(search, hr_search_defaults(HR_SEARCH_PUCT, INT32_MAX), guess, 4, moves);
            require(report.full);
            assert_int_equal(report.visits, search->tree.capacity);
            hr_search_advance(search, moves[0].move);
        }
        hr_search_close(search);
    }
    hr_search *search;
    assert_fails(hr_search_open(&search, &endless, 100, &test_error), "give it at least");
}

static void gumbel_gets_its_visits_in_a_small_tree(void **state) {
    (void)state;
    hr_search *search = open_search(&endless, 16, (position){0});
    for (int turn = 0; turn < 100; turn++) {
        hr_move_report moves[MOVES];
        search_with(search, hr_search_defaults(HR_SEARCH_GUMBEL, 30), guess, 1, moves);
        assert_int_equal(search->begun, 30);
        hr_search_advance(search, moves[0].move);
    }
    hr_search_close(search);
}

static float rave(const position *at, float *logits) {
    static const float wild[] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 0.5F};
    hr_random random = {at->key};
    int64_t kinds = hr_random_between(&random, 0, 5);
    for (int move = 0; move < MOVES; move++)
        logits[move] = wild[hr_random_between(&random, 0, kinds)];
    return wild[hr_random_between(&random, 0, kinds)];
}

static void survives_values_that_are_not_finite(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 80; i++) {
        hr_search *search = open_search(i & 4 ? &endless : &noughts, 200, (position){.key = i});
        hr_search_options options = hr_search_defaults(methods[i % 2], 200);
        options.explore = i & 2;
        options.value_scale = i & 8 ? 0.1F : 10;
        hr_move_report moves[MOVES];
        hr_search_report report = search_with(search, options, rave, 3, moves);
        require(report.visits >= 200 && fabsf(report.value) <= 1 && fabsf(report.raw_value) <= 1);
        double targets = 0;
        for (int j = 0; j < MOVES; j++) {
            require(fabsf(moves[j].value) <= 1 && moves[j].prior > 0);
            targets += moves[j].target;
        }
        assert_near(targets, 1, 1e-5);
        hr_search_close(search);
    }
}

static void a_solved_root_hands_back_control(void **state) {
    (void)state;
    hr_search *search = open_search(&noughts, 100, (position){.mover = 03, .other = 030});
    hr_search_options options = hr_search_defaults(HR_SEARCH_PUCT, 100);
    hr_move_report moves[MOVES];
    require(search_with(search, options, guess, 1, moves).solved);
    options.visits = INT32_MAX;
    options.patience = 1;
    hr_search_begin(search, &options);
    assert_int_equal(hr_search_select(search, &(hr_leaf){.state = &(position){0}}),
                     HR_LEAF_BLOCKED);
    assert_int_equal(hr_search_results(search, moves).visits, 101);
    hr_search_close(search);
}

static void abandoned_leaves_block_nothing(void **state) {
    (void)state;
    hr_search *search = open_search(&endless, 20, (position){0});
    hr_search_options options = hr_search_defaults(HR_SEARCH_PUCT, 20);
    hr_search_begin(search, &options);
    hr_leaf leaf = {.state = &(position){0}};
    assert_int_equal(hr_search_select(search, &leaf), HR_LEAF_READY);
    assert_int_equal(hr_search_select(search, &leaf), HR_LEAF_BLOCKED);
    hr_move_report moves[MOVES];
    assert_int_equal(search_with(search, options, guess, 1, moves).visits, 20);
    hr_search_close(search);
}

static void the_line_follows_the_visits(void **state) {
    (void)state;
    hr_search *search = open_search(&endless, 500, (position){0});
    hr_move_report moves[MOVES];
    search_with(search, hr_search_defaults(HR_SEARCH_PUCT, 500), guess, 1, moves);
    uint16_t line[20];
    assert_int_equal(hr_search_line(search, moves[1].move, line, 2), 2);
    int length = hr_search_line(search, moves[0].move, line, 20);
    for (int i = 0; i < length; i++) {
        int found = 0;
        while (moves[found].move != line[i])
            found++;
        require(moves[found].visits == moves[0].visits && moves[0].visits > 0);
        hr_search_advance(search, line[i]);
        hr_search_results(search, moves);
    }
    assert_int_equal(moves[0].visits, 0);
    hr_search_close(search);
}

static void draws_follow_the_temperature(void **state) {
    (void)state;
    const hr_move_report moves[] = {
        {.move = 2, .visits = 30}, {.move = 0, .visits = 10}, {.move = 1, .prior = 1}};
    int counts[3] = {0};
    for (uint64_t seed = 0; seed < 10000; seed++) {
        counts[hr_search_draw(moves, 3, 0.5F, seed)]++;
        assert_int_equal(hr_search_draw(moves, 3, seed % 2 ? 0 : 1e-6F, seed), 2);
    }
    assert_near(counts[0], 1000, 120);
    assert_int_equal(counts[1], 0);
}

// A Dirichlet share has the mean 1 / n, and the variance mean * (1 - mean) / (concentration + 1).
static void root_noise_is_dirichlet(void **state) {
    (void)state;
    enum { DRAWS = 6000, FREE = 7 };
    hr_search *search = open_search(&noughts, 1, (position){.mover = 0200, .other = 0400});
    const float concentrations[] = {0.05F, 1, 10.83F};
    for (size_t i = 0; i < HR_COUNT(concentrations); i++) {
        hr_search_options options = hr_search_defaults(HR_SEARCH_PUCT, 1);
        options.explore = true;
        options.noise_concentration = concentrations[i];
        double sums[FREE] = {0}, squares = 0, mean = 1.0 / FREE;
        for (options.seed = 0; options.seed < DRAWS; options.seed++) {
            hr_move_report moves[MOVES];
            assert_int_equal(search_with(search, options, guess, 1, moves).move_count, FREE);
            double total = 0;
            for (int j = 0; j < FREE; j++) {
                double noise = (search->noisy[moves[j].move] - 0.75 * moves[j].prior) / 0.25;
                total += noise;
                sums[moves[j].move] += noise;
                squares += (noise - mean) * (noise - mean);
            }
            assert_near(total, 1, 1e-5);
        }
        double variance = mean * (1 - mean) / (concentrations[i] + 1);
        for (int j = 0; j < FREE; j++)
            assert_near(sums[j] / DRAWS, mean, 4 * sqrt(variance / DRAWS));
        assert_near(squares / DRAWS / FREE, variance, 0.03 * variance);
    }
    hr_search_close(search);
}

static void noise_steers_the_first_visit(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        hr_search *search = open_search(&endless, 2, (position){0});
        hr_search_options options = hr_search_defaults(HR_SEARCH_PUCT, 2);
        options.explore = true;
        options.seed = seed;
        options.noise_share = 1;
        hr_move_report moves[MOVES];
        search_with(search, options, guess, 1, moves);
        for (int move = 0; move < MOVES; move++)
            require(search->noisy[move] <= search->noisy[moves[0].move]);
        hr_search_close(search);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_best_moves_of_a_solved_game),
        cmocka_unit_test(a_refuted_move_gives_way_to_its_runner_up),
        cmocka_unit_test(a_narrow_sure_win_is_taken_unless_it_plays_on),
        cmocka_unit_test(virtual_loss_follows_its_formula),
        cmocka_unit_test(first_play_reduction_narrows_the_search),
        cmocka_unit_test(visits_add_up_through_reuse),
        cmocka_unit_test(a_full_tree_stops_and_reuses_what_is_dropped),
        cmocka_unit_test(gumbel_gets_its_visits_in_a_small_tree),
        cmocka_unit_test(survives_values_that_are_not_finite),
        cmocka_unit_test(a_solved_root_hands_back_control),
        cmocka_unit_test(abandoned_leaves_block_nothing),
        cmocka_unit_test(the_line_follows_the_visits),
        cmocka_unit_test(draws_follow_the_temperature),
        cmocka_unit_test(root_noise_is_dirichlet),
        cmocka_unit_test(noise_steers_the_first_visit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
