#include "env/answer_number.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DIGITS = 400 };

static const char *const minus_signs[] = {"-", "\xe2\x88\x92", "\xe2\x80\x93", NULL};
static const char *const currencies[] = {"\\$", "$", "€", "£", "¥", "₹", NULL};
static const char *const separators[] = {",", "{,}", ",\\!", "\\,", "\xe2\x80\xaf", NULL};
static const char *const fractions[] = {"\\frac{", "\\dfrac{", "\\tfrac{", NULL};

typedef struct {
    const char *at, *end;
} cursor;

static bool take(cursor *c, const char *word) {
    size_t size = strlen(word);
    bool there = (size_t)(c->end - c->at) >= size && memcmp(c->at, word, size) == 0;
    c->at += there ? size : 0;
    return there;
}

static bool take_any(cursor *c, const char *const *words) {
    while (*words && !take(c, *words))
        words++;
    return *words;
}

static size_t digits_ahead(cursor c) {
    size_t count = 0;
    while (c.at + count < c.end && isdigit((unsigned char)c.at[count]))
        count++;
    return count;
}

// A number in the form that strtod reads.
typedef struct {
    char text[MOST_DIGITS + 1];
    size_t size;
} plain_number;

static void keep(plain_number *plain, const char *from, const char *to) {
    for (; from < to && plain->size < MOST_DIGITS; from++)
        plain->text[plain->size++] = *from;
    plain->text[plain->size] = '\0';
}

static size_t take_digits(cursor *c, plain_number *plain) {
    size_t count = digits_ahead(*c);
    keep(plain, c->at, c->at + count);
    c->at += count;
    return count;
}

// A comma divides thousands only before exactly three digits; any other ends the number.
static bool take_thousands(cursor *c, plain_number *plain) {
    for (const char *const *separator = separators; *separator; separator++) {
        cursor next = *c;
        if (take(&next, *separator) && digits_ahead(next) == 3) {
            *c = next;
            return take_digits(c, plain);
        }
    }
    return false;
}

// Takes what lies before `next` and the digits after it, if there are any.
static bool take_part(cursor *c, cursor next, plain_number *plain) {
    if (next.at == c->at || !digits_ahead(next))
        return false;
    keep(plain, c->at, next.at);
    *c = next;
    return take_digits(c, plain);
}

static uint64_t fingerprint_of(const char *digits) {
    uint64_t hash = 0;
    for (; *digits; digits++)
        hash = (hash * 10 + (uint64_t)(*digits - '0')) % ((UINT64_C(1) << 60) - 93);
    return hash + 1;
}

static bool take_unsigned(cursor *c, hr_written_number *number) {
    plain_number plain;
    plain.size = 0;
    size_t leading = take_digits(c, &plain);
    for (bool grouped = leading >= 1 && leading <= 3 && plain.text[0] != '0'; grouped;)
        grouped = take_thousands(c, &plain);
    size_t whole = plain.size;
    cursor next = *c;
    take(&next, ".");
    if (!take_part(c, next, &plain) && !leading)
        return false;
    next = *c;
    if (take_any(&next, (const char *const[]){"e-", "e+", "e", "E-", "E+", "E", NULL}))
        take_part(c, next, &plain);
    number->value = strtod(plain.text, NULL);
    number->fingerprint = plain.size == whole ? fingerprint_of(plain.text) : 0;
    return true;
}

static bool take_quotient(cursor *c, const char *bar, const char *close,
                          hr_written_number *number) {
    cursor next = *c;
    hr_written_number divisor;
    if (!take(&next, bar) || !take_unsigned(&next, &divisor) || !take(&next, close))
        return false;
    number->value = divisor.value != 0 ? number->value / divisor.value : NAN;
    number->fingerprint = 0;
    *c = next;
    return true;
}

static bool take_number(cursor *c, bool may_have_sign, hr_written_number *number) {
    const char *start = c->at;
    bool negative = may_have_sign && take_any(c, minus_signs);
    if (take_any(c, currencies) && !negative)
        negative = take_any(c, minus_signs);
    bool latex = take_any(c, fractions);
    if (latex && take_any(c, minus_signs))
        negative = !negative;
    if (!take_unsigned(c, number))
        return false;
    if (!take_quotient(c, latex ? "}{" : "/", latex ? "}" : "", number) && latex)
        return false;
    number->value *= negative ? -1 : 1;
    number->text = (hr_span){start, (size_t)(c->at - start)};
    return true;
}

bool hr_number_last(hr_span text, hr_written_number *number) {
    bool found = false;
    const char *end = text.data + text.size;
    for (const char *at = text.data; at < end;) {
        // After a word, a dash is no sign (10-3, COVID-19) and a point is a full stop.
        unsigned char before = at > text.data ? (unsigned char)at[-1] : ' ';
        bool attached = isalnum(before) || before == ')' || before == '-' || before == '.';
        cursor c = {at, end};
        hr_written_number next;
        if ((attached && *at == '.') || !take_number(&c, !attached, &next)) {
            at++;
            continue;
        }
        *number = next;
        found = true;
        at = c.at;
    }
    return found;
}

bool hr_number_is_all_of(hr_span text) {
    cursor c = {text.data, text.data + text.size};
    hr_written_number number;
    if ((digits_ahead(c) > 1 && *c.at == '0') || !take_number(&c, true, &number))
        return false;
    take_any(&c, (const char *const[]){"%", "\\%", NULL});
    take(&c, ".");
    return c.at == c.end && isfinite(number.value);
}

// Drops the first of the words that the text ends in.
static bool drop_any(hr_span *text, const char *const *words) {
    for (; *words; words++) {
        size_t size = strlen(*words);
        if (text->size >= size && memcmp(text->data + text->size - size, *words, size) == 0) {
            text->size -= size;
            return true;
        }
    }
    return false;
}

bool hr_number_is_fragment(hr_span text, const hr_written_number *number) {
    static const char *const operators[] = {"^", "^{", "}{", "/", "sqrt{", "sqrt(", "√", NULL};
    static const char *const joints[] = {", ",           ",", ".", ":", "'", "-", " ", "\xc2\xa0",
                                         "\xe2\x80\xaf", NULL};
    hr_span before = {text.data, (size_t)(number->text.data - text.data)};
    return drop_any(&before, operators) || (drop_any(&before, joints) && before.size &&
                                            isdigit((unsigned char)before.data[before.size - 1]));
}

bool hr_number_is_near(double given, double expected, hr_tolerance tolerance) {
    // The least relative tolerance covers rounding, as in 0.1 + 0.2.
    double relative = fmax(tolerance.relative, 1e-15);
    return fabs(given - expected) <= tolerance.absolute + relative * fabs(expected);
}

bool hr_number_equals(const hr_written_number *given, const hr_written_number *expected,
                      hr_tolerance tolerance) {
    if (given->fingerprint && expected->fingerprint && !tolerance.absolute && !tolerance.relative)
        return given->fingerprint == expected->fingerprint && given->value == expected->value;
    return hr_number_is_near(given->value, expected->value, tolerance);
}
