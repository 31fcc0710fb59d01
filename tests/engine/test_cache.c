// The page tree against a model that remembers, for each slot, the prefix that it was made for.
#include "engine/cache.h"
#include "support/compute.h"

enum { USERS = 5, LONGEST = 100, MOST_PAGES = 2000 };

typedef struct {
    int32_t tip, slots[LONGEST];
    uint64_t prefixes[LONGEST];
    int length;
} user;

typedef struct {
    uint64_t prefix;
    int32_t parent;
    int generation; // 0 if it was never made
} slot_record;

typedef struct {
    hr_cache cache;
    user users[USERS];
    slot_record *slots;
    int generation, slots_touched;
    int follows, refusals;
} world;

static void check_paths(const world *w) {
    bool held[MOST_PAGES] = {0};
    int held_count = 0;
    for (const user *u = w->users; u < w->users + USERS; u++) {
        hr_key_run runs[LONGEST];
        int count = u->length ? hr_cache_run_count(&w->cache, u->tip) : 0, position = 0;
        hr_cache_runs(&w->cache, u->tip, runs);
        for (const hr_key_run *run = runs; run < runs + count; run++) {
            int page = run->slot / HR_PAGE_SLOTS;
            require(run->position == position && page < w->cache.page_count);
            require((run->slot + run->length - 1) / HR_PAGE_SLOTS == page);
            held_count += !held[page];
            held[page] = true;
            for (int slot = run->slot; slot < run->slot + run->length; slot++, position++)
                require(u->slots[position] == slot &&
                        w->slots[slot].prefix == u->prefixes[position]);
        }
        require(position == u->length);
    }
    assert_int_equal(w->cache.held_pages, held_count);
}

static bool was_computed(const world *w, int32_t parent, uint64_t prefix) {
    for (const slot_record *slot = w->slots; slot < w->slots + w->slots_touched; slot++)
        if (slot->generation == w->generation && slot->parent == parent && slot->prefix == prefix)
            return true;
    return false;
}

static void advance(world *w, user *u, int32_t token) {
    uint64_t prefix = hr_random_key(u->length ? u->prefixes[u->length - 1] : 0, (uint64_t)token);
    int32_t parent = u->tip;
    if (hr_cache_follow(&w->cache, &u->tip, token)) {
        const slot_record *slot = &w->slots[u->tip];
        require(slot->generation == w->generation && slot->parent == parent);
        w->follows++;
    } else if (hr_cache_extend(&w->cache, &u->tip, token)) {
        // While pages are plenty, nothing is lost but by forgetting.
        require(w->cache.page_count < MOST_PAGES || !was_computed(w, parent, prefix));
        w->slots[u->tip] = (slot_record){prefix, parent, w->generation};
        w->slots_touched = hr_max(w->slots_touched, u->tip + 1);
    } else {
        require(u->tip == parent && w->cache.held_pages == w->cache.page_count);
        w->refusals++;
        return;
    }
    u->slots[u->length] = u->tip;
    u->prefixes[u->length++] = prefix;
}

static void act(world *w, hr_random *random) {
    user *u = &w->users[random_int(random, 0, USERS - 1)];
    if (random_int(random, 0, 60) == 0) {
        hr_cache_forget(&w->cache);
        w->generation++;
    } else if (u->length == LONGEST || random_int(random, 0, 7) == 0) {
        hr_cache_release(&w->cache, &u->tip);
        u->length = 0;
    } else {
        for (int count = random_int(random, 1, 25); count > 0 && u->length < LONGEST; count--)
            advance(w, u, random_int(random, 0, 20) == 0);
    }
}

static void the_tree_agrees_with_a_simple_model(void **state) {
    (void)state;
    static const int page_counts[] = {1, 2, 5, 9, 14, MOST_PAGES};
    for (size_t i = 0; i < HR_COUNT(page_counts); i++) {
        world w = {.slots = borrow(page_counts[i], HR_PAGE_SLOTS * sizeof *w.slots),
                   .generation = 1};
        hr_arena arena = {0};
        hr_cache_lay_out(&w.cache, &arena, page_counts[i]);
        assert_ok(hr_arena_allocate(&arena, &test_error));
        hr_cache_lay_out(&w.cache, &arena, page_counts[i]);
        for (int u = 0; u < USERS; u++)
            w.users[u].tip = HR_NO_SLOT;
        hr_random random = {i};
        for (int step = 0; step < 1500; step++) {
            act(&w, &random);
            check_paths(&w);
        }
        require(w.follows > 0 && (w.refusals > 0) == (page_counts[i] < MOST_PAGES));
        hr_arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_tree_agrees_with_a_simple_model)};
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
