// The methods of Python's dict and list that change nothing.
#include "text/jinja/builtin.h"

static j_value view(const j_call *call) {
    const j_dict *dict = call->self.dict;
    return j_sequence(call->variant, call->variant == J_KEYS     ? &dict->keys
                                     : call->variant == J_VALUES ? &dict->values
                                                                 : hr_j_pairs(call->job, dict));
}

static j_value get(const j_call *call) {
    hr_j_require_key(call->job, call->arg[0]);
    const j_value *found = hr_j_lookup(call->job, call->self.dict, call->arg[0]);
    return found ? *found : call->arg[1].kind == J_ABSENT ? j_none() : call->arg[1];
}

// Neither can change, so one value serves as both.
static j_value copy(const j_call *call) {
    return call->self;
}

static j_value count(const j_call *call) {
    size_t found = 0;
    for (size_t i = 0; i < call->self.list->count; i++)
        found += hr_j_equal(call->job, call->self.list->items[i], call->arg[0]);
    return j_int(found);
}

static j_value index_of(const j_call *call) {
    for (size_t i = 0; i < call->self.list->count; i++)
        if (hr_j_equal(call->job, call->self.list->items[i], call->arg[0]))
            return j_int(i);
    hr_j_fail(call->job, "'index' did not find the value in the list");
}

const j_builtin hr_j_dict_methods[] = {
    {"items", view, "", 0, J_ITEMS},
    {"keys", view, "", 0, J_KEYS},
    {"values", view, "", 0, J_VALUES},
    {"get", get, "key default", 1, 0},
    {"copy", copy, "", 0, 0},
    {.name = "fromkeys"},
    {0},
};

const j_builtin hr_j_list_methods[] = {
    {"count", count, "value", 1, 0},
    {"index", index_of, "value", 1, 0},
    {"copy", copy, "", 0, 0},
    {0},
};
