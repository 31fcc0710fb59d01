#include "env/expression.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 32, MOST_DIGITS = 40 };

// A mistake gives NaN, which every operation passes on.
static double read_sum(const char **at, int depth);

static bool accept(const char **at, char symbol) {
    *at += strspn(*at, " \t\n");
    bool found = **at == symbol;
    *at += found;
    return found;
}

static double read_factor(const char **at, int depth) {
    if (depth > MOST_DEPTH)
        return NAN;
    if (accept(at, '-'))
        return -read_factor(at, depth + 1);
    if (accept(at, '(')) {
        double inner = read_sum(at, depth + 1);
        return accept(at, ')') ? inner : NAN;
    }
    // Copied, as strtod would also take hexadecimal and exponents.
    size_t length = strspn(*at, "0123456789.");
    if (length == 0 || length > MOST_DIGITS)
        return NAN;
    char digits[MOST_DIGITS + 1] = "", *end;
    memcpy(digits, *at, length);
    *at += length;
    double number = strtod(digits, &end);
    return *end ? NAN : number;
}

static double read_product(const char **at, int depth) {
    for (double value = read_factor(at, depth);;) {
        if (accept(at, '*')) {
            value *= read_factor(at, depth);
        } else if (accept(at, '/')) {
            double divisor = read_factor(at, depth);
            value = divisor == 0 ? NAN : value / divisor;
        } else {
            return value;
        }
    }
}

static double read_sum(const char **at, int depth) {
    for (double value = read_product(at, depth);;) {
        if (accept(at, '+'))
            value += read_product(at, depth);
        else if (accept(at, '-'))
            value -= read_product(at, depth);
        else
            return value;
    }
}

bool hr_expression_value(const char *text, double *value) {
    *value = read_sum(&text, 0);
    return !*text && isfinite(*value);
}
