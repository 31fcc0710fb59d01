// Paths, and files that are never seen half-written. All changes heed base/staging.h.
#ifndef HR_BASE_FILE_H
#define HR_BASE_FILE_H

#include "base/buf.h"

#include <limits.h>

// One byte longer than the system allows, so that a path cut to fit fails to open.
typedef struct {
    char text[PATH_MAX + 1];
} hr_path;

hr_path hr_path_format(const char *format, ...) HR_PRINTF(1);
// `name` itself if it is absolute.
hr_path hr_path_join(const char *folder, const char *name);
hr_path hr_path_parent(const char *path);
// Whether it is the folder or lies below it, by their spelling alone.
bool hr_path_is_within(const char *path, const char *folder);

bool hr_file_exists(const char *path);
bool hr_folder_exists(const char *path);
// Whether both exist and are one file or folder, under any names.
bool hr_same_file(const char *a, const char *b);
// Makes missing parents too.
bool hr_folder_make(const char *path, hr_error *err);
// Removes a file or a whole folder. A missing one is no error.
bool hr_remove_tree(const char *path, hr_error *err);
// Renames, then syncs the folder so that the new name survives a power cut.
bool hr_rename_durably(const char *from, const char *to, hr_error *err);

// Appends the file's bytes to `out`.
bool hr_file_read(const char *path, hr_buf *out, hr_error *err);
// Writes, syncs and renames.
bool hr_file_write(const char *path, const void *bytes, size_t size, hr_error *err);
// The same, and *fd appends to that very file, whatever has its name later. The caller closes it.
bool hr_file_write_and_hold(const char *path, const void *bytes, size_t size, int *fd,
                            hr_error *err);
// Retries short writes. On failure errno says why.
bool hr_write_all(int fd, const void *bytes, size_t size);

// hr_file_write in pieces. Append keeps its first error for finish, which must always be called.
typedef struct {
    hr_path path, partial;
    int fd, failure;
} hr_file_writer;

bool hr_file_begin(hr_file_writer *writer, const char *path, hr_error *err);
void hr_file_append(hr_file_writer *writer, const void *bytes, size_t size);
bool hr_file_finish(hr_file_writer *writer, hr_error *err);

typedef struct {
    const uint8_t *data;
    size_t size;
} hr_mapping;

bool hr_file_map(const char *path, hr_mapping *mapping, hr_error *err);
// Drops the pages read so far from this process's memory; they stay readable.
void hr_file_release_pages(const hr_mapping *mapping);
void hr_file_unmap(hr_mapping *mapping);

#endif
