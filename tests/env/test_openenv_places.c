#include "env/openenv/places.h"

#include "base/random.h"
#include "support/support.h"

#include <math.h>

static hr_places full_at(int capacity) {
    hr_places places = {.most = 100, .patience = 60, .reached = true};
    hr_places_full(&places, capacity, 1);
    return places;
}

static void one_try_at_a_time_until_the_server_is_reached(void **state) {
    (void)state;
    hr_places places = {.most = 4, .patience = 60};
    assert_true(hr_places_next_try(&places, (hr_places_in_use){0, 0}) == 0);
    assert_true(isinf(hr_places_next_try(&places, (hr_places_in_use){1, 1})));
    places.reached = true;
    assert_true(hr_places_next_try(&places, (hr_places_in_use){3, 3}) == 0);
    assert_true(isinf(hr_places_next_try(&places, (hr_places_in_use){4, 0})));
}

static void pauses_grow_while_the_server_is_down(void **state) {
    (void)state;
    hr_places places = {.most = 4, .patience = 60};
    double now = 1;
    int tries = 0;
    for (; now < 61 && tries < 100; tries++) {
        hr_places_down(&places, now);
        now = hr_places_next_try(&places, (hr_places_in_use){0, 0});
    }
    assert_in_range(tries, 12, 30);
}

static void a_probe_finds_a_raised_capacity(void **state) {
    (void)state;
    hr_places places = full_at(2);
    hr_places_in_use two = {2, 0};
    double time = hr_places_next_try(&places, two);
    assert_true(time > 3 && time < 30);
    assert_true(hr_places_try(&places, two, time));
    hr_places_admitted(&places, true);
    assert_true(hr_places_next_try(&places, (hr_places_in_use){50, 0}) <= time);
}

// Two processes that always have episodes waiting, and a server with one place.
static void neither_of_two_processes_starves(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        hr_random random = {seed};
        hr_places places[2] = {full_at(1), full_at(1)};
        double served_at[2] = {1, 1}, free_at = 0;
        int holder = -1, last = 0;
        for (int tick = 100; tick < 12000; tick++) {
            double now = tick / 100.0;
            if (holder >= 0 && now >= free_at) {
                hr_places_freed(&places[holder], now);
                holder = -1;
            }
            // Whoever frees the place is the first to know.
            for (int i = 0, who = last; i < 2; i++, who = !who) {
                hr_places_in_use used = {holder == who, 0};
                assert_true(now - served_at[who] < 15);
                if (hr_places_next_try(&places[who], used) > now)
                    continue;
                bool probe = hr_places_try(&places[who], used, now);
                if (holder >= 0) {
                    hr_places_full(&places[who], 1, now);
                    continue;
                }
                hr_places_admitted(&places[who], probe);
                holder = last = who;
                served_at[who] = now;
                free_at = now + hr_random_uniform(&random);
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_try_at_a_time_until_the_server_is_reached),
        cmocka_unit_test(pauses_grow_while_the_server_is_down),
        cmocka_unit_test(a_probe_finds_a_raised_capacity),
        cmocka_unit_test(neither_of_two_processes_starves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
