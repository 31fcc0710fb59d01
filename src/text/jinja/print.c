// Python's str and repr.
#include "text/jinja/value.h"

#include <inttypes.h>
#include <math.h>

static void print_quoted(j_job *job, j_text text) {
    bool doubled = memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size);
    char quote = doubled ? '"' : '\'';
    hr_j_putc(job, quote);
    for (size_t at = 0; at < text.size;) {
        int32_t point = hr_j_forward(text, &at);
        if (point == quote || point == '\\')
            hr_j_putc(job, '\\');
        if (hr_j_is_printable(point)) {
            hr_j_write_point(job, point);
        } else if (hr_j_one_of(point, "\n\r\t")) {
            hr_j_puts(job, point == '\n' ? "\\n" : point == '\r' ? "\\r" : "\\t");
        } else {
            hr_j_spend(job, 10);
            hr_buf_printf(job->out,
                          point < 0x100     ? "\\x%02x"
                          : point < 0x10000 ? "\\u%04x"
                                            : "\\U%08x",
                          (unsigned)point);
            hr_j_check_output(job);
        }
    }
    hr_j_putc(job, quote);
}

static void print_number(j_job *job, j_value number) {
    // Finding a float's shortest form takes many tries.
    hr_j_spend(job, number.kind == J_INT ? 10 : 200);
    if (number.kind == J_INT)
        hr_buf_printf(job->out, "%" PRId64, number.integer);
    else if (isfinite(number.real))
        hr_json_append_real(job->out, number.real);
    else
        hr_j_puts(job, isnan(number.real) ? "nan" : number.real < 0 ? "-inf" : "inf");
    hr_j_check_output(job);
}

// `keys` may be NULL.
static void print_items(j_job *job, const char *open, const j_list *keys, const j_list *items,
                        const char *close) {
    hr_j_enter(job);
    hr_j_puts(job, open);
    for (size_t i = 0; i < items->count; i++) {
        hr_j_puts(job, i ? ", " : "");
        if (keys) {
            hr_j_print_repr(job, keys->items[i]);
            hr_j_puts(job, ": ");
        }
        hr_j_print_repr(job, items->items[i]);
    }
    hr_j_puts(job, close);
    hr_j_leave(job);
}

void hr_j_print_repr(j_job *job, j_value value) {
    switch (value.kind) {
    case J_UNDEFINED:
        hr_j_puts(job, "Undefined");
        break;
    case J_NONE:
        hr_j_puts(job, "None");
        break;
    case J_BOOL:
        hr_j_puts(job, value.integer ? "True" : "False");
        break;
    case J_INT:
    case J_FLOAT:
        print_number(job, value);
        break;
    case J_STRING:
        hr_j_puts(job, value.markup ? "Markup(" : "");
        print_quoted(job, value.text);
        hr_j_puts(job, value.markup ? ")" : "");
        break;
    case J_LIST:
        print_items(job, "[", NULL, value.list, "]");
        break;
    case J_TUPLE:
        print_items(job, "(", NULL, value.list, value.list->count == 1 ? ",)" : ")");
        break;
    case J_KEYS:
    case J_VALUES:
    case J_ITEMS:
        hr_j_puts(job, hr_j_type_name(value));
        print_items(job, "([", NULL, value.list, "])");
        break;
    case J_DICT:
        print_items(job, "{", &value.dict->keys, &value.dict->values, "}");
        break;
    case J_NAMESPACE:
        print_items(job, "<Namespace {", &value.dict->keys, &value.dict->values, "}>");
        break;
    default:
        hr_j_fail(job, "printing a %s is not supported", hr_j_type_name(value));
    }
}

void hr_j_print(j_job *job, j_value value) {
    if (value.kind == J_STRING)
        hr_j_write(job, value.text);
    else if (value.kind != J_UNDEFINED)
        hr_j_print_repr(job, value);
}

j_text hr_j_str(j_job *job, j_value value) {
    if (value.kind == J_STRING)
        return value.text;
    size_t mark = job->out->size;
    hr_j_print(job, value);
    return hr_j_take(job, mark);
}

j_value hr_j_escape(j_job *job, j_value value) {
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (value.markup)
        return value;
    j_text text = hr_j_str(job, value);
    size_t mark = job->out->size;
    for (size_t at = 0; at < text.size; at++) {
        const char *found = memchr(special, text.data[at], HR_COUNT(entities));
        if (found)
            hr_j_puts(job, entities[found - special]);
        else
            hr_j_putc(job, text.data[at]);
    }
    return (j_value){.kind = J_STRING, .markup = true, .text = hr_j_take(job, mark)};
}
