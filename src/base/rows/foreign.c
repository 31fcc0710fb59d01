#include "base/rows/foreign.h"

#include "base/file.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *what, *endings[2];
    const char *magic;
    size_t offset;
    const char *advice; // NULL if the Python package converts it
    const char *python; // prints the file that is its argument as JSON Lines
} foreign_format;

#define READ_SHEET                                                                                 \
    "import sys, pandas; pandas.read_excel(sys.argv[1], dtype=str, keep_default_na=False)"         \
    ".to_json(sys.stdout, orient=\"records\", lines=True)"

enum { PARQUET, ARROW_FILE, ARROW_STREAM, WORKBOOK, COLUMNAR_COUNT = WORKBOOK };
enum { SHARD_DEPTH = 8 };

static const foreign_format formats[] = {
    [PARQUET] = {"a Parquet file", {"parquet", "pq"}, .magic = "PAR1"},
    [ARROW_FILE] = {"an Arrow file", {"feather"}, .magic = "ARROW1"},
    [ARROW_STREAM] = {"an Arrow stream", {"arrow", "arrows"}, .magic = "\xff\xff\xff\xff"},
    [WORKBOOK] = {"an Excel workbook",
                  {"xlsx", "xlsm"},
                  NULL,
                  0,
                  "save it as \"CSV UTF-8\" or, with pandas and openpyxl installed",
                  READ_SHEET},
    {"an old Office file", {"xls"}, "\xd0\xcf\x11\xe0", .advice = "save it as \"CSV UTF-8\""},
    {"a zip archive", .magic = "PK\x03\x04", .advice = "unpack it with `unzip`"},
    {"a tar archive", .magic = "ustar", .offset = 257, .advice = "unpack it with `tar -xf`"},
    {"compressed with zstd", .magic = "\x28\xb5\x2f\xfd", .advice = "unpack it with `unzstd`"},
    {"compressed with xz", .magic = "\xfd\x37zXZ", .advice = "unpack it with `unxz`"},
    {"compressed with bzip2", .magic = "1AY&SY", .offset = 4, .advice = "unpack it with `bunzip2`"},
    {"gzipped twice", .magic = "\x1f\x8b", .advice = "unpack it once with `gunzip`"},
    {"a Git LFS pointer", .magic = "version https://git-lfs",
     .advice = "fetch the data with `git lfs pull`"},
};

// As one word of a shell command.
static void append_quoted(hr_buf *out, const char *path, const char *suffix) {
    hr_buf_putc(out, '\'');
    for (const char *c = path; *c; c++)
        hr_buf_append(out, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
    hr_buf_printf(out, "%s'", suffix);
}

static bool refuse(const foreign_format *format, const char *path, bool gzip, hr_error *err) {
    if (!format->advice)
        return gzip ? hr_reject(err, "%s is %s inside gzip; unpack it with `gunzip`", path,
                                format->what)
                    : hr_reject(err, "%s is %s, which only `data` and `eval.data` take", path,
                                format->what);
    if (!format->python)
        return hr_reject(err, "%s is %s; %s", path, format->what, format->advice);
    if (gzip)
        return hr_reject(err, "%s is %s inside gzip; unpack it with `gunzip`, then convert it",
                         path, format->what);
    hr_buf files = {0};
    append_quoted(&files, path, "");
    hr_buf_puts(&files, " > ");
    append_quoted(&files, path, ".jsonl");
    if (hr_buf_check(&files, err))
        hr_error_set(err, HR_BAD_INPUT,
                     "%s is %s; %s, convert it to JSON Lines:\npython3 -c '%s' %s", path,
                     format->what, format->advice, format->python, files.data);
    hr_buf_free(&files);
    return false;
}

// Some are ordinary letters, as in "mustard", so binary data must follow those.
static bool has_magic(const foreign_format *format, hr_text_span start) {
    size_t size = format->magic ? strlen(format->magic) : 0, end = format->offset + size;
    if (!size || start.size < end || memcmp(start.data + format->offset, format->magic, size) != 0)
        return false;
    if (!isalpha((unsigned char)format->magic[0]) || strchr(format->magic, ' '))
        return true;
    for (size_t i = end; i < end + 3 && i < start.size; i++)
        if ((unsigned char)start.data[i] < ' ' && !isspace((unsigned char)start.data[i]))
            return true;
    return start.size == end;
}

bool hr_foreign_check_content(const char *path, hr_text_span start, bool gzip, hr_error *err) {
    if (hr_text_starts_with(start, "PK\x03\x04") && memmem(start.data, start.size, "xl/work", 7))
        return refuse(&formats[WORKBOOK], path, gzip, err);
    for (size_t i = 0; i < HR_COUNT(formats); i++)
        if (has_magic(&formats[i], start))
            return refuse(&formats[i], path, gzip, err);
    return true;
}

static const foreign_format *format_with_ending(const char *ending) {
    for (size_t i = 0; i < HR_COUNT(formats); i++)
        for (size_t k = 0; k < HR_COUNT(formats[i].endings) && formats[i].endings[k]; k++)
            if (strcasecmp(ending, formats[i].endings[k]) == 0)
                return &formats[i];
    return NULL;
}

bool hr_foreign_check_name(const char *path, const char *ending, bool gzip, hr_error *err) {
    const foreign_format *format = format_with_ending(ending);
    if (format && !format->advice)
        return hr_reject(err,
                         "%s is named as %s, but does not start as one; fetch or write it again",
                         path, format->what);
    return !format || refuse(format, path, gzip, err);
}

static bool starts_as_columnar(const char *path) {
    char bytes[16];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, bytes, sizeof bytes);
    close(fd);
    for (size_t i = 0; size > 0 && i < COLUMNAR_COUNT; i++)
        if (has_magic(&formats[i], (hr_text_span){bytes, (size_t)size}))
            return true;
    return false;
}

static bool holds_shards(const char *path, int depth) {
    DIR *folder = depth > 0 ? opendir(path) : NULL;
    if (!folder)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.')
            continue;
        const char *dot = strrchr(entry->d_name, '.');
        const foreign_format *format = dot ? format_with_ending(dot + 1) : NULL;
        found = (format && !format->advice) ||
                (entry->d_type != DT_LNK && entry->d_type != DT_REG &&
                 holds_shards(hr_path_join(path, entry->d_name).text, depth - 1));
    }
    closedir(folder);
    return found;
}

bool hr_foreign_is_columnar(const char *path) {
    struct stat info;
    if (stat(path, &info) == 0)
        return S_ISDIR(info.st_mode) ? holds_shards(path, SHARD_DEPTH)
                                     : S_ISREG(info.st_mode) && starts_as_columnar(path);
    // What is missing from a folder such as "runs [old]" is not a pattern.
    hr_path existing = hr_path_parent(path);
    while (strlen(existing.text) > 1 && !hr_folder_exists(existing.text))
        existing = hr_path_parent(existing.text);
    return strpbrk(path + (path[0] == '/' ? strlen(existing.text) : 0), "*?[") != NULL;
}
