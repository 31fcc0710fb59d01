// JSON Lines from a stream that cannot be read twice.
#include "base/rows.h"

#include "base/bounded.h"
#include "base/prefix.h"
#include "base/rows/json_row.h"

#include <string.h>

enum { LONGEST_LINE = HR_MAX_ROW_MIB << 20 };

// A line ends with LF, CR or both. The LF of a pair is left to the next call, as looking for it
// could wait. *found is false at the end of the stream.
static bool read_line(hr_row_reader *reader, bool *found, hr_error *err) {
    hr_buf_truncate(&reader->text, 0);
    flockfile(reader->file);
    int c = getc_unlocked(reader->file);
    if (c == '\n' && reader->after_return)
        c = getc_unlocked(reader->file);
    *found = c != EOF;
    char block[4096];
    size_t used = 0, size = 0, most = reader->most_bytes ? reader->most_bytes : LONGEST_LINE;
    for (; c != EOF && c != '\n' && c != '\r' && !reader->text.failed && size <= LONGEST_LINE;
         c = getc_unlocked(reader->file)) {
        if (++size > most)
            continue;
        block[used++] = (char)c;
        if (used == sizeof block) {
            hr_buf_append(&reader->text, block, used);
            used = 0;
        }
    }
    funlockfile(reader->file);
    if (ferror(reader->file))
        return hr_reject_errno(err, "cannot read %s", reader->name);
    hr_buf_append(&reader->text, block, used);
    reader->after_return = c == '\r';
    reader->line += *found;
    if (size > LONGEST_LINE)
        return hr_reject(err, "%s:%zu: this row is over %d MiB; split it", reader->name,
                         reader->line, HR_MAX_ROW_MIB);
    if (size > most)
        return hr_reject(
            err, "%s:%zu: the line has %zu bytes, and under --memory the most is %zu; split it",
            reader->name, reader->line, size, most);
    return hr_buf_check(&reader->text, err);
}

// Any line may have a byte order mark, as files get joined.
static const char *content_of(const hr_buf *line) {
    const char *text = hr_buf_text(line);
    text += hr_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    return text + strspn(text, " \t");
}

// What a file is and how to convert it, if its first line shows another format.
static const char *other_format(const hr_buf *line) {
    const char *text = content_of(line);
    if (hr_starts_with(text, "PAR1"))
        return "this is a Parquet file; export it, for example with Dataset.to_json";
    if (hr_starts_with(text, "\x1f\x8b") || hr_starts_with(text, "\x28\xb5\x2f\xfd") ||
        hr_starts_with(text, "PK\x03\x04"))
        return "this file is compressed; unpack it";
    if (hr_starts_with(text, "\xff\xfe") || hr_starts_with(text, "\xfe\xff") ||
        (line->size >= 2 && memchr(line->data, '\0', 2)))
        return "this looks like UTF-16 or binary data; save it as UTF-8";
    if (hr_starts_with(text, "version https://git-lfs"))
        return "this is a Git LFS pointer; fetch the data with `git lfs pull`";
    if (text[0] == '[')
        return "this is a JSON array; convert it with `jq -c '.[]'`";
    if (text[0] != '{' && text[0] != '#' && !strchr(text, '{') && strpbrk(text, ",;\t"))
        return "this looks like CSV; convert it, for example with pandas' "
               "to_json(orient=\"records\", lines=True)";
    return NULL;
}

static bool parse_row(const hr_buf *line, bool first, json_t **row, hr_error *err) {
    const char *format = first ? other_format(line) : NULL, *text = content_of(line);
    if (format)
        return hr_reject(err, HR_EXPECTED_LINES ", but %s", format);
    return hr_json_row_parse(text, line->size - (size_t)(text - line->data), true, row, err);
}

bool hr_row_reader_next(hr_row_reader *reader, json_t **row, hr_error *err) {
    *row = NULL;
    bool first = reader->line == 0, found;
    do {
        if (!read_line(reader, &found, err))
            return false;
    } while (found && content_of(&reader->text) == reader->text.data + reader->text.size);
    return !found || parse_row(&reader->text, first, row, err) ||
           hr_fail_in(err, "%s:%zu", reader->name, reader->line);
}

void hr_row_reader_free(hr_row_reader *reader) {
    hr_buf_free(&reader->text);
}
