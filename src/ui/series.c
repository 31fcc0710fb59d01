#include "ui/series.h"

#include "base/clock.h"
#include "base/format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A run writes no line near a chunk's length, and fewer names.
enum { CHUNK_BYTES = 256 << 10, MOST_CURVES = 1024 };

static const double longest_reading_s = 0.2;

typedef struct {
    double sum;
    float low, high;
    int64_t count;
} point;

struct hr_curve {
    char *name;
    point *points;
};

static point joined(point a, point b) {
    if (a.count == 0 || b.count == 0)
        return a.count ? a : b;
    return (point){a.sum + b.sum, fminf(a.low, b.low), fmaxf(a.high, b.high), a.count + b.count};
}

static void halve(hr_series *series) {
    for (hr_curve *curve = series->curves; curve < series->curves + series->count; curve++)
        for (size_t i = 0; i < HR_SERIES_POINTS; i++)
            curve->points[i] = 2 * i < HR_SERIES_POINTS
                                   ? joined(curve->points[2 * i], curve->points[2 * i + 1])
                                   : (point){0};
    series->lines_a_point *= 2;
}

// Lines repeat their order of names, so the search starts behind the last one found. Gives `count`
// if there is none.
static size_t place_of(const hr_series *series, const char *name, size_t likely) {
    for (size_t i = 0, place = likely; i < series->count; i++, place++) {
        place = place < series->count ? place : 0;
        if (strcmp(series->curves[place].name, name) == 0)
            return place;
    }
    return series->count;
}

static bool add_curve(hr_series *series, const char *name, hr_error *err) {
    if (!hr_grow(&series->curves, &series->capacity, series->count + 1, sizeof *series->curves))
        return hr_no_memory(err);
    hr_curve curve = {strdup(name), calloc(HR_SERIES_POINTS, sizeof(point))};
    if (curve.name && curve.points) {
        series->curves[series->count++] = curve;
        return true;
    }
    free(curve.name);
    free(curve.points);
    return hr_no_memory(err);
}

static bool add_figures(hr_series *series, json_t *line, hr_error *err) {
    if (series->lines == HR_SERIES_POINTS * series->lines_a_point)
        halve(series);
    size_t at = (size_t)(series->lines++ / series->lines_a_point), place = 0;
    const char *name;
    json_t *figure;
    json_object_foreach(line, name, figure) {
        double value = json_number_value(figure);
        if (!json_is_number(figure) || !isfinite((float)value))
            continue;
        place = place_of(series, name, place + 1);
        if (place == MOST_CURVES)
            continue;
        if (place == series->count && !add_curve(series, name, err))
            return false;
        point *to = &series->curves[place].points[at];
        *to = joined(*to, (point){value, (float)value, (float)value, 1});
    }
    return true;
}

// What is no JSON object is passed over.
static bool add_line(hr_series *series, const char *text, size_t size, hr_error *err) {
    json_t *line = NULL;
    hr_error ignored;
    if (!hr_json_parse(text, size, &line, &ignored))
        return true;
    json_int_t format = json_integer_value(json_object_get(line, "format"));
    bool ok =
        (series->format == 0 || hr_format_check(series->path.text, format, series->format, err)) &&
        (!json_is_object(line) || add_figures(series, line, err));
    json_decref(line);
    return ok;
}

// The last line may be half written, and then waits for the next time.
static bool read_chunk(hr_series *series, char *chunk, hr_error *err) {
    ssize_t size = pread(series->fd, chunk, CHUNK_BYTES, series->offset);
    if (size < 0)
        return hr_fail_errno(err, "cannot read %s", series->path.text);
    const char *start = chunk;
    for (const char *end; (end = memchr(start, '\n', (size_t)(chunk + size - start)));
         start = end + 1) {
        if (!add_line(series, start, (size_t)(end - start), err))
            return false;
        series->offset += end + 1 - start;
        series->edition++;
    }
    series->behind = size == CHUNK_BYTES;
    if (series->behind && start == chunk)
        series->offset += size;
    return true;
}

// The old file is kept open, so that a new one cannot have its number.
static bool is_current(const hr_series *series) {
    struct stat held, named;
    return series->opened && fstat(series->fd, &held) == 0 &&
           stat(series->path.text, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino && held.st_size >= series->offset;
}

static bool open_anew(hr_series *series, hr_error *err) {
    hr_series_close(series);
    series->fd = open(series->path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    series->opened = series->fd >= 0;
    series->lines_a_point = 1;
    return series->opened || errno == ENOENT ||
           hr_reject_errno(err, "cannot read %s", series->path.text);
}

bool hr_series_catch_up(hr_series *series, hr_error *err) {
    if (!is_current(series) && !open_anew(series, err))
        return false;
    if (!series->opened)
        return true;
    char *chunk = malloc(CHUNK_BYTES);
    bool ok = chunk || hr_no_memory(err);
    double end = hr_now() + longest_reading_s;
    do
        ok = ok && read_chunk(series, chunk, err);
    while (ok && series->behind && hr_now() < end);
    free(chunk);
    return ok;
}

static int64_t point_count(const hr_series *series) {
    return series->lines ? (series->lines - 1) / series->lines_a_point + 1 : 0;
}

typedef enum { MEAN, LOW, HIGH } aspect;

static void append_points(hr_buf *out, const hr_curve *curve, int64_t count, aspect shown) {
    static const char *const names[] = {[MEAN] = "mean", [LOW] = "low", [HIGH] = "high"};
    hr_buf_printf(out, "%s\"%s\":[", shown == MEAN ? "" : ",", names[shown]);
    for (const point *at = curve->points; at < curve->points + count; at++) {
        if (at > curve->points)
            hr_buf_putc(out, ',');
        if (at->count == 0)
            hr_buf_puts(out, "null");
        else if (shown == MEAN)
            hr_buf_printf(out, "%.8g", at->sum / (double)at->count);
        else
            hr_buf_printf(out, "%.5g", (double)(shown == LOW ? at->low : at->high));
    }
    hr_buf_putc(out, ']');
}

static void append_curve(hr_buf *out, const hr_series *series, const hr_curve *curve) {
    json_t *name = hr_json_text(curve->name, strlen(curve->name));
    hr_buf_puts(out, "{\"name\":");
    hr_json_append(out, name);
    json_decref(name);
    hr_buf_putc(out, ',');
    for (aspect shown = MEAN; shown <= (series->lines_a_point > 1 ? HIGH : MEAN); shown++)
        append_points(out, curve, point_count(series), shown);
    hr_buf_putc(out, '}');
}

void hr_series_append(hr_buf *out, const hr_series *series, int64_t known) {
    hr_buf_printf(
        out,
        "{\"edition\":%" PRId64 ",\"behind\":%s,\"lines\":%" PRId64 ",\"lines_a_point\":%" PRId64,
        series->edition, series->behind ? "true" : "false", series->lines, series->lines_a_point);
    if (known != series->edition) {
        hr_buf_puts(out, ",\"curves\":[");
        for (size_t i = 0; i < series->count; i++) {
            hr_buf_puts(out, i ? "," : "");
            append_curve(out, series, &series->curves[i]);
        }
        hr_buf_putc(out, ']');
    }
    hr_buf_putc(out, '}');
}

double hr_series_mean(const hr_series *series, const char *name, int points) {
    size_t place = place_of(series, name, 0);
    int64_t count = point_count(series);
    point all = {0};
    for (int64_t i = count > points ? count - points : 0; place < series->count && i < count; i++)
        all = joined(all, series->curves[place].points[i]);
    return all.count ? all.sum / (double)all.count : NAN;
}

json_t *hr_series_last_line(const hr_series *series) {
    int fd = open(series->path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    char *chunk = malloc(CHUNK_BYTES);
    off_t length = lseek(fd, 0, SEEK_END);
    ssize_t size =
        chunk ? pread(fd, chunk, CHUNK_BYTES, length > CHUNK_BYTES ? length - CHUNK_BYTES : 0) : 0;
    json_t *line = size > 0 ? hr_json_last_line(chunk, (size_t)size) : NULL;
    free(chunk);
    close(fd);
    return line;
}

// Editions start from the clock, so that a page can outlive the server.
void hr_series_close(hr_series *series) {
    hr_series old = *series;
    int64_t edition = old.edition ? old.edition + old.opened : (int64_t)(hr_wall_time() * 1e6);
    memset(series, 0, sizeof *series);
    series->path = old.path;
    series->format = old.format;
    series->edition = edition;
    for (size_t i = 0; i < old.count; i++) {
        free(old.curves[i].name);
        free(old.curves[i].points);
    }
    free(old.curves);
    if (old.opened)
        close(old.fd);
}
