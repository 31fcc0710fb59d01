// The little of cmocka that the kernel checker uses, for a processor whose libraries are not
// installed. The first failure ends the program.
#ifndef HR_TESTS_KERNEL_EMULATED_CMOCKA_H
#define HR_TESTS_KERNEL_EMULATED_CMOCKA_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*run)(void **state);
};

#define cmocka_unit_test(function)                                                                 \
    { #function, function }
#define print_message printf
#define print_error(...) fprintf(stderr, __VA_ARGS__)
#define vprint_error(format, args) vfprintf(stderr, format, args)
#define _fail(file, line) (print_error("%s:%d: failed\n", file, line), exit(1))
#define assert_int_equal(a, b) ((a) == (b) ? (void)0 : _fail(__FILE__, __LINE__))
#define assert_memory_equal(a, b, size) assert_int_equal(memcmp(a, b, size), 0)

static inline int _cmocka_run_group_tests(const char *group, const struct CMUnitTest *tests,
                                          size_t count, int (*setup)(void **),
                                          int (*teardown)(void **)) {
    (void)group;
    if (setup && setup(NULL) != 0)
        return 1;
    for (size_t i = 0; i < count; i++) {
        printf("  %s\n", tests[i].name);
        fflush(stdout);
        tests[i].run(NULL);
    }
    return teardown ? teardown(NULL) : 0;
}

#endif
