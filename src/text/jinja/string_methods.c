// The methods of Python's str.
#include "text/jinja/builtin.h"

j_value hr_j_strip_string(j_job *job, j_value string, j_value points, int sides) {
    j_text set = hr_j_given(points) ? hr_j_as_text(job, points) : J_LITERAL("");
    return hr_j_string_like(string,
                            hr_j_strip(job, string.text, hr_j_given(points) ? &set : NULL, sides));
}

static j_value strip(const j_call *call) {
    return hr_j_strip_string(call->job, call->self, call->arg[0], call->variant);
}

static j_value change_case(const j_call *call) {
    return hr_j_string_like(call->self,
                            hr_j_change_case(call->job, call->self.text, call->variant));
}

// What markup does to a string before it takes it in.
static j_text admitted(const j_call *call, j_value part) {
    return call->self.markup ? hr_j_escape(call->job, part).text : hr_j_as_text(call->job, part);
}

j_text hr_j_replace(j_job *job, j_text text, j_text from, j_text to, int64_t count) {
    size_t mark = job->out->size;
    for (uint64_t done = 0; done < (uint64_t)count; done++) {
        // An empty string is found before each character, and at the end.
        if (from.size == 0 && done && text.size == 0)
            break;
        size_t at = from.size ? hr_j_find(job, text, from) : hr_j_offset(job, text, done > 0);
        if (at == J_NOT_FOUND)
            break;
        hr_j_write(job, hr_j_between(text, 0, at));
        hr_j_write(job, to);
        text = hr_j_after(text, at + from.size);
    }
    hr_j_write(job, text);
    return hr_j_take(job, mark);
}

static j_value replace(const j_call *call) {
    j_text from = hr_j_as_text(call->job, call->arg[0]), to = admitted(call, call->arg[1]);
    int64_t count = hr_j_int_or(call->job, call->arg[2], -1);
    return hr_j_string_like(call->self, hr_j_replace(call->job, call->self.text, from, to, count));
}

static j_value join(const j_call *call) {
    j_job *job = call->job;
    const j_list *items = hr_j_items(job, call->arg[0]);
    size_t mark = job->out->size;
    for (size_t i = 0; i < items->count; i++) {
        hr_j_write(job, i ? call->self.text : J_LITERAL(""));
        hr_j_write(job, admitted(call, items->items[i]));
    }
    return hr_j_string_like(call->self, hr_j_take(job, mark));
}

static size_t find_from(j_job *job, j_text text, j_text part, int side) {
    return side == J_LEFT ? hr_j_find(job, text, part) : hr_j_find_last(job, text, part);
}

// The white space character nearest to one side, with *size its length.
static size_t find_space(j_job *job, j_text text, int side, size_t *size) {
    for (size_t at = side == J_LEFT ? 0 : text.size; side == J_LEFT ? at < text.size : at > 0;) {
        size_t before = at;
        hr_j_spend(job, 1);
        if (hr_j_is_space(side == J_LEFT ? hr_j_forward(text, &at) : hr_j_backward(text, &at))) {
            *size = side == J_LEFT ? at - before : before - at;
            return side == J_LEFT ? before : at;
        }
    }
    return J_NOT_FOUND;
}

static j_text separator_of(const j_call *call) {
    j_text separator = hr_j_as_text(call->job, call->arg[0]);
    if (separator.size == 0)
        hr_j_fail(call->job, "cannot split at an empty separator");
    return separator;
}

static j_value split(const j_call *call) {
    j_job *job = call->job;
    int side = call->variant;
    bool at_spaces = !hr_j_given(call->arg[0]);
    j_text rest = call->self.text, separator = at_spaces ? J_LITERAL(" ") : separator_of(call);
    uint64_t most = hr_j_int_or(job, call->arg[1], -1);
    j_list *parts = hr_j_list(job, 0);
    for (;;) {
        if (at_spaces)
            rest = hr_j_strip(job, rest, NULL, side);
        size_t size = separator.size;
        size_t at = parts->count == most ? J_NOT_FOUND
                    : at_spaces          ? find_space(job, rest, side, &size)
                                         : find_from(job, rest, separator, side);
        if (at == J_NOT_FOUND)
            break;
        j_text before = hr_j_between(rest, 0, at), after = hr_j_after(rest, at + size);
        hr_j_push(job, parts, hr_j_string_like(call->self, side == J_LEFT ? before : after));
        rest = side == J_LEFT ? after : before;
    }
    if (rest.size || !at_spaces)
        hr_j_push(job, parts, hr_j_string_like(call->self, rest));
    j_value list = j_sequence(J_LIST, parts);
    return side == J_LEFT ? list : hr_j_slice(job, list, j_none(), j_none(), j_int(-1));
}

static j_value partition(const j_call *call) {
    j_text text = call->self.text, separator = separator_of(call);
    size_t at = find_from(call->job, text, separator, call->variant);
    if (at == J_NOT_FOUND) {
        at = call->variant == J_LEFT ? text.size : 0;
        separator.size = 0;
    }
    size_t cuts[] = {0, at, at + separator.size, text.size};
    j_list *parts = hr_j_list(call->job, 3);
    for (int i = 0; i < 3; i++)
        hr_j_push(call->job, parts,
                  hr_j_string_like(call->self, hr_j_between(text, cuts[i], cuts[i + 1])));
    return j_sequence(J_TUPLE, parts);
}

static bool ends_line(int32_t point) {
    return (point >= '\n' && point <= '\r') || (point >= 0x1c && point <= 0x1e) || point == 0x85 ||
           point == 0x2028 || point == 0x2029;
}

const j_list *hr_j_split_lines(j_job *job, j_value string, bool keep_ends) {
    j_text text = string.text;
    j_list *lines = hr_j_list(job, 0);
    hr_j_spend(job, text.size / 2);
    for (size_t at = 0; at < text.size;) {
        size_t start = at, end = at;
        while (at < text.size && !ends_line(hr_j_forward(text, &at)))
            end = at;
        at += hr_j_starts(hr_j_after(text, end), J_LITERAL("\r\n"));
        hr_j_push(job, lines,
                  hr_j_string_like(string, hr_j_between(text, start, keep_ends ? at : end)));
    }
    return lines;
}

static j_value splitlines(const j_call *call) {
    return j_sequence(J_LIST, hr_j_split_lines(call->job, call->self, hr_j_truth(call->arg[0])));
}

// The part between the optional `start` and `end` arguments. False if start lies past end.
static bool searched_part(const j_call *call, j_text *part) {
    *part = call->self.text;
    if (!hr_j_given(call->arg[1]) && !hr_j_given(call->arg[2]))
        return true;
    int64_t length = hr_j_count_points(call->job, *part);
    int64_t start = hr_j_int_or(call->job, call->arg[1], 0);
    int64_t end = hr_j_int_or(call->job, call->arg[2], length);
    start = start >= 0 ? start : start < -length ? 0 : start + length;
    end = end >= 0 ? end : end < -length ? 0 : end + length;
    if (start > end || start > length)
        return false;
    *part = hr_j_between(*part, hr_j_offset(call->job, *part, start),
                         hr_j_offset(call->job, *part, end));
    return true;
}

static bool has_at(j_job *job, j_text text, j_text affix, int side) {
    hr_j_spend_bytes(job, affix.size);
    return side == J_LEFT ? hr_j_starts(text, affix) : hr_j_ends(text, affix);
}

static j_value has_affix(const j_call *call) {
    j_text text;
    bool possible = searched_part(call, &text), several = call->arg[0].kind == J_TUPLE;
    const j_value *choices = several ? call->arg[0].list->items : call->arg;
    for (size_t i = 0; i < (several ? call->arg[0].list->count : 1); i++)
        if (has_at(call->job, text, hr_j_as_text(call->job, choices[i]), call->variant) && possible)
            return j_bool(true);
    return j_bool(false);
}

static j_value remove_affix(const j_call *call) {
    j_text text = call->self.text, affix = hr_j_as_text(call->job, call->arg[0]);
    if (has_at(call->job, text, affix, call->variant)) {
        text.data += call->variant == J_LEFT ? affix.size : 0;
        text.size -= affix.size;
    }
    return hr_j_string_like(call->self, text);
}

static j_value find(const j_call *call) {
    j_text text, part = hr_j_as_text(call->job, call->arg[0]);
    size_t at =
        searched_part(call, &text) ? find_from(call->job, text, part, call->variant) : J_NOT_FOUND;
    if (at == J_NOT_FOUND)
        return j_int(-1);
    j_text before = {call->self.text.data, text.data + at - call->self.text.data};
    return j_int(hr_j_count_points(call->job, before));
}

static j_value index_of(const j_call *call) {
    j_value found = find(call);
    if (found.integer < 0)
        hr_j_fail(call->job, "'index' did not find '%.*s'", J_SHOW(call->arg[0].text));
    return found;
}

static j_value count(const j_call *call) {
    j_text text, part = hr_j_as_text(call->job, call->arg[0]);
    if (!searched_part(call, &text))
        return j_int(0);
    if (part.size == 0)
        return j_int(hr_j_count_points(call->job, text) + 1);
    size_t found = 0;
    for (size_t at; (at = hr_j_find(call->job, text, part)) != J_NOT_FOUND; found++)
        text = hr_j_after(text, at + part.size);
    return j_int(found);
}

enum { LETTERS = 1, DIGITS = 2, SPACES = 4 };

static j_value consists_of(const j_call *call) {
    j_text text = call->self.text;
    for (size_t at = 0; at < text.size;) {
        int32_t point = hr_j_forward(text, &at);
        int class = hr_j_is_letter(point)  ? LETTERS
                    : hr_j_is_digit(point) ? DIGITS
                    : hr_j_is_space(point) ? SPACES
                                           : 0;
        hr_j_spend(call->job, 1);
        if (!(class & call->variant))
            return j_bool(false);
    }
    return j_bool(text.size > 0);
}

bool hr_j_all_in_case(j_job *job, j_text text, j_case wanted) {
    bool small = false, capital = false;
    hr_j_spend(job, text.size);
    for (size_t at = 0; at < text.size;) {
        int32_t point = hr_j_forward(text, &at);
        small |= hr_j_is_lower(point);
        capital |= hr_j_is_upper(point);
    }
    return small != capital && small == (wanted == J_LOWER);
}

static j_value has_case(const j_call *call) {
    return j_bool(hr_j_all_in_case(call->job, call->self.text, call->variant));
}

const j_builtin hr_j_string_methods[] = {
    {"strip", strip, "chars", 0, J_BOTH},
    {"lstrip", strip, "chars", 0, J_LEFT},
    {"rstrip", strip, "chars", 0, J_RIGHT},
    {"split", split, "sep maxsplit", 0, J_LEFT},
    {"rsplit", split, "sep maxsplit", 0, J_RIGHT},
    {"splitlines", splitlines, "keepends", 0, 0},
    {"partition", partition, "sep", 1, J_LEFT},
    {"rpartition", partition, "sep", 1, J_RIGHT},
    {"startswith", has_affix, "prefix start end", 1, J_LEFT},
    {"endswith", has_affix, "suffix start end", 1, J_RIGHT},
    {"removeprefix", remove_affix, "prefix", 1, J_LEFT},
    {"removesuffix", remove_affix, "suffix", 1, J_RIGHT},
    {"replace", replace, "old new count", 2, 0},
    {"join", join, "iterable", 1, 0},
    {"format", hr_j_format_method, NULL, 0, 0},
    {"find", find, "sub start end", 1, J_LEFT},
    {"rfind", find, "sub start end", 1, J_RIGHT},
    {"index", index_of, "sub start end", 1, J_LEFT},
    {"rindex", index_of, "sub start end", 1, J_RIGHT},
    {"count", count, "sub start end", 1, 0},
    {"lower", change_case, "", 0, J_LOWER},
    {"upper", change_case, "", 0, J_UPPER},
    {"capitalize", change_case, "", 0, J_CAPITALIZE},
    {"title", change_case, "", 0, J_TITLE},
    {"islower", has_case, "", 0, J_LOWER},
    {"isupper", has_case, "", 0, J_UPPER},
    {"isalpha", consists_of, "", 0, LETTERS},
    {"isdigit", consists_of, "", 0, DIGITS},
    {"isdecimal", consists_of, "", 0, DIGITS},
    {"isalnum", consists_of, "", 0, LETTERS | DIGITS},
    {"isspace", consists_of, "", 0, SPACES},
    {.name = "casefold"},
    {.name = "center"},
    {.name = "encode"},
    {.name = "expandtabs"},
    {.name = "format_map"},
    {.name = "isascii"},
    {.name = "isidentifier"},
    {.name = "isnumeric"},
    {.name = "isprintable"},
    {.name = "istitle"},
    {.name = "ljust"},
    {.name = "maketrans"},
    {.name = "rjust"},
    {.name = "swapcase"},
    {.name = "translate"},
    {.name = "zfill"},
    {0},
};
