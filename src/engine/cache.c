#include "engine/cache.h"

enum { NO_PAGE = -1 };

struct hr_page {
    int32_t parent_slot; // the slot before this page's first
    int32_t position;    // of its first slot
    int32_t depth;       // pages on the path, this one included
    int32_t filled;
    int32_t holders; // tips in this page, and children that have holders
    int32_t first_child, next_sibling;
    // Among the idle pages. A child always goes idle before its parent, so the oldest is a leaf.
    int32_t older, newer;
};

void hr_cache_lay_out(hr_cache *cache, hr_arena *arena, int page_count) {
    size_t slots = (size_t)page_count * HR_PAGE_SLOTS;
    *cache = (hr_cache){.page_count = page_count,
                        .first_root = NO_PAGE,
                        .first_free = NO_PAGE,
                        .oldest_idle = NO_PAGE,
                        .newest_idle = NO_PAGE};
    cache->pages = hr_arena_take(arena, page_count, sizeof *cache->pages);
    cache->tokens = hr_arena_take(arena, slots, sizeof *cache->tokens);
    cache->generations = hr_arena_take(arena, slots, sizeof *cache->generations);
}

static int32_t page_of(int32_t slot) {
    return slot == HR_NO_SLOT ? NO_PAGE : slot / HR_PAGE_SLOTS;
}

static int32_t *children_of(hr_cache *cache, int32_t slot) {
    return slot == HR_NO_SLOT ? &cache->first_root : &cache->pages[page_of(slot)].first_child;
}

static void join_idle(hr_cache *cache, int32_t index) {
    hr_page *page = &cache->pages[index];
    page->older = cache->newest_idle;
    page->newer = NO_PAGE;
    *(page->older == NO_PAGE ? &cache->oldest_idle : &cache->pages[page->older].newer) = index;
    cache->newest_idle = index;
}

static void leave_idle(hr_cache *cache, int32_t index) {
    const hr_page *page = &cache->pages[index];
    *(page->older == NO_PAGE ? &cache->oldest_idle : &cache->pages[page->older].newer) =
        page->newer;
    *(page->newer == NO_PAGE ? &cache->newest_idle : &cache->pages[page->newer].older) =
        page->older;
}

static void hold(hr_cache *cache, int32_t index) {
    for (; index != NO_PAGE && cache->pages[index].holders++ == 0;
         index = page_of(cache->pages[index].parent_slot)) {
        leave_idle(cache, index);
        cache->held_pages++;
    }
}

static void let_go(hr_cache *cache, int32_t index) {
    for (; index != NO_PAGE && --cache->pages[index].holders == 0;
         index = page_of(cache->pages[index].parent_slot)) {
        join_idle(cache, index);
        cache->held_pages--;
    }
}

static void move_tip(hr_cache *cache, int32_t *tip, int32_t slot) {
    hold(cache, page_of(slot));
    let_go(cache, page_of(*tip));
    *tip = slot;
}

void hr_cache_release(hr_cache *cache, int32_t *tip) {
    move_tip(cache, tip, HR_NO_SLOT);
}

static bool is_current(const hr_cache *cache, int32_t slot, int32_t token) {
    return cache->tokens[slot] == token && cache->generations[slot] == cache->generation;
}

bool hr_cache_follow(hr_cache *cache, int32_t *tip, int32_t token) {
    if (*tip != HR_NO_SLOT && *tip % HR_PAGE_SLOTS + 1 < cache->pages[page_of(*tip)].filled &&
        is_current(cache, *tip + 1, token)) {
        ++*tip;
        return true;
    }
    for (int32_t child = *children_of(cache, *tip); child != NO_PAGE;
         child = cache->pages[child].next_sibling) {
        if (cache->pages[child].parent_slot == *tip &&
            is_current(cache, child * HR_PAGE_SLOTS, token)) {
            move_tip(cache, tip, child * HR_PAGE_SLOTS);
            return true;
        }
    }
    return false;
}

static void free_oldest_idle(hr_cache *cache) {
    int32_t index = cache->oldest_idle;
    hr_page *page = &cache->pages[index];
    leave_idle(cache, index);
    int32_t *link = children_of(cache, page->parent_slot);
    while (*link != index)
        link = &cache->pages[*link].next_sibling;
    *link = page->next_sibling;
    page->next_sibling = cache->first_free;
    cache->first_free = index;
}

// Freed pages go before untouched ones, which take up no memory yet.
static int32_t take_page(hr_cache *cache) {
    if (cache->first_free == NO_PAGE && cache->untouched < cache->page_count)
        return cache->untouched++;
    if (cache->first_free == NO_PAGE && cache->oldest_idle != NO_PAGE)
        free_oldest_idle(cache);
    int32_t index = cache->first_free;
    if (index != NO_PAGE)
        cache->first_free = cache->pages[index].next_sibling;
    return index;
}

bool hr_cache_extend(hr_cache *cache, int32_t *tip, int32_t token) {
    int32_t index = page_of(*tip), used = *tip % HR_PAGE_SLOTS + 1;
    if (index == NO_PAGE || used == HR_PAGE_SLOTS || used < cache->pages[index].filled) {
        hr_page parent = index == NO_PAGE ? (hr_page){0} : cache->pages[index];
        if ((index = take_page(cache)) == NO_PAGE)
            return false;
        int32_t *children = children_of(cache, *tip);
        cache->pages[index] = (hr_page){.parent_slot = *tip,
                                        .position = parent.position + used,
                                        .depth = parent.depth + 1,
                                        .first_child = NO_PAGE,
                                        .next_sibling = *children};
        *children = index;
        join_idle(cache, index);
    }
    int32_t slot = index * HR_PAGE_SLOTS + cache->pages[index].filled++;
    cache->tokens[slot] = token;
    cache->generations[slot] = cache->generation;
    move_tip(cache, tip, slot);
    return true;
}

void hr_cache_forget(hr_cache *cache) {
    cache->generation++;
    while (cache->oldest_idle != NO_PAGE)
        free_oldest_idle(cache);
}

int hr_cache_run_count(const hr_cache *cache, int32_t tip) {
    return cache->pages[page_of(tip)].depth;
}

void hr_cache_runs(const hr_cache *cache, int32_t tip, hr_key_run *runs) {
    while (tip != HR_NO_SLOT) {
        const hr_page *page = &cache->pages[page_of(tip)];
        int32_t used = tip % HR_PAGE_SLOTS + 1;
        runs[page->depth - 1] = (hr_key_run){tip + 1 - used, page->position, used};
        tip = page->parent_slot;
    }
}
