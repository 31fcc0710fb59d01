// Python's values, as far as templates can make them. They live in the job's arena, and only
// namespaces, loops and iterators change once they are made.
#ifndef HR_TEXT_JINJA_VALUE_H
#define HR_TEXT_JINJA_VALUE_H

#include "base/json.h"
#include "text/jinja/unicode.h"

typedef enum {
    J_ABSENT, // an argument that was not given, or a variable not yet set; templates never see it
    J_UNDEFINED,
    J_NONE,
    J_BOOL,
    J_INT,
    J_FLOAT,
    J_STRING,
    J_LIST,
    J_TUPLE,
    J_RANGE,
    J_KEYS, // the three views of a dict
    J_VALUES,
    J_ITEMS,
    J_DICT,
    J_NAMESPACE,
    J_ITERATOR,
    J_LOOP,
    J_MACRO,
    J_FUNCTION,
} j_kind;

typedef struct j_list j_list;
typedef struct j_dict j_dict;
typedef struct j_iterator j_iterator;
typedef struct j_loop j_loop;
typedef struct j_macro j_macro;
typedef struct j_function j_function;

typedef struct {
    j_kind kind;
    bool markup;   // a string from `safe` or `escape`, which escapes whatever is added to it
    bool growable; // a string from hr_j_concat
    bool blocked;  // undefined because it is a method that would change its object
    union {
        int64_t integer; // also of a bool
        double real;
        j_text text; // of a string, or the name that is undefined
        const j_list *list;
        j_dict *dict; // also of a namespace
        j_iterator *iterator;
        j_loop *loop;
        const j_macro *macro;
        const j_function *function;
        const void *identity;
    };
} j_value;

struct j_list {
    j_value *items;
    size_t count, capacity;
};

struct j_dict {
    j_list keys, values;
};

// As in Python, it is read once and makes its items only when asked.
struct j_iterator {
    const j_list *list;
    size_t at;
    // Takes the place of `list` if set.
    bool (*produce)(j_job *job, void *state, j_value *item);
    void *state;
};

#define j_none() ((j_value){.kind = J_NONE})
#define j_undefined(name) ((j_value){.kind = J_UNDEFINED, .text = (name)})
#define j_bool(truth) ((j_value){.kind = J_BOOL, .integer = (bool)(truth)})
#define j_int(number) ((j_value){.kind = J_INT, .integer = (int64_t)(number)})
#define j_float(number) ((j_value){.kind = J_FLOAT, .real = (number)})
#define j_string(content) ((j_value){.kind = J_STRING, .text = (content)})
#define j_sequence(which, content) ((j_value){.kind = (which), .list = (content)})

// A string that is markup if `model` is.
static inline j_value hr_j_string_like(j_value model, j_text text) {
    return (j_value){.kind = J_STRING, .markup = model.markup, .text = text};
}

static inline bool hr_j_given(j_value argument) {
    return argument.kind != J_ABSENT && argument.kind != J_NONE;
}

static inline bool hr_j_is_integer(j_value value) {
    return value.kind == J_BOOL || value.kind == J_INT;
}

static inline bool hr_j_is_number(j_value value) {
    return hr_j_is_integer(value) || value.kind == J_FLOAT;
}

static inline bool hr_j_has_list(j_value value) {
    return value.kind >= J_LIST && value.kind <= J_ITEMS;
}

static inline bool hr_j_is_indexed(j_value value) {
    return value.kind >= J_STRING && value.kind <= J_RANGE;
}

// value.c

const char *hr_j_type_name(j_value value);
// Fails with "expected WANTED, not TYPE", or says what is undefined.
_Noreturn void hr_j_fail_type(j_job *job, j_value value, const char *wanted);
void hr_j_require_defined(j_job *job, j_value value);
j_text hr_j_as_text(j_job *job, j_value value);
int64_t hr_j_as_int(j_job *job, j_value value);
// `fallback` unless the argument was given.
int64_t hr_j_int_or(j_job *job, j_value argument, int64_t fallback);
double hr_j_as_float(j_job *job, j_value value);
bool hr_j_truth(j_value value);
// Strings point into `json`.
j_value hr_j_from_json(j_job *job, const json_t *json);

j_list *hr_j_list(j_job *job, size_t capacity);
void hr_j_push(j_job *job, j_list *list, j_value item);
j_value hr_j_dict(j_job *job);
// NULL if the key is missing.
j_value *hr_j_lookup(j_job *job, const j_dict *dict, j_value key);
void hr_j_store(j_job *job, j_dict *dict, j_value key, j_value value);
const j_list *hr_j_pairs(j_job *job, const j_dict *dict);
// Fails for a list or dict, which Python cannot hash.
void hr_j_require_key(j_job *job, j_value key);

size_t hr_j_length(j_job *job, j_value value);
bool hr_j_is_iterable(j_value value);
j_iterator *hr_j_iterate(j_job *job, j_value value);
bool hr_j_next(j_job *job, j_iterator *iterator, j_value *item);
// Everything that iterating gives.
const j_list *hr_j_items(j_job *job, j_value value);

// compare.c

typedef enum { J_EQ, J_NE, J_LT, J_LE, J_GT, J_GE, J_IN, J_NOT_IN } j_comparison;
bool hr_j_equal(j_job *job, j_value a, j_value b);
bool hr_j_compare(j_job *job, j_comparison comparison, j_value a, j_value b);
// The items in the order of their keys. Stable.
const j_list *hr_j_sort(j_job *job, const j_list *items, const j_list *keys, bool reverse);

// arithmetic.c

typedef enum { J_ADD, J_SUBTRACT, J_MULTIPLY, J_DIVIDE, J_FLOOR_DIVIDE, J_MODULO, J_POWER } j_sign;
j_value hr_j_arithmetic(j_job *job, j_sign sign, j_value a, j_value b);
j_value hr_j_negate(j_job *job, j_value value);
// Rounds toward zero.
int64_t hr_j_truncate(j_job *job, double number);
// The ~ operator.
j_value hr_j_concat(j_job *job, j_value a, j_value b);

// access.c

// object.name tries a method before an item, and object[key] the other way round.
j_value hr_j_attribute(j_job *job, j_value object, j_text name);
j_value hr_j_item(j_job *job, j_value object, j_value key);
j_value hr_j_slice(j_job *job, j_value object, j_value start, j_value stop, j_value step);

// print.c

// Python's str and repr.
void hr_j_print(j_job *job, j_value value);
void hr_j_print_repr(j_job *job, j_value value);
j_text hr_j_str(j_job *job, j_value value);
// HTML escaping, which leaves markup alone.
j_value hr_j_escape(j_job *job, j_value value);

// format.c

// Python's `format % values`.
j_value hr_j_percent(j_job *job, j_value format, j_value values);

#endif
