// Python's `format % values` and str.format, for their common conversions.
#include "text/jinja/builtin.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    char type;  // s, r, d, x, f, e or g
    char align; // <, > or ^
    bool plus, zeros;
    int width, precision; // the precision is -1 if not given
} conversion;

// -1 if there are no digits.
static int read_count(j_job *job, j_text text, size_t *at) {
    int count = -1;
    while (hr_j_one_of(hr_j_byte(text, *at), "0123456789")) {
        count = (count < 0 ? 0 : count * 10) + text.data[(*at)++] - '0';
        if (count > 9999)
            hr_j_fail(job, "numbers over 9999 are not supported in a format");
    }
    return count;
}

static void read_sizes(j_job *job, j_text text, size_t *at, conversion *c) {
    c->width = read_count(job, text, at);
    c->precision = -1;
    if (hr_j_byte(text, *at) == '.') {
        ++*at;
        int digits = read_count(job, text, at);
        c->precision = digits < 0 ? 0 : digits;
    }
}

static j_text convert(j_job *job, const conversion *c, j_value value) {
    size_t mark = job->out->size;
    hr_j_spend(job, 100);
    if (c->type == 's') {
        hr_j_print(job, value);
    } else if (c->type == 'r') {
        hr_j_print_repr(job, value);
    } else if (c->type == 'd' || c->type == 'x') {
        int64_t number = hr_j_as_int(job, value);
        hr_j_puts(job, number < 0 ? "-" : c->plus ? "+" : "");
        hr_buf_printf(job->out, c->type == 'd' ? "%.*" PRIu64 : "%.*" PRIx64,
                      c->precision > 0 ? c->precision : 1,
                      number < 0 ? -(uint64_t)number : (uint64_t)number);
    } else {
        double number = hr_j_as_float(job, value);
        hr_j_puts(job, signbit(number) && !isnan(number) ? "-" : c->plus ? "+" : "");
        hr_buf_printf(job->out,
                      c->type == 'f'   ? "%.*f"
                      : c->type == 'e' ? "%.*e"
                                       : "%.*g",
                      c->precision, fabs(number));
    }
    hr_j_check_output(job);
    j_text text = hr_j_take(job, mark);
    if (hr_j_one_of(c->type, "sr") && c->precision >= 0)
        text.size = hr_j_offset(job, text, c->precision);
    return text;
}

static void write_converted(j_job *job, const conversion *c, j_value value) {
    j_text text = convert(job, c, value);
    int64_t padding = c->width - (int64_t)hr_j_count_points(job, text);
    if (c->zeros) {
        size_t sign = hr_j_one_of(hr_j_byte(text, 0), "+-");
        hr_j_write(job, hr_j_between(text, 0, sign));
        hr_j_write_repeated(job, J_LITERAL("0"), padding);
        hr_j_write(job, hr_j_after(text, sign));
        return;
    }
    int64_t before = c->align == '>' ? padding : c->align == '^' ? padding / 2 : 0;
    hr_j_write_repeated(job, J_LITERAL(" "), before);
    hr_j_write(job, text);
    hr_j_write_repeated(job, J_LITERAL(" "), padding - before);
}

static j_text format_text(j_job *job, j_value format) {
    if (format.markup)
        hr_j_fail(job, "formatting a string from 'safe' or 'escape' is not supported");
    hr_j_spend(job, format.text.size);
    return format.text;
}

static j_value named_value(j_job *job, const j_dict *dict, j_text name) {
    const j_value *found = dict ? hr_j_lookup(job, dict, j_string(name)) : NULL;
    if (!found)
        hr_j_fail(job, "the format has no value for '%.*s'", J_SHOW(name));
    return *found;
}

static j_value numbered_value(j_job *job, const j_list *values, size_t index) {
    if (index >= values->count)
        hr_j_fail(job, "the format needs more than %zu values", values->count);
    return values->items[index];
}

// The text from *at to `closing`, which is passed.
static j_text read_until(j_job *job, j_text text, size_t *at, char closing) {
    const char *end = memchr(text.data + *at, closing, text.size - *at);
    if (!end)
        hr_j_fail(job, "the format '%.*s' lacks a '%c'", J_SHOW(text), closing);
    j_text inside = hr_j_between(text, *at, end - text.data);
    *at += inside.size + 1;
    return inside;
}

static conversion read_percent(j_job *job, j_text text, size_t *at) {
    conversion c = {.align = '>'};
    for (char flag; hr_j_one_of(flag = hr_j_byte(text, *at), "-+0"); ++*at) {
        c.align = flag == '-' ? '<' : c.align;
        c.plus |= flag == '+';
        c.zeros |= flag == '0';
    }
    read_sizes(job, text, at, &c);
    c.type = hr_j_byte(text, (*at)++);
    c.type = c.type == 'i' ? 'd' : c.type;
    if (!hr_j_one_of(c.type, "srdxfeg"))
        hr_j_refuse(job, "format", text);
    c.zeros &= c.align == '>' && !hr_j_one_of(c.type, "sr");
    return c;
}

j_value hr_j_percent(j_job *job, j_value format, j_value values) {
    j_text text = format_text(job, format);
    j_list list = values.kind == J_TUPLE ? *values.list : (j_list){&values, 1, 1};
    size_t mark = job->out->size, used = 0;
    for (size_t at = 0; at < text.size;) {
        char next = text.data[at++];
        if (next != '%' || hr_j_byte(text, at) == '%') {
            hr_j_putc(job, next);
            at += next == '%';
            continue;
        }
        bool named = hr_j_byte(text, at) == '(';
        at += named;
        j_value value = named ? named_value(job, values.kind == J_DICT ? values.dict : NULL,
                                            read_until(job, text, &at, ')'))
                              : numbered_value(job, &list, used++);
        conversion c = read_percent(job, text, &at);
        if (c.type == 'd' && value.kind == J_FLOAT)
            value = j_int(hr_j_truncate(job, value.real));
        write_converted(job, &c, value);
    }
    // Python lets anything that has items go unused, in case it was meant for names.
    bool has_items = values.kind == J_DICT || values.kind == J_LIST || values.kind == J_RANGE ||
                     values.kind == J_UNDEFINED;
    if (used < list.count && !has_items)
        hr_j_fail(job, "the format uses %zu of its %zu values", used, list.count);
    return j_string(hr_j_take(job, mark));
}

// What follows the colon in {name:>8.2f}.
static conversion read_specification(j_job *job, j_text text, j_value value) {
    bool number = hr_j_is_number(value);
    conversion c = {.align = number ? '>' : '<'};
    size_t at = hr_j_one_of(hr_j_byte(text, 0), "<>^");
    if (at)
        c.align = text.data[0];
    at += c.plus = number && hr_j_byte(text, at) == '+';
    at += c.zeros = hr_j_byte(text, at) == '0';
    read_sizes(job, text, &at, &c);
    c.type = at < text.size ? text.data[at++] : hr_j_is_integer(value) ? 'd' : 's';
    bool fits = number ? hr_j_one_of(c.type, c.precision < 0 ? "dxfeg" : "feg")
                       : c.type == 's' && value.kind == J_STRING;
    if (at < text.size || !fits || (c.zeros && (!number || text.data[0] == c.align)))
        hr_j_refuse(job, "format", text);
    return c;
}

static void write_field(const j_call *call, j_text field, size_t *used) {
    j_job *job = call->job;
    size_t at = 0, name_size = 0;
    while (name_size < field.size && !hr_j_one_of(field.data[name_size], ":!.[{"))
        name_size++;
    if (name_size < field.size && field.data[name_size] != ':')
        hr_j_refuse(job, "format", field);
    int index = read_count(job, field, &at);
    j_value value =
        at < name_size
            ? named_value(job, &call->all.named, hr_j_between(field, 0, name_size))
            : numbered_value(job, &call->all.positional, index < 0 ? (*used)++ : (size_t)index);
    if (name_size + 1 >= field.size) {
        hr_j_print(job, value);
        return;
    }
    conversion c = read_specification(job, hr_j_after(field, name_size + 1), value);
    write_converted(job, &c, value);
}

j_value hr_j_format_method(const j_call *call) {
    j_job *job = call->job;
    j_text text = format_text(job, call->self);
    size_t mark = job->out->size, used = 0;
    for (size_t at = 0; at < text.size;) {
        char next = text.data[at++];
        bool brace = next == '{' || next == '}';
        if (!brace || hr_j_byte(text, at) == next) {
            hr_j_putc(job, next);
            at += brace;
        } else if (next == '{') {
            write_field(call, read_until(job, text, &at, '}'), &used);
        } else {
            hr_j_fail(job, "the format '%.*s' has a single '}'", J_SHOW(text));
        }
    }
    return j_string(hr_j_take(job, mark));
}
