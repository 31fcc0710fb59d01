// What targets share: the parts of an input, checks and files.
#include "base/log.h"
#include "base/utf8.h"
#include "fuzz/fuzz.h"
#include "kernel/kernel.h"
#include "support/samples.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

static json_t *parsed; // during this run
static hr_pool *pool;

void fuzz_start(void) {
    require(chdir(scratch_folder().text) == 0);
    require(setenv("HF_HUB_OFFLINE", "1", 1) == 0);
    hr_log_mute(true);
    assert_ok(hr_kernels_init(&test_error));
    assert_ok(hr_pool_open(&pool, 1, -1, &test_error));
}

hr_team *fuzz_team(void) {
    return hr_pool_team(pool, 0);
}

// It ends where its block does, so that AddressSanitizer sees a read past even an empty one.
static fuzz_bytes borrow_copy(const void *data, size_t size) {
    char *copy = borrow(size, 1);
    if (size)
        memcpy(copy, data, size);
    return (fuzz_bytes){size ? copy : copy + 1, size};
}

void fuzz_run(const fuzz_target *target, const void *data, size_t size) {
    parsed = json_array();
    test_error = (hr_error){0};
    target->run(borrow_copy(data, size));
    json_decref(parsed);
    return_borrowed();
}

fuzz_bytes fuzz_part(fuzz_bytes *input) {
    const char *end = memmem(input->data, input->size, FUZZ_SEPARATOR, strlen(FUZZ_SEPARATOR));
    fuzz_bytes part = borrow_copy(input->data, end ? (size_t)(end - input->data) : input->size);
    size_t taken = part.size + (end ? strlen(FUZZ_SEPARATOR) : 0);
    *input = (fuzz_bytes){input->data + taken, input->size - taken};
    return part;
}

fuzz_bytes fuzz_text(fuzz_bytes *input) {
    fuzz_bytes part = fuzz_part(input);
    hr_buf text = {0};
    hr_utf8_append_repaired(&text, part.data, part.size);
    part = (fuzz_bytes){borrow_copy(hr_buf_text(&text), text.size + 1).data, text.size};
    hr_buf_free(&text);
    return part;
}

json_t *fuzz_json(fuzz_bytes *input) {
    fuzz_bytes part = fuzz_part(input);
    json_t *value;
    if (!fuzz_ok(hr_json_parse(part.data, part.size, &value, &test_error)))
        return NULL;
    json_array_append_new(parsed, value);
    return value;
}

bool fuzz_starts_with(fuzz_bytes input, const char *text) {
    return input.size >= strlen(text) && memcmp(input.data, text, strlen(text)) == 0;
}

bool fuzz_ok(bool succeeded) {
    // No input is large enough to use memory up, so such an error hides another.
    bool blames_memory =
        test_error.status == HR_FAILURE && strstr(test_error.message, "out of memory");
    if (!succeeded && (!test_error.status || blames_memory))
        fail_at(__FILE__, __LINE__, "a failure gave no true reason: '%s'", test_error.message);
    test_error.status = HR_OK;
    return succeeded;
}

void fuzz_require_equal(const hr_buf *first, const hr_buf *second) {
    if (first->size != second->size ||
        memcmp(hr_buf_text(first), hr_buf_text(second), first->size) != 0)
        fail_at(__FILE__, __LINE__, "'%.400s' became '%.400s'", hr_buf_text(first),
                hr_buf_text(second));
}

const uint8_t *fuzz_filler(void) {
    static uint8_t bytes[FUZZ_FILLER_BYTES];
    hr_random random = {1};
    for (size_t i = bytes[0] ? sizeof bytes : 0; i < sizeof bytes; i++)
        bytes[i] = (hr_random_next(&random) & 0x8b) | 0x30;
    return bytes;
}

void fuzz_write(const char *path, const void *bytes, size_t size, size_t filler) {
    // Some file systems sync a file that is truncated and written again.
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    require(fd >= 0 && filler <= FUZZ_FILLER_BYTES);
    require(hr_write_all(fd, bytes, size) && hr_write_all(fd, fuzz_filler(), filler));
    close(fd);
}

void fuzz_write_gzipped(const char *path, fuzz_bytes bytes) {
    unlink(path);
    gzFile file = gzopen(path, "wb1");
    require(file && gzwrite(file, bytes.data, bytes.size) == (int)bytes.size);
    require(gzclose(file) == Z_OK);
}

// The linker sends the library's calls here (--wrap). AddressSanitizer cannot see a read past the
// end of a mapping, so a mapped file becomes a block of just its size.
// NOLINTBEGIN(bugprone-reserved-identifier)
bool __real_hr_file_map(const char *path, hr_mapping *mapping, hr_error *err);
void __real_hr_file_unmap(hr_mapping *mapping);
bool __wrap_hr_file_map(const char *path, hr_mapping *mapping, hr_error *err);
void __wrap_hr_file_unmap(hr_mapping *mapping);
void __wrap_hr_file_release_pages(const hr_mapping *mapping);
int __wrap_fsync(int fd);

bool __wrap_hr_file_map(const char *path, hr_mapping *mapping, hr_error *err) {
    hr_mapping mapped;
    bool ok = __real_hr_file_map(path, &mapped, err);
    void *copy = NULL;
    if (mapped.size) {
        require(posix_memalign(&copy, 4096, mapped.size) == 0);
        memcpy(copy, mapped.data, mapped.size);
    }
    *mapping = (hr_mapping){copy, mapped.size};
    __real_hr_file_unmap(&mapped);
    return ok;
}

void __wrap_hr_file_unmap(hr_mapping *mapping) {
    free((void *)mapping->data);
    *mapping = (hr_mapping){0};
}

void __wrap_hr_file_release_pages(const hr_mapping *mapping) {
    (void)mapping;
}

// Nothing here need survive a power cut.
int __wrap_fsync(int fd) {
    (void)fd;
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)
