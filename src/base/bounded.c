#include "base/bounded.h"

#include "base/json.h"

#include <stdio.h>
#include <sys/stat.h>

#define WAY_OUT "%s may have at most %d MiB; check that it is the right file"

bool hr_file_read_bounded(const char *path, int most_mib, const char *what, hr_buf *out,
                          hr_error *err) {
    FILE *file = fopen(path, "re");
    if (!file)
        return hr_reject_errno(err, "cannot read %s", path);
    size_t most = (size_t)most_mib << 20, total = 0;
    struct stat info;
    bool ok = fstat(fileno(file), &info) != 0 || (size_t)info.st_size <= most ||
              hr_reject(err, "%s has %zu bytes, but " WAY_OUT, path, (size_t)info.st_size, what,
                        most_mib);
    char block[1 << 16];
    for (size_t got; ok && !out->failed && (got = fread(block, 1, sizeof block, file)) > 0;) {
        ok = (total += got) <= most ||
             hr_reject(err, "%s goes on past %zu bytes, but " WAY_OUT, path, most, what, most_mib);
        hr_buf_append(out, block, ok ? got : 0);
    }
    ok = ok && (!ferror(file) || hr_reject_errno(err, "cannot read %s", path));
    fclose(file);
    return ok && hr_buf_check(out, err);
}

bool hr_json_check_bounded(const char *text, size_t size, int most_mib, hr_error *err) {
    enum { MOST_GROWTH = 512 }; // of a byte, so that most texts need no measuring
    size_t most = (size_t)most_mib << 20;
    size_t bytes = size < most / MOST_GROWTH ? 0 : hr_json_measure(text, size).bytes;
    return bytes <= most ||
           hr_reject(err,
                     "too large: its JSON would take %zu MiB of memory, and the most is %d; give "
                     "it fewer values",
                     (bytes >> 20) + 1, most_mib);
}
