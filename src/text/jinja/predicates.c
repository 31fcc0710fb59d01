// Jinja's tests: what follows `is`.
#include "text/jinja/builtin.h"

#define KIND(kind) (1 << (kind))

enum {
    NUMBERS = KIND(J_BOOL) | KIND(J_INT) | KIND(J_FLOAT),
    // Python sees a length, items and a call in an undefined value.
    SEQUENCES = KIND(J_UNDEFINED) | KIND(J_STRING) | KIND(J_LIST) | KIND(J_TUPLE) | KIND(J_RANGE) |
                KIND(J_DICT),
    CALLABLES = KIND(J_UNDEFINED) | KIND(J_LOOP) | KIND(J_MACRO) | KIND(J_FUNCTION),
};

static j_value has_kind(const j_call *call) {
    return j_bool(call->variant & KIND(call->self.kind));
}

static j_value is_iterable(const j_call *call) {
    return j_bool(hr_j_is_iterable(call->self));
}

static j_value is_escaped(const j_call *call) {
    return j_bool(call->self.markup);
}

static j_value is_bool(const j_call *call) {
    return j_bool(call->self.kind == J_BOOL && call->self.integer == call->variant);
}

static j_value has_remainder(const j_call *call) {
    j_value divisor = call->arg[0].kind == J_ABSENT ? j_int(2) : call->arg[0];
    j_value rest = hr_j_arithmetic(call->job, J_MODULO, call->self, divisor);
    return j_bool(hr_j_equal(call->job, rest, j_int(call->variant)));
}

static j_value has_case(const j_call *call) {
    return j_bool(hr_j_all_in_case(call->job, hr_j_str(call->job, call->self), call->variant));
}

static j_value compares(const j_call *call) {
    return j_bool(hr_j_compare(call->job, call->variant, call->self, call->arg[0]));
}

static j_value is_same(const j_call *call) {
    j_value a = call->self, b = call->arg[0];
    if (a.kind != b.kind || a.kind == J_UNDEFINED)
        return j_bool(false);
    return j_bool(a.kind <= J_STRING ? hr_j_equal(call->job, a, b) : a.identity == b.identity);
}

const j_builtin hr_j_tests[] = {
    {"defined", has_kind, "", 0, ~KIND(J_UNDEFINED)},
    {"undefined", has_kind, "", 0, KIND(J_UNDEFINED)},
    {"none", has_kind, "", 0, KIND(J_NONE)},
    {"boolean", has_kind, "", 0, KIND(J_BOOL)},
    {"integer", has_kind, "", 0, KIND(J_INT)},
    {"float", has_kind, "", 0, KIND(J_FLOAT)},
    {"number", has_kind, "", 0, NUMBERS},
    {"string", has_kind, "", 0, KIND(J_STRING)},
    {"mapping", has_kind, "", 0, KIND(J_DICT)},
    {"sequence", has_kind, "", 0, SEQUENCES},
    {"callable", has_kind, "", 0, CALLABLES},
    {"iterable", is_iterable, "", 0, 0},
    {"escaped", is_escaped, "", 0, 0},
    {"true", is_bool, "", 0, true},
    {"false", is_bool, "", 0, false},
    {"even", has_remainder, "", 0, 0},
    {"odd", has_remainder, "", 0, 1},
    {"divisibleby", has_remainder, "num", 1, 0},
    {"lower", has_case, "", 0, J_LOWER},
    {"upper", has_case, "", 0, J_UPPER},
    {"sameas", is_same, "other", 1, 0},
    {"in", compares, "seq", 1, J_IN},
    {"==", compares, "other", 1, J_EQ},
    {"eq", compares, "other", 1, J_EQ},
    {"equalto", compares, "other", 1, J_EQ},
    {"!=", compares, "other", 1, J_NE},
    {"ne", compares, "other", 1, J_NE},
    {"<", compares, "other", 1, J_LT},
    {"lt", compares, "other", 1, J_LT},
    {"lessthan", compares, "other", 1, J_LT},
    {"<=", compares, "other", 1, J_LE},
    {"le", compares, "other", 1, J_LE},
    {">", compares, "other", 1, J_GT},
    {"gt", compares, "other", 1, J_GT},
    {"greaterthan", compares, "other", 1, J_GT},
    {">=", compares, "other", 1, J_GE},
    {"ge", compares, "other", 1, J_GE},
    {0},
};
