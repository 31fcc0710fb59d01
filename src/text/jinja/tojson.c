// transformers' tojson filter, which is Python's json.dumps.
#include "text/jinja/builtin.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    j_job *job;
    bool ascii, indented, sorted;
    j_text indent, comma, colon;
} writer;

static void write_unit(j_job *job, int32_t unit) {
    char text[16];
    snprintf(text, sizeof text, "\\u%04x", (unsigned)unit);
    hr_j_spend(job, 10);
    hr_j_puts(job, text);
}

static void write_escaped(j_job *job, int32_t point) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    if (hr_j_one_of(point, special)) {
        char escape[] = {'\\', letters[strchr(special, point) - special]};
        hr_j_write(job, (j_text){escape, sizeof escape});
    } else if (point < 0x10000) {
        write_unit(job, point);
    } else {
        write_unit(job, 0xd800 + ((point - 0x10000) >> 10));
        write_unit(job, 0xdc00 + (point & 0x3ff));
    }
}

static void write_string(const writer *w, j_text text) {
    size_t plain = 0;
    hr_j_putc(w->job, '"');
    for (size_t at = 0; at < text.size;) {
        unsigned char c = text.data[at];
        if (c >= ' ' && c != '"' && c != '\\' && (c < 0x7f || !w->ascii)) {
            at++;
            continue;
        }
        hr_j_write(w->job, hr_j_between(text, plain, at));
        write_escaped(w->job, hr_j_forward(text, &at));
        plain = at;
    }
    hr_j_write(w->job, hr_j_after(text, plain));
    hr_j_putc(w->job, '"');
}

static void write_scalar(j_job *job, j_value value) {
    if (value.kind == J_NONE)
        hr_j_puts(job, "null");
    else if (value.kind == J_BOOL)
        hr_j_puts(job, value.integer ? "true" : "false");
    else if (value.kind == J_FLOAT && !isfinite(value.real))
        hr_j_puts(job, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
    else if (hr_j_is_number(value))
        hr_j_print(job, value);
    else
        hr_j_fail_type(job, value, "a value that JSON can hold");
}

static void write_key(const writer *w, j_value key) {
    if (key.kind == J_STRING) {
        write_string(w, key.text);
    } else {
        hr_j_putc(w->job, '"');
        write_scalar(w->job, key);
        hr_j_putc(w->job, '"');
    }
    hr_j_write(w->job, w->colon);
}

static void break_line(const writer *w, int depth) {
    if (w->indented) {
        hr_j_putc(w->job, '\n');
        hr_j_write_repeated(w->job, w->indent, depth);
    }
}

static void write_value(const writer *w, j_value value, int depth);

static void write_members(const writer *w, j_value whole, int depth) {
    bool object = whole.kind == J_DICT;
    const j_list *values = object ? &whole.dict->values : whole.list;
    const j_list *keys = object ? &whole.dict->keys : NULL;
    hr_j_enter(w->job);
    if (object && w->sorted) {
        values = hr_j_sort(w->job, values, keys, false);
        keys = hr_j_sort(w->job, keys, keys, false);
    }
    hr_j_putc(w->job, object ? '{' : '[');
    for (size_t i = 0; i < values->count; i++) {
        if (i)
            hr_j_write(w->job, w->comma);
        break_line(w, depth + 1);
        if (object)
            write_key(w, keys->items[i]);
        write_value(w, values->items[i], depth + 1);
    }
    if (values->count)
        break_line(w, depth);
    hr_j_putc(w->job, object ? '}' : ']');
    hr_j_leave(w->job);
}

static void write_value(const writer *w, j_value value, int depth) {
    if (value.kind == J_STRING)
        write_string(w, value.text);
    else if (value.kind == J_DICT || value.kind == J_LIST || value.kind == J_TUPLE)
        write_members(w, value, depth);
    else
        write_scalar(w->job, value);
}

j_value hr_j_tojson(const j_call *call) {
    j_job *job = call->job;
    j_value indent = call->arg[1], separators = call->arg[2];
    writer w = {
        .job = job,
        .ascii = hr_j_truth(call->arg[0]),
        .indented = hr_j_given(indent),
        .sorted = hr_j_truth(call->arg[3]),
        .comma = hr_j_given(indent) ? J_LITERAL(",") : J_LITERAL(", "),
        .colon = J_LITERAL(": "),
    };
    if (w.indented)
        w.indent = hr_j_indentation(job, indent);
    if (hr_j_given(separators)) {
        const j_list *pair = hr_j_items(job, separators);
        if (pair->count != 2)
            hr_j_fail(job, "tojson needs two separators, not %zu", pair->count);
        w.comma = hr_j_as_text(job, pair->items[0]);
        w.colon = hr_j_as_text(job, pair->items[1]);
    }
    size_t mark = job->out->size;
    write_value(&w, call->self, 0);
    return j_string(hr_j_take(job, mark));
}
