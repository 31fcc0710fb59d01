#include "text/jinja/unicode.h"

#include <utf8proc.h>

static bool continues(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

int32_t hr_j_forward(j_text text, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t start = (*at)++;
    while (*at < text.size && continues(text.data[*at]))
        ++*at;
    int32_t point = bytes[start];
    if (point >= 0x80 && utf8proc_iterate(bytes + start, *at - start, &point) < 0)
        return 0xfffd;
    return point;
}

int32_t hr_j_backward(j_text text, size_t *at) {
    do
        --*at;
    while (*at > 0 && continues(text.data[*at]));
    size_t start = *at;
    return hr_j_forward(text, &start);
}

void hr_j_write_point(j_job *job, int32_t point) {
    uint8_t bytes[4];
    size_t size = utf8proc_encode_char(point, bytes);
    hr_j_write(job, (j_text){(const char *)bytes, size});
}

size_t hr_j_count_points(j_job *job, j_text text) {
    hr_j_spend(job, text.size / 8);
    size_t count = text.size > 0;
    for (size_t at = 1; at < text.size; at++)
        count += !continues(text.data[at]);
    return count;
}

size_t hr_j_offset(j_job *job, j_text text, size_t index) {
    size_t at = 0;
    while (index > 0 && at < text.size)
        index -= !continues(hr_j_byte(text, ++at));
    hr_j_spend(job, at / 8);
    return at;
}

size_t hr_j_find(j_job *job, j_text text, j_text part) {
    const char *found = memmem(text.data, text.size, part.data, part.size);
    hr_j_spend_bytes(job, found ? found - text.data + part.size : text.size);
    return found ? (size_t)(found - text.data) : J_NOT_FOUND;
}

size_t hr_j_find_last(j_job *job, j_text text, j_text part) {
    for (size_t end = text.size + 1; end-- > part.size;) {
        hr_j_spend_bytes(job, part.size);
        if (hr_j_ends(hr_j_between(text, 0, end), part))
            return end - part.size;
    }
    return J_NOT_FOUND;
}

static bool in_categories(int32_t point, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(point);
    return category >= first && category <= last;
}

bool hr_j_is_space(int32_t point) {
    if (point < 0x80)
        return (point >= '\t' && point <= '\r') || (point >= 0x1c && point <= ' ');
    return point == 0x85 || in_categories(point, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool hr_j_is_printable(int32_t point) {
    return point == ' ' || in_categories(point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool hr_j_is_lower(int32_t point) {
    return utf8proc_category(point) == UTF8PROC_CATEGORY_LL || utf8proc_islower(point);
}

bool hr_j_is_upper(int32_t point) {
    return utf8proc_category(point) == UTF8PROC_CATEGORY_LU || utf8proc_isupper(point);
}

bool hr_j_is_letter(int32_t point) {
    return in_categories(point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool hr_j_is_digit(int32_t point) {
    return utf8proc_category(point) == UTF8PROC_CATEGORY_ND;
}

static bool strippable(j_job *job, j_text text, size_t from, size_t to, const j_text *points) {
    hr_j_spend(job, 1);
    if (!points)
        return hr_j_is_space(hr_j_forward(text, &from));
    return hr_j_find(job, *points, hr_j_between(text, from, to)) != J_NOT_FOUND;
}

j_text hr_j_strip(j_job *job, j_text text, const j_text *points, int sides) {
    while ((sides & J_LEFT) && text.size) {
        size_t at = 0;
        hr_j_forward(text, &at);
        if (!strippable(job, text, 0, at, points))
            break;
        text = hr_j_after(text, at);
    }
    while ((sides & J_RIGHT) && text.size) {
        size_t at = text.size;
        hr_j_backward(text, &at);
        if (!strippable(job, text, at, text.size, points))
            break;
        text.size = at;
    }
    return text;
}

static bool has_case(int32_t point) {
    return hr_j_is_lower(point) || hr_j_is_upper(point) ||
           utf8proc_category(point) == UTF8PROC_CATEGORY_LT;
}

// utf8proc maps one code point to one. Those whose capital is longer (ß, ﬁ) also fold to several.
static void write_capital(j_job *job, int32_t point, bool title) {
    int32_t folded[4];
    utf8proc_ssize_t count =
        utf8proc_decompose_char(point, folded, HR_COUNT(folded), UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > (int)HR_COUNT(folded) || hr_j_is_upper(point)) {
        hr_j_write_point(job, title ? utf8proc_totitle(point) : utf8proc_toupper(point));
        return;
    }
    for (int i = 0; i < count; i++)
        hr_j_write_point(job, title && i ? folded[i] : utf8proc_toupper(folded[i]));
}

static void write_small(j_job *job, int32_t point, bool ends_word) {
    enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
    hr_j_write_point(job, point == SIGMA && ends_word ? FINAL_SIGMA : utf8proc_tolower(point));
    if (point == DOTTED_I)
        hr_j_write_point(job, DOT_ABOVE);
}

j_text hr_j_change_case(j_job *job, j_text text, j_case wanted) {
    size_t mark = job->out->size;
    int32_t previous = ' ';
    for (size_t at = 0; at < text.size;) {
        bool starts_title =
            (wanted == J_CAPITALIZE && at == 0) || (wanted == J_TITLE && !has_case(previous));
        bool starts_word =
            wanted == J_TITLE_WORDS && (hr_j_is_space(previous) || hr_j_one_of(previous, "-({[<"));
        int32_t point = hr_j_forward(text, &at);
        size_t next = at;
        if (wanted == J_UPPER || starts_title || starts_word)
            write_capital(job, point, starts_title);
        else
            write_small(job, point,
                        point >= 0x80 && has_case(previous) &&
                            (at == text.size || !has_case(hr_j_forward(text, &next))));
        previous = point;
    }
    return hr_j_take(job, mark);
}
