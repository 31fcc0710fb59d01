// Python's operators on numbers, strings and lists. Integers have 64 bits.
#include "text/jinja/value.h"

#include <math.h>

_Noreturn static void fail_overflow(j_job *job) {
    hr_j_fail(job, "integers beyond 64 bits are not supported");
}

int64_t hr_j_truncate(j_job *job, double number) {
    if (!(number >= -0x1p63 && number < 0x1p63))
        fail_overflow(job);
    return (int64_t)number;
}

static int64_t multiply(j_job *job, int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        fail_overflow(job);
    return product;
}

j_value hr_j_negate(j_job *job, j_value value) {
    if (hr_j_is_integer(value))
        return j_int(multiply(job, value.integer, -1));
    return j_float(-hr_j_as_float(job, value));
}

static int64_t integer_power(j_job *job, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2)
            result = multiply(job, result, base);
        if (exponent > 1)
            base = multiply(job, base, base);
    }
    return result;
}

static int64_t on_integers(j_job *job, j_sign sign, int64_t a, int64_t b) {
    int64_t result;
    if (sign == J_ADD || sign == J_SUBTRACT) {
        if (sign == J_ADD ? __builtin_add_overflow(a, b, &result)
                          : __builtin_sub_overflow(a, b, &result))
            fail_overflow(job);
        return result;
    }
    if (sign == J_MULTIPLY)
        return multiply(job, a, b);
    if (sign == J_POWER)
        return integer_power(job, a, b);
    if (b == 0)
        hr_j_fail(job, "division by zero");
    if (b == -1) // the smallest integer divided by -1 traps
        return sign == J_MODULO ? 0 : multiply(job, a, b);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return sign == J_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
}

static double on_floats(j_job *job, j_sign sign, double a, double b) {
    if (sign == J_ADD || sign == J_SUBTRACT || sign == J_MULTIPLY)
        return sign == J_ADD ? a + b : sign == J_SUBTRACT ? a - b : a * b;
    if (sign == J_POWER) {
        double power = pow(a, b);
        if (!isfinite(power) && isfinite(a) && isfinite(b))
            hr_j_fail(job, "%g ** %g is not a finite real number", a, b);
        return power;
    }
    if (b == 0)
        hr_j_fail(job, "division by zero");
    if (sign == J_DIVIDE)
        return a / b;
    double rest = fmod(a, b);
    bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
    if (sign == J_MODULO)
        return copysign(rounded_up ? rest + b : rest, b);
    return copysign(round((a - rest) / b) - rounded_up, a / b);
}

// Stands before the bytes of a growable string.
typedef struct {
    size_t used, capacity;
} string_room;

// Appends in place where it can, so `ns.text = ns.text + part` in a loop stays linear.
j_value hr_j_concat(j_job *job, j_value a, j_value b) {
    j_text left = hr_j_str(job, a), right = hr_j_str(job, b);
    size_t size = left.size + right.size;
    string_room *room = a.growable ? (string_room *)a.text.data - 1 : NULL;
    if (!a.growable || room->used != left.size || room->capacity < size) {
        size_t capacity = size + size / 2 + 32;
        room = hr_j_alloc(job, sizeof *room + capacity);
        room->capacity = capacity;
        memcpy(room + 1, left.data, left.size);
    }
    char *bytes = (char *)(room + 1);
    memcpy(bytes + left.size, right.data, right.size);
    room->used = size;
    return (j_value){.kind = J_STRING, .growable = true, .text = {bytes, size}};
}

static void extend(j_job *job, j_list *list, const j_list *more) {
    for (size_t i = 0; i < more->count; i++)
        hr_j_push(job, list, more->items[i]);
}

static j_value join(j_job *job, j_value a, j_value b) {
    if (a.markup || b.markup)
        return hr_j_string_like(a.markup ? a : b,
                                hr_j_concat(job, hr_j_escape(job, a), hr_j_escape(job, b)).text);
    if (a.kind == J_STRING)
        return hr_j_concat(job, a, b);
    j_list *list = hr_j_list(job, a.list->count + b.list->count);
    extend(job, list, a.list);
    extend(job, list, b.list);
    return j_sequence(a.kind, list);
}

static j_value repeat(j_job *job, j_value value, int64_t times) {
    if (value.kind == J_STRING) {
        size_t mark = job->out->size;
        hr_j_write_repeated(job, value.text, times);
        return hr_j_string_like(value, hr_j_take(job, mark));
    }
    j_list *list = hr_j_list(job, 0);
    for (; times > 0 && value.list->count; times--)
        extend(job, list, value.list);
    return j_sequence(value.kind, list);
}

static bool is_joinable(j_value value) {
    return value.kind == J_STRING || value.kind == J_LIST || value.kind == J_TUPLE;
}

j_value hr_j_arithmetic(j_job *job, j_sign sign, j_value a, j_value b) {
    if (sign == J_ADD && a.kind == b.kind && is_joinable(a))
        return join(job, a, b);
    if (hr_j_is_integer(a) && hr_j_is_integer(b) && sign != J_DIVIDE &&
        !(sign == J_POWER && b.integer < 0))
        return j_int(on_integers(job, sign, a.integer, b.integer));
    if (hr_j_is_number(a) && hr_j_is_number(b))
        return j_float(on_floats(job, sign, hr_j_as_float(job, a), hr_j_as_float(job, b)));
    if (sign == J_MULTIPLY && is_joinable(a) && hr_j_is_integer(b))
        return repeat(job, a, b.integer);
    if (sign == J_MULTIPLY && is_joinable(b) && hr_j_is_integer(a))
        return repeat(job, b, a.integer);
    if (sign == J_MODULO && a.kind == J_STRING)
        return hr_j_percent(job, a, b);
    hr_j_require_defined(job, a);
    hr_j_require_defined(job, b);
    static const char *const signs[] = {"+", "-", "*", "/", "//", "%", "**"};
    hr_j_fail(job, "cannot compute %s %s %s", hr_j_type_name(a), signs[sign], hr_j_type_name(b));
}
