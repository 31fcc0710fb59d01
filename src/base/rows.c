#include "base/rows.h"

#include "base/file.h"
#include "base/utf8.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define EXPECTED "expected JSON Lines, with one whole {...} object on each line"

typedef struct {
    uint64_t start, checksum;
    size_t size, line;
} row_place;

struct hr_rows {
    hr_path path;
    FILE *file;
    row_place *places;
    size_t count, capacity;
};

// A line ends with LF, CR or both. The LF of a pair is left to the next call, as looking for it
// could wait. *found is false at the end of the stream.
static bool read_line(hr_row_reader *reader, bool *found, hr_error *err) {
    hr_buf_truncate(&reader->text, 0);
    flockfile(reader->file);
    int c = getc_unlocked(reader->file);
    if (c == '\n' && reader->after_return) {
        reader->consumed++;
        c = getc_unlocked(reader->file);
    }
    reader->start = reader->consumed;
    *found = c != EOF;
    char block[4096];
    size_t used = 0;
    for (; c != EOF && c != '\n' && c != '\r' && !reader->text.failed;
         c = getc_unlocked(reader->file)) {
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
    reader->consumed += reader->text.size + (c != EOF);
    reader->after_return = c == '\r';
    reader->line += *found;
    return hr_buf_check(&reader->text, err);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// Any line may have a byte order mark, as files get joined.
static const char *content_of(const hr_buf *line) {
    const char *text = hr_buf_text(line);
    text += starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    return text + strspn(text, " \t");
}

// What a file is and how to convert it, if its first line shows another format.
static const char *other_format(const hr_buf *line) {
    const char *text = content_of(line);
    if (starts_with(text, "PAR1"))
        return "this is a Parquet file; export it, for example with Dataset.to_json";
    if (starts_with(text, "\x1f\x8b") || starts_with(text, "\x28\xb5\x2f\xfd") ||
        starts_with(text, "PK\x03\x04"))
        return "this file is compressed; unpack it";
    if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff") ||
        (line->size >= 2 && memchr(line->data, '\0', 2)))
        return "this looks like UTF-16 or binary data; save it as UTF-8";
    if (starts_with(text, "version https://git-lfs"))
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
        return hr_reject(err, EXPECTED ", but %s", format);
    if (text[0] == '{' && hr_json_parse(line->data, line->size, row, err))
        return true;
    size_t valid = hr_utf8_valid_prefix(line->data, line->size);
    if (valid < line->size)
        return hr_reject(err, "byte %zu (0x%02x) is not UTF-8; save the file as UTF-8", valid + 1,
                         (unsigned char)line->data[valid]);
    if (text[0] != '{')
        return hr_reject(err, EXPECTED ", but found '%.*s'",
                         (int)hr_utf8_valid_prefix(text, strnlen(text, 60)), text);
    if (!text[1 + strspn(text + 1, " \t")])
        return hr_reject(err, EXPECTED ", but this one goes on; join its lines with `jq -c .`");
    return hr_reject(err, "%s; " EXPECTED, err->message);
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

static bool index_rows(hr_rows *rows, hr_error *err) {
    hr_row_reader reader = {.file = rows->file, .name = rows->path.text};
    json_t *row;
    bool ok = true;
    while (ok && (ok = hr_row_reader_next(&reader, &row, err)) && row) {
        json_decref(row);
        ok = hr_grow(&rows->places, &rows->capacity, rows->count + 1, sizeof *rows->places) ||
             hr_no_memory(err);
        if (ok)
            rows->places[rows->count++] =
                (row_place){reader.start, XXH3_64bits(reader.text.data, reader.text.size),
                            reader.text.size, reader.line};
    }
    hr_row_reader_free(&reader);
    return ok && (rows->count || hr_reject(err, "%s has no rows; " EXPECTED, rows->path.text));
}

bool hr_rows_open(hr_rows **out, const char *path, hr_error *err) {
    *out = NULL;
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return hr_reject(err, "%s is %s; name a JSON Lines file", path,
                         S_ISDIR(info.st_mode) ? "a folder"
                                               : "a pipe or a device, which cannot be read twice");
    hr_rows *rows = calloc(1, sizeof *rows);
    if (!rows)
        return hr_no_memory(err);
    rows->path = hr_path_format("%s", path);
    rows->file = fopen(path, "rbe");
    if (!(rows->file ? index_rows(rows, err) : hr_reject_errno(err, "cannot read %s", path))) {
        hr_rows_close(rows);
        return false;
    }
    *out = rows;
    return true;
}

void hr_rows_close(hr_rows *rows) {
    if (!rows)
        return;
    if (rows->file)
        fclose(rows->file);
    free(rows->places);
    free(rows);
}

size_t hr_rows_count(const hr_rows *rows) {
    return rows->count;
}

size_t hr_rows_line(const hr_rows *rows, size_t index) {
    return index < rows->count ? rows->places[index].line : 0;
}

static bool read_place(const hr_rows *rows, const row_place *place, char *text, hr_error *err) {
    size_t size = 0;
    while (size < place->size) {
        ssize_t got = pread(fileno(rows->file), text + size, place->size - size,
                            (off_t)(place->start + size));
        if (got < 0 && errno != EINTR)
            return hr_fail_errno(err, "cannot read the row");
        if (got == 0)
            break;
        size += got > 0 ? (size_t)got : 0;
    }
    return (size == place->size && XXH3_64bits(text, size) == place->checksum) ||
           hr_reject(err, "the file changed while it was in use; run the same command again");
}

bool hr_rows_get(const hr_rows *rows, size_t index, json_t **row, hr_error *err) {
    *row = NULL;
    if (index >= rows->count)
        return hr_fail(err, "%s has %zu rows, so none at index %zu", rows->path.text, rows->count,
                       index);
    const row_place *place = &rows->places[index];
    char *text = malloc(place->size);
    if (!text)
        return hr_no_memory(err);
    bool ok = read_place(rows, place, text, err) && hr_json_parse(text, place->size, row, err);
    free(text);
    return ok || hr_fail_in(err, "%s:%zu", rows->path.text, place->line);
}
