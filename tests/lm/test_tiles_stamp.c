#include "base/clock.h"
#include "lm/tiles_stamp.h"
#include "support/support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static hr_path file;

static hr_stamp new_file(void) {
    hr_path folder = scratch_folder();
    setenv("XDG_CACHE_HOME", folder.text, 1);
    file = hr_path_join(folder.text, "model.tiles");
    assert_ok(hr_file_write(file.text, "mill", 4, &test_error));
    hr_stamp stamp = hr_stamp_take(file.text);
    if (!hr_stamp_settle(&stamp, file.text))
        skip(); // this file system keeps whole seconds
    return stamp;
}

static bool is_trusted_now(void) {
    hr_stamp stamp = hr_stamp_take(file.text);
    return hr_stamp_is_trusted(&stamp, file.text);
}

static void overwrite_keeping_times(void) {
    struct stat info;
    int fd = open(file.text, O_WRONLY | O_CLOEXEC);
    require(fd >= 0 && fstat(fd, &info) == 0 && write(fd, "h", 1) == 1);
    require(futimens(fd, (struct timespec[]){info.st_atim, info.st_mtim}) == 0 && close(fd) == 0);
}

static void a_record_lasts_until_the_file_is_written_or_it_is_forgotten(void **state) {
    (void)state;
    hr_stamp stamp = new_file();
    require(!is_trusted_now());
    hr_stamp_record(&stamp, file.text);
    require(is_trusted_now());
    hr_stamp_forget(&stamp);
    require(!is_trusted_now());
    hr_stamp_record(&stamp, file.text);
    overwrite_keeping_times();
    require(!is_trusted_now() && !hr_stamp_is_trusted(&stamp, file.text));
}

static void a_file_that_changed_during_its_check_is_not_trusted(void **state) {
    (void)state;
    hr_stamp stamp = new_file();
    overwrite_keeping_times();
    hr_stamp_record(&stamp, file.text);
    require(!is_trusted_now());
}

static void a_time_that_a_write_could_share_is_waited_out_or_not_trusted(void **state) {
    (void)state;
    hr_stamp stamp = new_file();
    const int64_t second = 1000000000;
    double now = hr_wall_time();
    stamp.changed_ns = (int64_t)(now * 1e9) | 1;
    require(hr_stamp_settle(&stamp, file.text) && hr_wall_time() > now + 0.04);
    for (int age = -100; age <= 100; age += 100) {
        stamp.changed_ns = ((int64_t)hr_wall_time() - age) * second;
        require(hr_stamp_settle(&stamp, file.text) == (age > 0));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_lasts_until_the_file_is_written_or_it_is_forgotten),
        cmocka_unit_test(a_file_that_changed_during_its_check_is_not_trusted),
        cmocka_unit_test(a_time_that_a_write_could_share_is_waited_out_or_not_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
