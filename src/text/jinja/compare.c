// Python's equality, order and membership.
#include "text/jinja/value.h"

// Wide enough to hold every int and every float exactly.
static long double widen(j_value number) {
    return number.kind == J_FLOAT ? (long double)number.real : (long double)number.integer;
}

static size_t common_prefix(j_job *job, const j_list *a, const j_list *b) {
    size_t at = 0;
    hr_j_enter(job);
    while (at < a->count && at < b->count && hr_j_equal(job, a->items[at], b->items[at]))
        at++;
    hr_j_leave(job);
    return at;
}

static bool contains(j_job *job, j_value whole, j_value part) {
    if (whole.kind == J_STRING)
        return hr_j_find(job, whole.text, hr_j_as_text(job, part)) != J_NOT_FOUND;
    if (whole.kind == J_DICT || whole.kind == J_KEYS)
        hr_j_require_key(job, part);
    if (!hr_j_is_iterable(whole))
        hr_j_fail_type(job, whole, "a string, list or dict after 'in'");
    j_iterator fresh = {.list = whole.kind == J_ITERATOR ? NULL : hr_j_items(job, whole)};
    for (j_value item; hr_j_next(job, whole.kind == J_ITERATOR ? whole.iterator : &fresh, &item);)
        if (hr_j_equal(job, item, part))
            return true;
    return false;
}

static bool equal_dicts(j_job *job, const j_dict *a, const j_dict *b) {
    bool equal = a->keys.count == b->keys.count;
    hr_j_enter(job);
    for (size_t i = 0; equal && i < a->keys.count; i++) {
        const j_value *other = hr_j_lookup(job, b, a->keys.items[i]);
        equal = other && hr_j_equal(job, a->values.items[i], *other);
    }
    hr_j_leave(job);
    return equal;
}

static bool equal_sets(j_job *job, j_value a, j_value b) {
    bool equal = a.list->count == b.list->count;
    hr_j_enter(job);
    for (size_t i = 0; equal && i < a.list->count; i++)
        equal = contains(job, b, a.list->items[i]);
    hr_j_leave(job);
    return equal;
}

bool hr_j_equal(j_job *job, j_value a, j_value b) {
    hr_j_spend(job, 1);
    if (a.kind != b.kind)
        return hr_j_is_number(a) && hr_j_is_number(b) && widen(a) == widen(b);
    switch (a.kind) {
    case J_UNDEFINED:
    case J_NONE:
        return true;
    case J_BOOL:
    case J_INT:
        return a.integer == b.integer;
    case J_FLOAT:
        return a.real == b.real;
    case J_STRING:
        if (a.text.size == b.text.size)
            hr_j_spend_bytes(job, a.text.size);
        return hr_j_same(a.text, b.text);
    case J_LIST:
    case J_TUPLE:
    case J_RANGE:
        return a.list->count == b.list->count &&
               common_prefix(job, a.list, b.list) == a.list->count;
    case J_KEYS:
    case J_ITEMS:
        return equal_sets(job, a, b);
    case J_DICT:
        return a.dict == b.dict || equal_dicts(job, a.dict, b.dict);
    default:
        return a.identity == b.identity;
    }
}

static bool in_order(j_comparison comparison, long double a, long double b) {
    return comparison == J_LT   ? a < b
           : comparison == J_LE ? a <= b
           : comparison == J_GT ? a > b
                                : a >= b;
}

bool hr_j_compare(j_job *job, j_comparison comparison, j_value a, j_value b) {
    if (comparison == J_EQ || comparison == J_NE)
        return hr_j_equal(job, a, b) == (comparison == J_EQ);
    if (comparison == J_IN || comparison == J_NOT_IN)
        return contains(job, b, a) == (comparison == J_IN);
    while (a.kind == b.kind && (a.kind == J_LIST || a.kind == J_TUPLE)) {
        size_t at = common_prefix(job, a.list, b.list);
        if (at == a.list->count || at == b.list->count)
            return in_order(comparison, a.list->count, b.list->count);
        a = a.list->items[at];
        b = b.list->items[at];
    }
    if (hr_j_is_number(a) && hr_j_is_number(b))
        return in_order(comparison, widen(a), widen(b));
    if (a.kind == J_STRING && b.kind == J_STRING) {
        size_t shared = a.text.size < b.text.size ? a.text.size : b.text.size;
        hr_j_spend_bytes(job, shared);
        int order = memcmp(a.text.data, b.text.data, shared);
        return order ? in_order(comparison, order, 0)
                     : in_order(comparison, a.text.size, b.text.size);
    }
    hr_j_require_defined(job, a);
    hr_j_require_defined(job, b);
    hr_j_fail(job, "cannot put %s and %s in order", hr_j_type_name(a), hr_j_type_name(b));
}

typedef struct {
    const j_list *keys;
    j_comparison before;
    size_t *order, *spare;
} sorter;

static void merge_sort(j_job *job, const sorter *s, size_t from, size_t to) {
    if (to - from < 2)
        return;
    size_t middle = from + (to - from) / 2;
    merge_sort(job, s, from, middle);
    merge_sort(job, s, middle, to);
    hr_j_spend(job, to - from);
    const j_value *keys = s->keys->items;
    for (size_t at = from, left = from, right = middle; at < to; at++) {
        bool from_right =
            left == middle || (right < to && hr_j_compare(job, s->before, keys[s->order[right]],
                                                          keys[s->order[left]]));
        s->spare[at] = s->order[from_right ? right++ : left++];
    }
    memcpy(s->order + from, s->spare + from, (to - from) * sizeof *s->order);
}

const j_list *hr_j_sort(j_job *job, const j_list *items, const j_list *keys, bool reverse) {
    size_t count = items->count, *order = hr_j_alloc(job, 2 * count * sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    merge_sort(job, &(sorter){keys, reverse ? J_GT : J_LT, order, order + count}, 0, count);
    j_list *sorted = hr_j_list(job, count);
    for (size_t i = 0; i < count; i++)
        hr_j_push(job, sorted, items->items[order[i]]);
    return sorted;
}
