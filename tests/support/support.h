// cmocka, and the assertions and fixtures that unit tests share.
#ifndef HR_TESTS_SUPPORT_H
#define HR_TESTS_SUPPORT_H

#include "base/file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// The error that calls under test fill in.
extern hr_error test_error;

// Declared not to return, which cmocka's own failure is not, so that the analyzer follows tests.
_Noreturn void fail_at(const char *file, int line, const char *format, ...) HR_PRINTF(3);

#define require(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, "%s", #condition))
#define assert_ok(call) ((call) ? (void)0 : fail_at(__FILE__, __LINE__, "%s", test_error.message))
// The call must fail with a message that contains `words`.
#define assert_fails(call, words) check_failure(call, words, __FILE__, __LINE__)
#define assert_near(actual, expected, tolerance)                                                   \
    check_near(actual, expected, tolerance, __FILE__, __LINE__)

void check_failure(bool succeeded, const char *words, const char *file, int line);
void check_near(double actual, double expected, double tolerance, const char *file, int line);

// A new empty folder, removed when the program ends.
hr_path scratch_folder(void);

#endif
