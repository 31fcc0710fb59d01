// With the method that this system allows. tests/lm/test_disk_faults.py runs it with the others.
#include "base/reader.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// More reads than may run at once, of a file that ends within a block.
enum { BLOCK = HR_READ_ALIGNMENT, READS = 150, TAIL = 100, SIZE = READS * BLOCK + TAIL };

static uint8_t contents[SIZE];
static _Alignas(BLOCK) uint8_t memory[(READS + 2) * BLOCK];
static hr_path path;
static hr_reader *reader;
static hr_read *reads;

static int open_reader(void **state) {
    (void)state;
    for (size_t i = 0; i < SIZE; i++)
        contents[i] = (uint8_t)(1 + (i + i / BLOCK) % 251);
    memset(memory, 0, sizeof memory);
    path = hr_path_join(scratch_folder().text, "file");
    reads = calloc(READS, sizeof *reads);
    return !(reads && hr_file_write(path.text, contents, SIZE, &test_error) &&
             hr_reader_open(&reader, path.text, &test_error));
}

static int close_reader(void **state) {
    (void)state;
    hr_reader_close(reader);
    free(reads);
    return 0;
}

static hr_read read_of(size_t block, size_t needed) {
    return (hr_read){.buffer = memory + block * BLOCK,
                     .offset = block * BLOCK,
                     .size = hr_read_round_up(needed),
                     .needed = needed};
}

static bool read_now(size_t block, size_t needed) {
    reads[0] = read_of(block, needed);
    hr_reader_add(reader, reads);
    hr_reader_wait(reader, reads);
    return hr_reader_check(reader, reads, &test_error);
}

static void add_all(void) {
    for (size_t i = 0; i < READS; i++) {
        reads[i] = read_of(i * 7 % READS, BLOCK);
        hr_reader_add(reader, &reads[i]);
    }
}

static void reads_are_awaited_in_any_order(void **state) {
    (void)state;
    add_all();
    for (hr_read *read = reads + READS; read-- > reads;) {
        hr_reader_wait(reader, read);
        assert_ok(hr_reader_check(reader, read, &test_error));
        assert_memory_equal(read->buffer, contents + read->offset, BLOCK);
    }
    assert_int_equal(hr_reader_poll(reader), 0);
}

static void polling_alone_ends_every_read(void **state) {
    (void)state;
    add_all();
    while (hr_reader_poll(reader))
        usleep(100);
    for (size_t i = 0; i < READS; i++)
        require(!reads[i].pending);
    assert_memory_equal(memory, contents, SIZE - TAIL);
}

static void closing_waits_for_every_read(void **state) {
    (void)state;
    add_all();
    hr_reader_close(reader);
    reader = NULL;
    assert_memory_equal(memory, contents, SIZE - TAIL);
}

static void the_file_may_end_where_the_need_does(void **state) {
    (void)state;
    assert_ok(read_now(0, SIZE));
    assert_memory_equal(memory, contents, SIZE);
    assert_ok(read_now(READS, TAIL));
    assert_fails(read_now(READS, TAIL + 1), "was cut off");
    assert_fails(read_now(READS + 1, 1), "was cut off");
}

static void a_file_that_shrinks_is_cut_off(void **state) {
    (void)state;
    static const size_t ends[] = {3 * BLOCK - 1, 2 * BLOCK + 512, 2 * BLOCK, BLOCK};
    for (size_t i = 0; i < HR_COUNT(ends); i++) {
        require(truncate(path.text, (off_t)ends[i]) == 0);
        assert_fails(read_now(1, 2 * BLOCK), "ends before byte 12288");
        assert_ok(read_now(0, BLOCK));
    }
}

static void failures_name_the_file(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_reader_close(reader);
    assert_fails(hr_reader_open(&reader, hr_path_join(folder.text, "absent").text, &test_error),
                 "absent: No such file");
    assert_null(reader);
    assert_ok(hr_reader_open(&reader, folder.text, &test_error));
    assert_fails(read_now(1, BLOCK), "at byte 4096: Is a directory");
}

#define WITH_READER(test) cmocka_unit_test_setup_teardown(test, open_reader, close_reader)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_READER(reads_are_awaited_in_any_order),
        WITH_READER(polling_alone_ends_every_read),
        WITH_READER(closing_waits_for_every_read),
        WITH_READER(the_file_may_end_where_the_need_does),
        WITH_READER(a_file_that_shrinks_is_cut_off),
        WITH_READER(failures_name_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
