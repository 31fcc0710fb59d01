#include "base/rows/layout.h"

#include "base/log.h"
#include "base/rows/foreign.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { HEAD_BYTES = 1 << 16, SAMPLE_RECORDS = 50, LONGEST_NAME = 64 };

#define SPACES " \t\r\n"

typedef struct {
    char text[16];
} name_ending;

// "csv" for a.csv and a.csv.gz.
static name_ending ending_of(const char *path) {
    size_t size = strlen(path);
    if (size > 3 && strcasecmp(path + size - 3, ".gz") == 0)
        size -= 3;
    const char *dot = memrchr(path, '.', size);
    name_ending ending = {""};
    if (dot)
        snprintf(ending.text, sizeof ending.text, "%.*s", (int)(path + size - dot - 1), dot + 1);
    return ending;
}

static bool is_either(name_ending ending, const char *one, const char *other) {
    return strcasecmp(ending.text, one) == 0 || strcasecmp(ending.text, other) == 0;
}

static bool peek_head(hr_text_stream *text, hr_text_span *head, hr_error *err) {
    if (!hr_text_peek(text, HEAD_BYTES, head, err))
        return false;
    head->size = head->size < HEAD_BYTES ? head->size : HEAD_BYTES;
    return true;
}

static bool skip_line(hr_text_stream *text, hr_error *err) {
    hr_text_span line;
    bool whole;
    return hr_text_take_line(text, HEAD_BYTES, &line, &whole, err);
}

// Passes byte order marks and blank lines.
static bool find_content(hr_text_stream *text, hr_text_span *head, hr_error *err) {
    while (peek_head(text, head, err)) {
        char next = head->data[strspn(head->data, " \t")];
        if (hr_text_starts_with(*head, "\xef\xbb\xbf"))
            text->at += 3;
        else if (next != '\n' && next != '\r')
            return true;
        else if (!skip_line(text, err))
            return false;
    }
    return false;
}

static const char *after_spaces(const char *text) {
    return text + strspn(text, SPACES);
}

static bool opens_object(const char *text) {
    return text[0] == '{' && (*after_spaces(text + 1) == '"' || *after_spaces(text + 1) == '}');
}

static bool looks_like_json(hr_text_span head) {
    const char *start = after_spaces(head.data);
    return opens_object(start[0] == '[' ? after_spaces(start + 1) : start);
}

static hr_row_format json_format(hr_text_span head) {
    if (*after_spaces(head.data) == '[')
        return HR_FORMAT_JSON_ARRAY;
    size_t size = strcspn(head.data, "\r\n");
    hr_text_span first = hr_text_trim((hr_text_span){head.data, size});
    bool goes_on = first.size && size < head.size && strchr("{[,", first.data[first.size - 1]);
    return goes_on && first.data[0] == '{' ? HR_FORMAT_JSON_OBJECTS : HR_FORMAT_JSON_LINES;
}

typedef struct {
    size_t columns;      // in the header
    size_t like, unlike; // later records, by whether they have as many
} table_fit;

// A rough reading, only to compare delimiters. A blank record counts for nothing.
static table_fit try_delimiter(hr_text_span head, char delimiter) {
    table_fit fit = {0};
    size_t cells = 1, end = head.size + (head.size < HEAD_BYTES);
    bool quoted = false, may_open = true, filled = false;
    for (size_t i = 0; i < end && fit.like + fit.unlike < SAMPLE_RECORDS; i++) {
        char c = (char)(i < head.size ? head.data[i] : '\n');
        bool quote = c == '"' && (quoted || may_open), ends = c == '\n' || c == '\r';
        quoted ^= quote;
        may_open = quote || ends || c == delimiter || (may_open && c == ' ');
        filled |= !may_open;
        cells += !quoted && c == delimiter;
        if (quoted || !ends)
            continue;
        if (filled && !fit.columns)
            fit.columns = cells;
        else if (filled)
            ++*(cells == fit.columns ? &fit.like : &fit.unlike);
        cells = 1;
        filled = false;
    }
    return fit;
}

// The one that gives most records the header's width; then the usual one, unless another gives more
// columns.
static table_fit choose_delimiter(hr_text_span head, char *delimiter) {
    const char candidates[] = {*delimiter, ',', '\t', ';', '|'};
    table_fit best = {0};
    for (size_t i = 0; i < sizeof candidates; i++) {
        table_fit fit = try_delimiter(head, candidates[i]);
        if (fit.columns > 1 &&
            (fit.like > best.like || (fit.like == best.like && fit.columns > best.columns))) {
            best = fit;
            *delimiter = candidates[i];
        }
    }
    return best;
}

// Prose has commas too, so without a table's name a file needs a line of one-word names.
static bool starts_with_names(hr_text_span head, char delimiter) {
    size_t length = 0;
    for (const char *c = head.data; *c && *c != '\n' && *c != '\r'; c++) {
        unsigned char letter = (unsigned char)*c;
        if (*c == delimiter && (length || delimiter == ','))
            length = 0;
        else if (isalpha(letter) || *c == '_' || (length && (isdigit(letter) || strchr("-.", *c))))
            length++;
        else if (*c != '"')
            return false;
        if (length > LONGEST_NAME)
            return false;
    }
    return true;
}

static bool is_padded(hr_text_span head, char delimiter) {
    size_t size = strcspn(head.data, "\r\n"), bare = 0, padded = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        quoted ^= head.data[i] == '"';
        if (!quoted && head.data[i] == delimiter)
            ++*(head.data[i + 1] == ' ' ? &padded : &bare);
    }
    return padded && !bare;
}

// Excel's "sep=;", perhaps in quotes. Otherwise NUL.
static char declared_delimiter(hr_text_span head) {
    const char *line = head.data + (head.data[0] == '"');
    if (strncasecmp(line, "sep=", 4) != 0 || !line[4] || !strchr(",;\t|: ", line[4]))
        return '\0';
    return (char)(strchr("\r\n", line[5 + strspn(line + 5, "\",;\t")]) ? line[4] : '\0');
}

static bool detect_encoding(hr_row_layout *layout, hr_text_stream *text, const char *path,
                            hr_text_span *head, hr_error *err) {
    if (!peek_head(text, head, err))
        return hr_fail_in(err, "%s:%zu", path, text->line);
    if (!hr_foreign_check_content(path, *head, text->bytes.file->gzip, err))
        return false;
    layout->encoding = hr_text_guess_encoding(*head);
    return (hr_text_set_encoding(text, layout->encoding, err) && find_content(text, head, err)) ||
           hr_fail_in(err, "%s:%zu", path, text->line);
}

static void detect_format(hr_row_layout *layout, hr_text_span head, const char *path) {
    name_ending ending = ending_of(path);
    bool named_table = is_either(ending, "csv", "tsv");
    layout->named_json = strcasecmp(ending.text, "json") == 0;
    layout->table.delimiter = strcasecmp(ending.text, "tsv") == 0 ? '\t' : ',';
    table_fit fit = choose_delimiter(head, &layout->table.delimiter);
    if (is_either(ending, "text", "md")) {
        layout->format = HR_FORMAT_TEXT;
    } else if (looks_like_json(head)) {
        layout->format = json_format(head);
    } else if (named_table || declared_delimiter(head)) {
        layout->format = HR_FORMAT_TABLE;
    } else if (fit.like > 2 * fit.unlike && starts_with_names(head, layout->table.delimiter)) {
        layout->format = HR_FORMAT_TABLE;
        hr_log("%s is read as a table of %zu columns; if it is plain text, end its name in .text",
               path, fit.columns);
    } else {
        bool named_json = layout->named_json || is_either(ending, "jsonl", "ndjson");
        layout->format = named_json ? json_format(head) : HR_FORMAT_TEXT;
    }
}

static bool enter_table(hr_table *table, hr_text_stream *text, hr_text_span head, hr_error *err) {
    char declared = declared_delimiter(head);
    if (declared && !(skip_line(text, err) && find_content(text, &head, err)))
        return false;
    if (declared)
        table->delimiter = declared;
    table->padded = is_padded(head, table->delimiter);
    return true;
}

bool hr_layout_detect(hr_row_layout *layout, hr_text_stream *text, const char *path,
                      hr_error *err) {
    hr_text_span head = {"", 0};
    if (!detect_encoding(layout, text, path, &head, err))
        return false;
    if (!looks_like_json(head) &&
        !hr_foreign_check_name(path, ending_of(path).text, text->bytes.file->gzip, err))
        return false;
    if (!looks_like_json(head) && memchr(head.data, '\0', head.size))
        return hr_reject(err,
                         "%s has NUL bytes, so it is not text in UTF-8 or UTF-16; save it as "
                         "JSON Lines, CSV or plain text, in UTF-8",
                         path);
    detect_format(layout, head, path);
    if (layout->format == HR_FORMAT_JSON_ARRAY)
        text->at += strspn(head.data, " \t") + 1;
    return layout->format != HR_FORMAT_TABLE || enter_table(&layout->table, text, head, err) ||
           hr_fail_in(err, "%s:%zu", path, text->line);
}
