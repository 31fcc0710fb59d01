#include "text/jinja/lexer.h"

#include "base/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

typedef struct {
    j_job *job;
    j_text source; // followed by a NUL
    size_t at;
    j_token **tail;
} lexer;

static j_text rest(const lexer *lex) {
    return hr_j_after(lex->source, lex->at);
}

static unsigned char peek(const lexer *lex, size_t ahead) {
    return hr_j_byte(lex->source, lex->at + ahead);
}

static void advance(lexer *lex, size_t size) {
    for (; size; size--)
        lex->job->line += lex->source.data[lex->at++] == '\n';
}

static size_t skip_spaces(const lexer *lex, size_t at) {
    return lex->source.size - hr_j_strip(lex->job, hr_j_after(lex->source, at), NULL, J_LEFT).size;
}

static j_token *emit(lexer *lex, j_token_kind kind, j_text text) {
    j_token *token = J_NEW(lex->job, j_token, .kind = kind, .line = lex->job->line, .text = text);
    token->next = token;
    *lex->tail = token;
    lex->tail = &token->next;
    return token;
}

static j_token *emit_next(lexer *lex, j_token_kind kind, size_t size) {
    j_token *token = emit(lex, kind, hr_j_between(rest(lex), 0, size));
    advance(lex, size);
    return token;
}

static j_text normalize(j_job *job, j_text source) {
    if (hr_j_starts(source, J_LITERAL("\xef\xbb\xbf")))
        source = hr_j_after(source, 3);
    size_t valid = hr_utf8_valid_prefix(source.data, source.size), size = 0;
    char *text = hr_j_alloc(job, source.size + 1);
    for (size_t at = 0; at < valid; at++) {
        if (source.data[at] == '\r' && hr_j_byte(source, at + 1) == '\n')
            continue;
        text[size] = source.data[at] == '\r' ? '\n' : source.data[at];
        job->line += text[size++] == '\n';
    }
    if (valid < source.size)
        hr_j_fail(job, "the template is not valid UTF-8; save it in that encoding");
    job->line = 1;
    size -= size > 0 && text[size - 1] == '\n';
    text[size] = '\0';
    return (j_text){text, size};
}

static int32_t hex_escape(j_job *job, j_text text, size_t *at, size_t count) {
    char digits[9] = {0};
    for (size_t i = 0; i < count; i++)
        if (!isxdigit((unsigned char)(digits[i] = hr_j_byte(text, (*at)++))))
            hr_j_fail(job, "this escape needs %zu hexadecimal digits", count);
    long point = strtol(digits, NULL, 16);
    if (point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        hr_j_fail(job, "the escape for U+%s names no character", digits);
    return (int32_t)point;
}

// *at is just past the backslash. An unknown escape stays as it is.
static void write_escape(j_job *job, j_text text, size_t *at) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char c = text.data[(*at)++];
    if (hr_j_one_of(c, letters)) {
        hr_j_putc(job, meanings[strchr(letters, c) - letters]);
    } else if (hr_j_one_of(c, "xuU")) {
        hr_j_write_point(job, hex_escape(job, text, at, c == 'x' ? 2 : c == 'u' ? 4 : 8));
    } else if (hr_j_one_of(c, "01234567")) {
        int32_t point = c - '0';
        for (int i = 1; i < 3 && hr_j_one_of(hr_j_byte(text, *at), "01234567"); i++)
            point = point * 8 + text.data[(*at)++] - '0';
        hr_j_write_point(job, point);
    } else if (c == 'N') {
        hr_j_fail(job, "the escape \\N is not supported; write the character itself");
    } else if (c != '\n') {
        hr_j_putc(job, '\\');
        hr_j_putc(job, c);
    }
}

static void read_string(lexer *lex) {
    j_job *job = lex->job;
    j_text text = rest(lex);
    size_t mark = job->out->size, at = 1;
    while (at < text.size && text.data[at] != text.data[0]) {
        char c = text.data[at++];
        if (c == '\\' && at < text.size)
            write_escape(job, text, &at);
        else
            hr_j_putc(job, c);
    }
    if (at == text.size)
        hr_j_fail(job, "a string is not closed");
    emit_next(lex, J_TOKEN_LITERAL, at + 1)->value = j_string(hr_j_take(job, mark));
}

// Copies digits to the output without their underscores.
static size_t copy_digits(const lexer *lex, size_t at, int base) {
    for (;; at++) {
        size_t next = at + (peek(lex, at) == '_');
        if (!(base == 16 ? isxdigit(peek(lex, next)) : isdigit(peek(lex, next))))
            return at;
        at = next;
        hr_j_putc(lex->job, (char)peek(lex, at));
    }
}

static void read_number(lexer *lex) {
    j_job *job = lex->job;
    int prefix = peek(lex, 0) == '0' ? tolower(peek(lex, 1)) : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    size_t mark = job->out->size, whole = copy_digits(lex, base == 10 ? 0 : 2, base), size = whole;
    // In `rows.0.1` the numbers are indexes.
    bool may_be_float = base == 10 && lex->source.data[lex->at - 1] != '.';
    if (may_be_float && peek(lex, size) == '.' && isdigit(peek(lex, size + 1))) {
        hr_j_putc(job, '.');
        size = copy_digits(lex, size + 1, base);
    }
    size_t exponent = size + 1 + hr_j_one_of(peek(lex, size + 1), "+-");
    if (may_be_float && tolower(peek(lex, size)) == 'e' && isdigit(peek(lex, exponent))) {
        hr_j_write(job, hr_j_between(rest(lex), size, exponent));
        size = copy_digits(lex, exponent, base);
    }
    hr_j_putc(job, '\0');
    const char *digits = hr_j_take(job, mark).data;
    char *end;
    errno = 0;
    j_value value =
        size > whole ? j_float(strtod(digits, &end)) : j_int(strtoll(digits, &end, base));
    if (*end || end == digits || (value.kind == J_INT && errno))
        hr_j_fail(job, "'%.*s' is not a number of 64 bits", (int)size, rest(lex).data);
    emit_next(lex, J_TOKEN_LITERAL, size)->value = value;
}

static size_t name_size(j_text text) {
    size_t size = 0;
    for (size_t at = 0; at < text.size; size = at) {
        int32_t point = hr_j_forward(text, &at);
        if (point != '_' && !hr_j_is_letter(point) && !(size && hr_j_is_digit(point)))
            break;
    }
    return size;
}

static void read_token(lexer *lex, int *open_brackets) {
    unsigned char c = peek(lex, 0);
    size_t name = name_size(rest(lex));
    if (name) {
        emit_next(lex, J_TOKEN_NAME, name);
    } else if (isdigit(c)) {
        read_number(lex);
    } else if (c == '"' || c == '\'') {
        read_string(lex);
    } else if ((hr_j_one_of(c, "=!<>") && peek(lex, 1) == '=') ||
               (hr_j_one_of(c, "*/") && peek(lex, 1) == c)) {
        emit_next(lex, J_TOKEN_MARK, 2);
    } else if (hr_j_one_of(c, "+-*/%~[](){}<>=.:|,")) {
        *open_brackets += hr_j_one_of(c, "([{") - hr_j_one_of(c, ")]}");
        if (*open_brackets < 0)
            hr_j_fail(lex->job, "unexpected '%c'", c);
        emit_next(lex, J_TOKEN_MARK, 1);
    } else {
        hr_j_fail(lex->job, "unexpected character '%.*s'", (int)hr_j_offset(lex->job, rest(lex), 1),
                  rest(lex).data);
    }
}

// If `closing` is at `at`, with or without a sign, returns where the text after it starts. Else 0.
static size_t match_closing(const lexer *lex, size_t at, j_text closing) {
    bool is_print = closing.data[0] == '}';
    char sign = hr_j_byte(lex->source, at);
    at += sign == '-' || (sign == '+' && !is_print);
    if (!hr_j_starts(hr_j_after(lex->source, at), closing))
        return 0;
    at += closing.size;
    if (sign == '-')
        return skip_spaces(lex, at);
    return at + (sign != '+' && !is_print && hr_j_byte(lex->source, at) == '\n');
}

static size_t opening_size(const lexer *lex, size_t at) {
    return 2 + hr_j_one_of(hr_j_byte(lex->source, at + 2), "+-");
}

static void read_tag(lexer *lex, j_text closing) {
    int line = emit(lex, J_TOKEN_MARK, hr_j_between(rest(lex), 0, 2))->line, open_brackets = 0;
    advance(lex, opening_size(lex, lex->at));
    for (;;) {
        advance(lex, skip_spaces(lex, lex->at) - lex->at);
        if (lex->at == lex->source.size) {
            lex->job->line = line;
            hr_j_fail(lex->job, "'%.*s' or a closing bracket is missing", J_SHOW(closing));
        }
        size_t end = open_brackets ? 0 : match_closing(lex, lex->at, closing);
        if (end) {
            emit(lex, J_TOKEN_MARK, closing);
            advance(lex, end - lex->at);
            return;
        }
        read_token(lex, &open_brackets);
    }
}

static void skip_comment(lexer *lex) {
    for (size_t at = lex->at + opening_size(lex, lex->at); at < lex->source.size; at++) {
        size_t end = match_closing(lex, at, J_LITERAL("#}"));
        if (end) {
            advance(lex, end - lex->at);
            return;
        }
    }
    hr_j_fail(lex->job, "a comment is not closed");
}

// The text before the tag at `end`, less the white space that the tag removes.
static void read_text(lexer *lex, size_t end) {
    j_text text = hr_j_between(lex->source, lex->at, end);
    char sign = hr_j_byte(lex->source, end + 2);
    size_t bare = hr_j_strip(lex->job, text, NULL, J_RIGHT).size;
    if (sign == '-') {
        text.size = bare;
    } else if (end < lex->source.size && sign != '+' && lex->source.data[end + 1] != '{') {
        const char *newline = memrchr(text.data + bare, '\n', text.size - bare);
        if (newline)
            text.size = newline + 1 - text.data;
        else if (bare == 0 && (lex->at == 0 || text.data[-1] == '\n'))
            text.size = 0;
    }
    if (text.size)
        emit(lex, J_TOKEN_TEXT, text);
    advance(lex, end - lex->at);
}

// As match_closing, for a whole tag that holds one word.
static size_t match_tag(const lexer *lex, size_t at, j_text word) {
    if (!hr_j_starts(hr_j_after(lex->source, at), J_LITERAL("{%")))
        return 0;
    at = skip_spaces(lex, at + opening_size(lex, at));
    if (!hr_j_starts(hr_j_after(lex->source, at), word))
        return 0;
    return match_closing(lex, skip_spaces(lex, at + word.size), J_LITERAL("%}"));
}

static bool read_raw(lexer *lex) {
    size_t start = match_tag(lex, lex->at, J_LITERAL("raw"));
    if (!start)
        return false;
    // Unlike other tags, this one keeps the newline after it.
    j_text before = hr_j_between(lex->source, 0, start);
    start -= hr_j_ends(before, J_LITERAL("%}\n")) && !hr_j_ends(before, J_LITERAL("-%}\n"));
    advance(lex, start - lex->at);
    for (size_t at = start; at < lex->source.size; at++) {
        size_t end = match_tag(lex, at, J_LITERAL("endraw"));
        if (end) {
            read_text(lex, at);
            advance(lex, end - at);
            return true;
        }
    }
    hr_j_fail(lex->job, "'raw' has no 'endraw'");
}

const j_token *hr_j_tokenize(j_job *job, j_text source) {
    j_token *first = NULL;
    lexer lex = {job, normalize(job, source), 0, &first};
    while (lex.at < lex.source.size) {
        size_t ahead = 0, size = rest(&lex).size;
        while (ahead < size &&
               !(peek(&lex, ahead) == '{' && hr_j_one_of(peek(&lex, ahead + 1), "{%#")))
            ahead++;
        read_text(&lex, lex.at + ahead);
        if (peek(&lex, 1) == '#')
            skip_comment(&lex);
        else if (peek(&lex, 1) == '{')
            read_tag(&lex, J_LITERAL("}}"));
        else if (ahead < size && !read_raw(&lex))
            read_tag(&lex, J_LITERAL("%}"));
    }
    emit(&lex, J_TOKEN_END, J_LITERAL(""));
    return first;
}
