#include "support/support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

hr_error test_error;
static hr_path scratch_root;

void fail_at(const char *file, int line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vprint_error(format, args);
    va_end(args);
    print_error("\n");
    _fail(file, line);
    abort();
}

void check_failure(bool succeeded, const char *words, const char *file, int line) {
    if (succeeded)
        fail_at(file, line, "succeeded, but should fail with '%s'", words);
    if (!strstr(test_error.message, words))
        fail_at(file, line, "'%s' does not say '%s'", test_error.message, words);
}

void check_near(double actual, double expected, double tolerance, const char *file, int line) {
    if (!(fabs(actual - expected) <= tolerance))
        fail_at(file, line, "%.9g is not within %g of %.9g", actual, tolerance, expected);
}

static void remove_scratch(void) {
    hr_remove_tree(scratch_root.text, &test_error);
}

hr_path scratch_folder(void) {
    static int made;
    if (made++ == 0) {
        const char *temporary = getenv("TMPDIR");
        scratch_root = hr_path_join(temporary ? temporary : "/tmp", "headrace-test-XXXXXX");
        require(mkdtemp(scratch_root.text));
        atexit(remove_scratch);
    }
    hr_path folder = hr_path_format("%s/%d", scratch_root.text, made);
    assert_ok(hr_folder_make(folder.text, &test_error));
    return folder;
}
