// Filters over lists, dicts and whatever else can be looped over.
#include "text/jinja/builtin.h"

// Splits off the text before the next `separator`. rest->data becomes NULL after the last part.
static j_text next_part(j_text *rest, char separator) {
    const char *end = memchr(rest->data, separator, rest->size);
    j_text part = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    *rest = end ? hr_j_after(*rest, part.size + 1) : (j_text){0};
    return part;
}

static j_value path_key(j_text part) {
    int64_t index = 0;
    for (size_t at = 0; at < part.size; at++) {
        if (part.data[at] < '0' || part.data[at] > '9' || at == 18)
            return j_string(part);
        index = index * 10 + part.data[at] - '0';
    }
    return part.size ? j_int(index) : j_string(part);
}

// Follows an `attribute` argument such as "function.name", if it was given.
static j_value follow_or(j_job *job, j_value item, j_value path, j_value fallback) {
    if (!hr_j_given(path))
        return item;
    j_text rest = path.kind == J_STRING ? path.text : (j_text){0};
    do {
        hr_j_spend_bytes(job, rest.size);
        item = hr_j_item(job, item, rest.data ? path_key(next_part(&rest, '.')) : path);
        if (item.kind == J_UNDEFINED && hr_j_given(fallback))
            item = fallback;
    } while (rest.data);
    return item;
}

static j_value follow(j_job *job, j_value item, j_value path) {
    return follow_or(job, item, path, j_none());
}

static j_value sort_key(j_job *job, j_value item, j_value case_sensitive, j_value path) {
    item = follow(job, item, path);
    if (item.kind != J_STRING || hr_j_truth(case_sensitive))
        return item;
    return j_string(hr_j_change_case(job, item.text, J_LOWER));
}

static j_value generator(j_iterator *iterator) {
    return (j_value){.kind = J_ITERATOR, .iterator = iterator};
}

static j_value length(const j_call *call) {
    return j_int(hr_j_length(call->job, call->self));
}

static j_value list(const j_call *call) {
    return j_sequence(J_LIST, hr_j_items(call->job, call->self));
}

static j_value first(const j_call *call) {
    j_value item;
    bool found = hr_j_next(call->job, hr_j_iterate(call->job, call->self), &item);
    return found ? item : j_undefined(J_LITERAL("first item"));
}

static j_value last(const j_call *call) {
    if (call->self.kind == J_ITERATOR)
        hr_j_fail_type(call->job, call->self, "a list for 'last'");
    const j_list *items = hr_j_items(call->job, call->self);
    if (items->count == 0)
        return j_undefined(J_LITERAL("last item"));
    j_value item = items->items[items->count - 1];
    return call->self.markup ? hr_j_string_like(call->self, item.text) : item;
}

static j_value reverse(const j_call *call) {
    j_value whole = call->self.kind == J_STRING ? call->self : list(call);
    j_value reversed = hr_j_slice(call->job, whole, j_none(), j_none(), j_int(-1));
    if (call->self.kind == J_STRING || call->self.kind == J_ITERATOR)
        return reversed;
    return generator(hr_j_iterate(call->job, reversed));
}

static j_value join(const j_call *call) {
    j_job *job = call->job;
    j_text separator = call->arg[0].kind == J_ABSENT ? J_LITERAL("") : hr_j_str(job, call->arg[0]);
    const j_list *items = hr_j_items(job, call->self);
    size_t mark = job->out->size;
    for (size_t i = 0; i < items->count; i++) {
        hr_j_write(job, i ? separator : J_LITERAL(""));
        hr_j_print(job, follow(job, items->items[i], call->arg[1]));
    }
    return j_string(hr_j_take(job, mark));
}

static j_value sum(const j_call *call) {
    j_value total = call->arg[1].kind == J_ABSENT ? j_int(0) : call->arg[1];
    const j_list *items = hr_j_items(call->job, call->self);
    hr_j_spend(call->job, items->count);
    for (size_t i = 0; i < items->count; i++)
        total = hr_j_arithmetic(call->job, J_ADD, total,
                                follow(call->job, items->items[i], call->arg[0]));
    return total;
}

static j_value extreme(const j_call *call) {
    const j_list *items = hr_j_items(call->job, call->self);
    j_value best = j_undefined(J_LITERAL("item of an empty list")), best_key = {0};
    hr_j_spend(call->job, items->count);
    for (size_t i = 0; i < items->count; i++) {
        j_value key = sort_key(call->job, items->items[i], call->arg[0], call->arg[1]);
        if (i == 0 || hr_j_compare(call->job, call->variant, key, best_key)) {
            best = items->items[i];
            best_key = key;
        }
    }
    return best;
}

static j_value sort(const j_call *call) {
    j_job *job = call->job;
    const j_list *items = hr_j_items(job, call->self);
    j_list *keys = hr_j_list(job, items->count);
    j_value paths = call->arg[2];
    for (size_t i = 0; i < items->count; i++) {
        j_list *key = hr_j_list(job, 1);
        j_text rest = paths.kind == J_STRING ? paths.text : (j_text){0};
        do {
            j_value path = rest.data ? j_string(next_part(&rest, ',')) : paths;
            hr_j_push(job, key, sort_key(job, items->items[i], call->arg[1], path));
        } while (rest.data);
        hr_j_push(job, keys, j_sequence(J_LIST, key));
    }
    return j_sequence(J_LIST, hr_j_sort(job, items, keys, hr_j_truth(call->arg[0])));
}

static const j_list *pairs_of(const j_call *call) {
    if (call->self.kind != J_DICT)
        hr_j_fail_type(call->job, call->self, "a dict");
    return hr_j_pairs(call->job, call->self.dict);
}

static j_value dictsort(const j_call *call) {
    j_job *job = call->job;
    j_text by = hr_j_given(call->arg[1]) ? hr_j_as_text(job, call->arg[1]) : J_LITERAL("key");
    int side = hr_j_word_index("key value", by);
    if (side < 0)
        hr_j_fail(job, "dictsort sorts by 'key' or 'value', not '%.*s'", J_SHOW(by));
    const j_list *pairs = pairs_of(call);
    j_list *keys = hr_j_list(job, pairs->count);
    for (size_t i = 0; i < pairs->count; i++)
        hr_j_push(job, keys, sort_key(job, pairs->items[i], call->arg[0], j_int(side)));
    return j_sequence(J_LIST, hr_j_sort(job, pairs, keys, hr_j_truth(call->arg[2])));
}

static j_value items_filter(const j_call *call) {
    j_value pairs =
        call->self.kind == J_UNDEFINED ? call->self : j_sequence(J_LIST, pairs_of(call));
    return generator(hr_j_iterate(call->job, pairs));
}

// A filter that works an item at a time. `step` may change the item, and says whether to keep it.
typedef struct stream {
    j_call call;
    bool (*step)(struct stream *s, j_value *item);
    j_iterator *source;
    j_dict seen;
} stream;

static bool next_kept(j_job *job, void *state, j_value *item) {
    stream *s = state;
    if (!s->source)
        s->source = hr_j_iterate(job, s->call.self);
    while (hr_j_next(job, s->source, item))
        if (s->step(s, item))
            return true;
    return false;
}

// Calls the filter or test that argument `index` names, with the arguments after it.
static j_value call_by_name(const j_call *call, bool is_test, size_t index, j_value item) {
    j_arguments rest = call->all;
    j_text name = hr_j_as_text(call->job, rest.positional.items[index]);
    const j_builtin *builtin =
        is_test ? hr_j_find_builtin(hr_j_tests, name) : hr_j_find_filter(name);
    if (!builtin)
        hr_j_refuse(call->job, is_test ? "test" : "filter", name);
    rest.positional.items += index + 1;
    rest.positional.count -= index + 1;
    return hr_j_invoke(call->job, builtin, item, &rest);
}

static bool map_step(stream *s, j_value *item) {
    const j_call *call = &s->call;
    if (call->all.positional.count) {
        *item = call_by_name(call, false, 0, *item);
        return true;
    }
    const j_value *path =
        hr_j_lookup(call->job, &call->all.named, j_string(J_LITERAL("attribute")));
    const j_value *other = hr_j_lookup(call->job, &call->all.named, j_string(J_LITERAL("default")));
    if (!path || call->all.named.keys.count > (other ? 2U : 1U))
        hr_j_fail(call->job, "map takes the name of a filter, or 'attribute' and 'default'");
    *item = follow_or(call->job, *item, *path, other ? *other : j_none());
    return true;
}

enum { MAP, UNIQUE, SELECT = 2, REJECT = 4, BY_ATTRIBUTE = 8 };

static bool select_step(stream *s, j_value *item) {
    const j_call *call = &s->call;
    size_t test = (call->variant & BY_ATTRIBUTE) != 0;
    if (call->all.positional.count < test)
        hr_j_fail(call->job, "selectattr and rejectattr need the name of an attribute");
    j_value value = test ? follow(call->job, *item, call->all.positional.items[0]) : *item;
    if (call->all.positional.count > test)
        value = call_by_name(call, true, test, value);
    return hr_j_truth(value) == !(call->variant & REJECT);
}

static bool unique_step(stream *s, j_value *item) {
    j_job *job = s->call.job;
    size_t before = s->seen.keys.count;
    hr_j_store(job, &s->seen, sort_key(job, *item, s->call.arg[0], s->call.arg[1]), j_none());
    return s->seen.keys.count > before;
}

static j_value start_stream(const j_call *call) {
    stream *s = J_NEW(call->job, stream, .call = *call);
    s->step = call->variant == MAP ? map_step : call->variant == UNIQUE ? unique_step : select_step;
    // So `none | selectattr(...)` is empty, and no error.
    if (call->variant != UNIQUE && !hr_j_truth(call->self))
        s->call.self = j_string(J_LITERAL(""));
    return generator(J_NEW(call->job, j_iterator, .produce = next_kept, .state = s));
}

const j_builtin hr_j_list_filters[] = {
    {"length", length, "", 0, 0},
    {"count", length, "", 0, 0},
    {"list", list, "", 0, 0},
    {"first", first, "", 0, 0},
    {"last", last, "", 0, 0},
    {"reverse", reverse, "", 0, 0},
    {"join", join, "d attribute", 0, 0},
    {"sum", sum, "attribute start", 0, 0},
    {"min", extreme, "case_sensitive attribute", 0, J_LT},
    {"max", extreme, "case_sensitive attribute", 0, J_GT},
    {"sort", sort, "reverse case_sensitive attribute", 0, 0},
    {"dictsort", dictsort, "case_sensitive by reverse", 0, 0},
    {"items", items_filter, "", 0, 0},
    {"map", start_stream, NULL, 0, MAP},
    {"unique", start_stream, "case_sensitive attribute", 0, UNIQUE},
    {"select", start_stream, NULL, 0, SELECT},
    {"reject", start_stream, NULL, 0, REJECT},
    {"selectattr", start_stream, NULL, 0, SELECT | BY_ATTRIBUTE},
    {"rejectattr", start_stream, NULL, 0, REJECT | BY_ATTRIBUTE},
    {0},
};
