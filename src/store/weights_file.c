#include "store/weights_file.h"

#include "base/file.h"
#include "base/format.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define PREFIX "weights-"
#define MAGIC HR_WEIGHTS_FILE_MAGIC
enum { FORMAT = HR_WEIGHTS_FILE_FORMAT };

// Little-endian, as are all the machines that Headrace runs on. The weights follow.
typedef struct {
    char magic[8];
    int64_t format;
    hr_weights_version version;
    uint64_t size, checksum;
} file_header;

static hr_path file_name(hr_weights_version version) {
    return hr_path_format(PREFIX "%" PRId64 "-%" PRId64 ".bin", version.epoch, version.step);
}

static file_header make_header(hr_weights_version version, const void *weights, size_t size) {
    return (file_header){MAGIC, FORMAT, version, size, XXH3_64bits(weights, size)};
}

bool hr_weights_file_write(const char *folder, hr_weights_version version, const void *weights,
                           size_t size, hr_error *err) {
    file_header header = make_header(version, weights, size);
    hr_path name = file_name(version), path = hr_path_join(folder, name.text);
    hr_file_writer writer;
    if (!hr_file_begin(&writer, path.text, err))
        return false;
    hr_file_append(&writer, &header, sizeof header);
    hr_file_append(&writer, weights, size);
    return hr_file_finish(&writer, err);
}

static bool fail_read(FILE *file, const char *path, hr_error *err) {
    if (ferror(file))
        return hr_fail_errno(err, "cannot read %s", path);
    return hr_fail(err, "%s is damaged; run the same command again to publish the weights anew",
                   path);
}

static bool read_checked(FILE *file, const char *path, hr_weights_version version, hr_buf *weights,
                         hr_error *err) {
    struct stat info;
    if (fstat(fileno(file), &info) != 0)
        return hr_fail_errno(err, "cannot read %s", path);
    file_header header;
    if (fread(&header, sizeof header, 1, file) != 1 ||
        memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
        return fail_read(file, path, err);
    if (!hr_format_check(path, header.format, FORMAT, err))
        return false;
    if (header.size != (uint64_t)info.st_size - sizeof header)
        return fail_read(file, path, err);
    hr_buf_truncate(weights, 0);
    char *bytes = hr_buf_extend(weights, header.size);
    if (!bytes)
        return hr_fail(err, "out of memory for the %" PRIu64 " bytes of %s", header.size, path);
    if (fread(bytes, 1, header.size, file) != header.size)
        return fail_read(file, path, err);
    file_header expected = make_header(version, bytes, header.size);
    return memcmp(&header, &expected, sizeof header) == 0 || fail_read(file, path, err);
}

bool hr_weights_file_read(const char *folder, hr_weights_version version, hr_buf *weights,
                          bool *missing, hr_error *err) {
    hr_path name = file_name(version), path = hr_path_join(folder, name.text);
    FILE *file = fopen(path.text, "rbe");
    *missing = !file && errno == ENOENT;
    if (*missing)
        return hr_fail(err, "%s is missing; run the same command again to publish the weights anew",
                       path.text);
    if (!file)
        return hr_fail_errno(err, "cannot read %s", path.text);
    bool ok = read_checked(file, path.text, version, weights, err);
    fclose(file);
    return ok;
}

// Strict, since the user's own files may lie in the same folder.
static bool parse_name(const char *name, hr_weights_version *version) {
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    char *rest;
    version->epoch = strtoll(name + strlen(PREFIX), &rest, 10);
    if (*rest != '-')
        return false;
    version->step = strtoll(rest + 1, NULL, 10);
    hr_path whole = file_name(*version), partial = hr_path_format("%s.partial", whole.text);
    return strcmp(name, whole.text) == 0 || strcmp(name, partial.text) == 0;
}

void hr_weights_file_sweep(const char *folder, hr_weights_version keep) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        hr_weights_version found;
        if (parse_name(entry->d_name, &found) &&
            (found.epoch < keep.epoch || (found.epoch == keep.epoch && found.step != keep.step)))
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

// No step has that number.
void hr_weights_file_sweep_all(const char *folder, int64_t epoch) {
    hr_weights_file_sweep(folder, (hr_weights_version){epoch, -1});
}
