// Attributes, items and slices, as Jinja's immutable sandbox gives them.
#include "text/jinja/builtin.h"
#include "text/jinja/loop.h"

static bool changes_object(j_value object, j_text name) {
    const char *methods = object.kind == J_DICT ? "clear pop popitem setdefault update"
                          : object.kind == J_LIST
                              ? "append clear extend insert pop remove reverse sort"
                              : "";
    return hr_j_word_index(methods, name) >= 0;
}

// What Python's getattr finds, or J_ABSENT.
static j_value own_attribute(j_job *job, j_value object, j_text name) {
    const j_builtin *method = hr_j_find_method(object.kind, name);
    if (method)
        return hr_j_function(job, method, object);
    if (changes_object(object, name))
        return (j_value){.kind = J_UNDEFINED, .blocked = true, .text = name};
    if (object.kind == J_LOOP)
        return hr_j_loop_attribute(job, object.loop, name);
    if (object.kind != J_NAMESPACE || hr_j_byte(name, 0) == '_')
        return (j_value){0};
    const j_value *found = hr_j_lookup(job, object.dict, j_string(name));
    return found ? *found : (j_value){0};
}

static j_value own_item(j_job *job, j_value object, j_value key) {
    if (object.kind == J_DICT) {
        const j_value *found = hr_j_lookup(job, object.dict, key);
        return found ? *found : (j_value){0};
    }
    if (!hr_j_is_indexed(object) || !hr_j_is_integer(key))
        return (j_value){0};
    int64_t index = key.integer + (key.integer < 0 ? (int64_t)hr_j_length(job, object) : 0);
    if (index < 0)
        return (j_value){0};
    if (object.kind != J_STRING)
        return (size_t)index < object.list->count ? object.list->items[index] : (j_value){0};
    j_text rest = hr_j_after(object.text, hr_j_offset(job, object.text, index));
    rest.size = hr_j_offset(job, rest, 1);
    return rest.size ? hr_j_string_like(object, rest) : (j_value){0};
}

static void require_object(j_job *job, j_value object, j_value key) {
    if (object.kind == J_UNDEFINED) {
        j_text name = hr_j_str(job, key);
        hr_j_fail(job, "cannot read '%.*s' of '%.*s', which is undefined", J_SHOW(name),
                  J_SHOW(object.text));
    }
}

j_value hr_j_attribute(j_job *job, j_value object, j_text name) {
    require_object(job, object, j_string(name));
    j_value found = own_attribute(job, object, name);
    if (found.kind == J_ABSENT)
        found = own_item(job, object, j_string(name));
    return found.kind == J_ABSENT ? j_undefined(name) : found;
}

j_value hr_j_item(j_job *job, j_value object, j_value key) {
    require_object(job, object, key);
    j_value found = own_item(job, object, key);
    if (found.kind == J_ABSENT && key.kind == J_STRING)
        found = own_attribute(job, object, key.text);
    if (found.kind != J_ABSENT)
        return found;
    if (key.kind == J_STRING)
        return j_undefined(key.text);
    size_t mark = job->out->size;
    hr_j_puts(job, hr_j_type_name(object));
    hr_j_puts(job, " item");
    if (hr_j_is_number(key)) {
        hr_j_putc(job, ' ');
        hr_j_print(job, key);
    }
    return j_undefined(hr_j_take(job, mark));
}

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static int64_t slice_bound(j_job *job, j_value bound, int64_t fallback, int64_t count,
                           bool backward) {
    if (!hr_j_given(bound))
        return fallback;
    int64_t at = hr_j_as_int(job, bound);
    return clamp(at < 0 ? at + count : at, backward ? -1 : 0, count - backward);
}

j_value hr_j_slice(j_job *job, j_value object, j_value start, j_value stop, j_value step) {
    if (!hr_j_is_indexed(object))
        hr_j_fail_type(job, object, "a string or list to slice");
    int64_t count = hr_j_length(job, object);
    int64_t stride = clamp(hr_j_int_or(job, step, 1), -count - 1, count + 1);
    if (stride == 0)
        hr_j_fail(job, "the step of a slice cannot be zero");
    bool backward = stride < 0;
    int64_t from = slice_bound(job, start, backward ? count - 1 : 0, count, backward);
    int64_t to = slice_bound(job, stop, backward ? -1 : count, count, backward);
    if (stride == 1 && from < to) {
        if (object.kind != J_STRING)
            return j_sequence(object.kind,
                              J_NEW(job, j_list, object.list->items + from, to - from, to - from));
        j_text rest = hr_j_after(object.text, hr_j_offset(job, object.text, from));
        return hr_j_string_like(object, hr_j_between(rest, 0, hr_j_offset(job, rest, to - from)));
    }
    const j_list *items = hr_j_items(job, object);
    j_list *chosen = hr_j_list(job, 0);
    size_t mark = job->out->size;
    for (int64_t at = from; backward ? at > to : at < to; at += stride) {
        if (object.kind == J_STRING)
            hr_j_write(job, items->items[at].text);
        else
            hr_j_push(job, chosen, items->items[at]);
    }
    return object.kind == J_STRING ? hr_j_string_like(object, hr_j_take(job, mark))
                                   : j_sequence(object.kind, chosen);
}
