// Filters that make a string, and `default`.
#include "text/jinja/builtin.h"

static j_value as_string(const j_call *call) {
    return hr_j_string_like(call->self, hr_j_str(call->job, call->self));
}

static j_value safe(const j_call *call) {
    j_value string = as_string(call);
    string.markup = true;
    return string;
}

static j_value escape(const j_call *call) {
    return hr_j_escape(call->job, call->self);
}

static j_value or_default(const j_call *call) {
    bool lacking =
        hr_j_truth(call->arg[1]) ? !hr_j_truth(call->self) : call->self.kind == J_UNDEFINED;
    if (!lacking)
        return call->self;
    return call->arg[0].kind == J_ABSENT ? j_string(J_LITERAL("")) : call->arg[0];
}

static j_value trim(const j_call *call) {
    return hr_j_strip_string(call->job, as_string(call), call->arg[0], J_BOTH);
}

static j_value change_case(const j_call *call) {
    j_text text = hr_j_change_case(call->job, as_string(call).text, call->variant);
    return call->variant == J_TITLE_WORDS ? j_string(text) : hr_j_string_like(call->self, text);
}

static j_value replace(const j_call *call) {
    j_job *job = call->job;
    j_text text = as_string(call).text;
    j_text from = hr_j_str(job, call->arg[0]), to = hr_j_str(job, call->arg[1]);
    return j_string(hr_j_replace(job, text, from, to, hr_j_int_or(job, call->arg[2], -1)));
}

j_text hr_j_indentation(j_job *job, j_value width) {
    if (width.kind == J_STRING)
        return width.text;
    size_t mark = job->out->size;
    hr_j_write_repeated(job, J_LITERAL(" "), hr_j_as_int(job, width));
    return hr_j_take(job, mark);
}

static j_value indent(const j_call *call) {
    j_job *job = call->job;
    j_text margin = hr_j_indentation(job, call->arg[0].kind == J_ABSENT ? j_int(4) : call->arg[0]);
    j_value ended = hr_j_arithmetic(job, J_ADD, call->self, j_string(J_LITERAL("\n")));
    const j_list *lines = hr_j_split_lines(job, ended, false);
    size_t mark = job->out->size;
    for (size_t i = 0; i < lines->count; i++) {
        j_text line = lines->items[i].text;
        hr_j_puts(job, i ? "\n" : "");
        if (i ? line.size || hr_j_truth(call->arg[2]) : hr_j_truth(call->arg[1]))
            hr_j_write(job, margin);
        hr_j_write(job, line);
    }
    return hr_j_string_like(call->self, hr_j_take(job, mark));
}

static j_value truncate_text(const j_call *call) {
    j_job *job = call->job;
    j_text end = call->arg[2].kind == J_ABSENT ? J_LITERAL("...") : hr_j_as_text(job, call->arg[2]);
    int64_t length = hr_j_int_or(job, call->arg[0], 255),
            leeway = hr_j_int_or(job, call->arg[3], 5);
    int64_t end_length = hr_j_count_points(job, end);
    if (length < end_length || leeway < 0)
        hr_j_fail(job, "truncate needs room for its ending, and a leeway of 0 or more");
    if ((int64_t)hr_j_length(job, call->self) - length <= leeway)
        return call->self;
    j_text text = hr_j_as_text(job, call->self);
    text.size = hr_j_offset(job, text, length - end_length);
    const char *space = memrchr(text.data, ' ', text.size);
    if (space && !hr_j_truth(call->arg[1]))
        text.size = space - text.data;
    return hr_j_arithmetic(job, J_ADD, hr_j_string_like(call->self, text), j_string(end));
}

static j_value format(const j_call *call) {
    j_arguments all = call->all;
    if (all.named.keys.count && all.positional.count)
        hr_j_fail(call->job, "format takes named or unnamed arguments, not both");
    return hr_j_percent(call->job, as_string(call),
                        all.named.keys.count ? (j_value){.kind = J_DICT, .dict = &all.named}
                                             : j_sequence(J_TUPLE, &all.positional));
}

const j_builtin hr_j_text_filters[] = {
    {"string", as_string, "", 0, 0},
    {"safe", safe, "", 0, 0},
    {"escape", escape, "", 0, 0},
    {"e", escape, "", 0, 0},
    {"default", or_default, "default_value boolean", 0, 0},
    {"d", or_default, "default_value boolean", 0, 0},
    {"trim", trim, "chars", 0, 0},
    {"lower", change_case, "", 0, J_LOWER},
    {"upper", change_case, "", 0, J_UPPER},
    {"capitalize", change_case, "", 0, J_CAPITALIZE},
    {"title", change_case, "", 0, J_TITLE_WORDS},
    {"replace", replace, "old new count", 2, 0},
    {"indent", indent, "width first blank", 0, 0},
    {"truncate", truncate_text, "length killwords end leeway", 0, 0},
    {"format", format, NULL, 0, 0},
    {"tojson", hr_j_tojson, "ensure_ascii indent separators sort_keys", 0, 0},
    {0},
};
