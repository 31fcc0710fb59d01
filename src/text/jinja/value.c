#include "text/jinja/loop.h"

const char *hr_j_type_name(j_value value) {
    static const char *const names[] = {
        [J_ABSENT] = "nothing",
        [J_UNDEFINED] = "undefined",
        [J_NONE] = "none",
        [J_BOOL] = "bool",
        [J_INT] = "int",
        [J_FLOAT] = "float",
        [J_STRING] = "string",
        [J_LIST] = "list",
        [J_TUPLE] = "tuple",
        [J_RANGE] = "range",
        [J_KEYS] = "dict_keys",
        [J_VALUES] = "dict_values",
        [J_ITEMS] = "dict_items",
        [J_DICT] = "dict",
        [J_NAMESPACE] = "namespace",
        [J_ITERATOR] = "generator",
        [J_LOOP] = "loop",
        [J_MACRO] = "macro",
        [J_FUNCTION] = "function",
    };
    return names[value.kind];
}

void hr_j_require_defined(j_job *job, j_value value) {
    if (value.kind != J_UNDEFINED)
        return;
    if (value.blocked)
        hr_j_fail(job, "'%.*s' is not allowed: a template may not change a list or dict",
                  J_SHOW(value.text));
    hr_j_fail(job, "'%.*s' is undefined", J_SHOW(value.text));
}

void hr_j_fail_type(j_job *job, j_value value, const char *wanted) {
    hr_j_require_defined(job, value);
    hr_j_fail(job, "expected %s, not %s", wanted, hr_j_type_name(value));
}

j_text hr_j_as_text(j_job *job, j_value value) {
    if (value.kind != J_STRING)
        hr_j_fail_type(job, value, "a string");
    return value.text;
}

int64_t hr_j_as_int(j_job *job, j_value value) {
    if (!hr_j_is_integer(value))
        hr_j_fail_type(job, value, "an integer");
    return value.integer;
}

int64_t hr_j_int_or(j_job *job, j_value argument, int64_t fallback) {
    return hr_j_given(argument) ? hr_j_as_int(job, argument) : fallback;
}

double hr_j_as_float(j_job *job, j_value value) {
    if (!hr_j_is_number(value))
        hr_j_fail_type(job, value, "a number");
    return value.kind == J_FLOAT ? value.real : (double)value.integer;
}

bool hr_j_truth(j_value value) {
    if (hr_j_is_number(value))
        return value.kind == J_FLOAT ? value.real != 0 : value.integer != 0;
    if (value.kind == J_STRING)
        return value.text.size > 0;
    if (hr_j_has_list(value))
        return value.list->count > 0;
    if (value.kind == J_DICT)
        return value.dict->keys.count > 0;
    return value.kind > J_NONE;
}

static j_list empty_list(j_job *job, size_t capacity) {
    return (j_list){capacity ? hr_j_alloc(job, capacity * sizeof(j_value)) : NULL, 0, capacity};
}

j_list *hr_j_list(j_job *job, size_t capacity) {
    j_list *list = hr_j_alloc(job, sizeof *list);
    *list = empty_list(job, capacity);
    return list;
}

void hr_j_push(j_job *job, j_list *list, j_value item) {
    hr_j_spend(job, 1);
    if (!list->items || list->count == list->capacity) {
        list->capacity = list->count < 2 ? 4 : 2 * list->count;
        j_value *items = hr_j_alloc(job, list->capacity * sizeof *items);
        if (list->items)
            memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
    }
    list->items[list->count++] = item;
}

static j_value pair_of(j_job *job, j_value first, j_value second) {
    j_list *pair = hr_j_list(job, 2);
    hr_j_push(job, pair, first);
    hr_j_push(job, pair, second);
    return j_sequence(J_TUPLE, pair);
}

j_value hr_j_dict(j_job *job) {
    return (j_value){.kind = J_DICT, .dict = J_NEW(job, j_dict, .keys = {0})};
}

static j_value from_array(j_job *job, const json_t *array) {
    size_t count = json_array_size(array);
    j_list *list = hr_j_list(job, count);
    for (size_t i = 0; i < count; i++)
        hr_j_push(job, list, hr_j_from_json(job, json_array_get(array, i)));
    return j_sequence(J_LIST, list);
}

static j_value from_object(j_job *job, json_t *object) {
    j_value result = hr_j_dict(job);
    result.dict->keys = empty_list(job, json_object_size(object));
    result.dict->values = empty_list(job, json_object_size(object));
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        j_text key = {json_object_iter_key(at), json_object_iter_key_len(at)};
        hr_j_push(job, &result.dict->keys, j_string(key));
        hr_j_push(job, &result.dict->values, hr_j_from_json(job, json_object_iter_value(at)));
    }
    return result;
}

j_value hr_j_from_json(j_job *job, const json_t *json) {
    if (json_is_string(json))
        return j_string(((j_text){json_string_value(json), json_string_length(json)}));
    if (json_is_integer(json))
        return j_int(json_integer_value(json));
    if (json_is_real(json))
        return j_float(json_real_value(json));
    if (json_is_boolean(json))
        return j_bool(json_is_true(json));
    if (!json_is_array(json) && !json_is_object(json))
        return j_none();
    hr_j_enter(job);
    j_value value = json_is_array(json) ? from_array(job, json) : from_object(job, (json_t *)json);
    hr_j_leave(job);
    return value;
}

j_value *hr_j_lookup(j_job *job, const j_dict *dict, j_value key) {
    for (size_t i = 0; i < dict->keys.count; i++)
        if (hr_j_equal(job, dict->keys.items[i], key))
            return &dict->values.items[i];
    return NULL;
}

void hr_j_require_key(j_job *job, j_value key) {
    if (key.kind == J_LIST || key.kind == J_DICT || key.kind == J_KEYS || key.kind == J_ITEMS)
        hr_j_fail(job, "a %s cannot be a key", hr_j_type_name(key));
    hr_j_enter(job);
    for (size_t i = 0; key.kind == J_TUPLE && i < key.list->count; i++)
        hr_j_require_key(job, key.list->items[i]);
    hr_j_leave(job);
}

void hr_j_store(j_job *job, j_dict *dict, j_value key, j_value value) {
    hr_j_require_key(job, key);
    j_value *slot = hr_j_lookup(job, dict, key);
    if (slot) {
        *slot = value;
    } else {
        hr_j_push(job, &dict->keys, key);
        hr_j_push(job, &dict->values, value);
    }
}

const j_list *hr_j_pairs(j_job *job, const j_dict *dict) {
    j_list *pairs = hr_j_list(job, dict->keys.count);
    for (size_t i = 0; i < dict->keys.count; i++)
        hr_j_push(job, pairs, pair_of(job, dict->keys.items[i], dict->values.items[i]));
    return pairs;
}

size_t hr_j_length(j_job *job, j_value value) {
    if (value.kind == J_STRING)
        return hr_j_count_points(job, value.text);
    if (value.kind == J_LOOP)
        return hr_j_loop_length(job, value.loop);
    if (value.kind == J_ITERATOR || !hr_j_is_iterable(value))
        hr_j_fail_type(job, value, "something with a length");
    return hr_j_items(job, value)->count;
}

bool hr_j_is_iterable(j_value value) {
    return value.kind == J_UNDEFINED || value.kind == J_ITERATOR ||
           (value.kind >= J_STRING && value.kind <= J_DICT);
}

j_iterator *hr_j_iterate(j_job *job, j_value value) {
    if (value.kind == J_ITERATOR)
        return value.iterator;
    return J_NEW(job, j_iterator, .list = hr_j_items(job, value));
}

bool hr_j_next(j_job *job, j_iterator *iterator, j_value *item) {
    hr_j_enter(job);
    bool more = iterator->produce ? iterator->produce(job, iterator->state, item)
                                  : iterator->at < iterator->list->count;
    if (more && !iterator->produce)
        *item = iterator->list->items[iterator->at++];
    hr_j_leave(job);
    return more;
}

const j_list *hr_j_items(j_job *job, j_value value) {
    if (hr_j_has_list(value))
        return value.list;
    if (value.kind == J_DICT)
        return &value.dict->keys;
    if (!hr_j_is_iterable(value))
        hr_j_fail_type(job, value, "something to loop over");
    j_list *list = hr_j_list(job, value.kind == J_STRING ? value.text.size : 0);
    for (size_t at = 0; value.kind == J_STRING && at < value.text.size;) {
        size_t start = at;
        hr_j_forward(value.text, &at);
        hr_j_push(job, list, j_string(hr_j_between(value.text, start, at)));
    }
    for (j_value item; value.kind == J_ITERATOR && hr_j_next(job, value.iterator, &item);)
        hr_j_push(job, list, item);
    return list;
}
