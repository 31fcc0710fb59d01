// A function that can fail returns false and fills in the caller's hr_error.
#ifndef HR_BASE_ERROR_H
#define HR_BASE_ERROR_H

#include <stdbool.h>

#define HR_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// The values are the exit statuses of the commands.
typedef enum { HR_OK = 0, HR_FAILURE = 1, HR_BAD_INPUT = 2 } hr_status;

typedef struct {
    hr_status status;
    char message[2048]; // names the file, the value and the way out
    bool later_format;  // the input is refused, but is not damaged
} hr_error;

// The arguments may point into err->message. URLs lose their passwords.
void hr_error_set(hr_error *err, hr_status status, const char *format, ...) HR_PRINTF(3);
// Appends the text of errno, and the way out where there is one (a full disk).
void hr_error_set_errno(hr_error *err, hr_status status, const char *format, ...) HR_PRINTF(3);
// Puts "context: " before the message.
void hr_error_prefix(hr_error *err, const char *format, ...) HR_PRINTF(2);

// For callers that pass over what is damaged.
static inline bool hr_is_damage(const hr_error *err) {
    return err->status == HR_BAD_INPUT && !err->later_format;
}

// Each is false, for `return hr_fail(err, ...)`. hr_reject blames the user's input.
#define hr_fail(err, ...) (hr_error_set(err, HR_FAILURE, __VA_ARGS__), false)
#define hr_reject(err, ...) (hr_error_set(err, HR_BAD_INPUT, __VA_ARGS__), false)
#define hr_fail_errno(err, ...) (hr_error_set_errno(err, HR_FAILURE, __VA_ARGS__), false)
#define hr_reject_errno(err, ...) (hr_error_set_errno(err, HR_BAD_INPUT, __VA_ARGS__), false)
#define hr_fail_in(err, ...) (hr_error_prefix(err, __VA_ARGS__), false)
#define hr_no_memory(err) hr_fail(err, "out of memory")

#endif
