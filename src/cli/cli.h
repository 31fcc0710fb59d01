// What the commands share: their table entry, argument parsing and output.
#ifndef HR_CLI_CLI_H
#define HR_CLI_CLI_H

#include "base/json.h"

enum { HR_MAX_FLAGS = 20 };

typedef struct {
    const char *name;  // without the dashes
    const char *value; // the value's name in the help, or NULL for a switch
    const char *help;
} hr_flag;

typedef struct hr_command hr_command;

typedef struct {
    const hr_command *command;
    const char *subject; // the MODEL, CONFIG or RUN
    const char *second_subject;
    const char **overrides; // or the subjects after the first
    int override_count;
    const char *const *command_words; // a program and its arguments, and then NULL
    const char *values[HR_MAX_FLAGS]; // in the order of the command's flags
} hr_args;

struct hr_command {
    const char *name, *summary, *details, *example;
    const char *subject, *second_subject; // or NULL
    bool subject_is_optional;
    bool takes_more_subjects; // as in RUN...
    bool takes_command;       // the subject is a program, and all after it is its own
    bool takes_overrides;     // key=value after the subject
    hr_flag flags[HR_MAX_FLAGS];
    bool (*run)(const hr_args *args, hr_error *err);
};

#define HR_FLAG_JSON                                                                               \
    { "json", NULL, "print the result as JSON" }
#define HR_FLAG_THREADS                                                                            \
    { "threads", "N", "threads to compute with (default: one a core)" }

// Reorders argv, which `args` then points into. Sets *help for --help.
bool hr_args_parse(const hr_command *command, int argc, const char **argv, hr_args *args,
                   bool *help, hr_error *err);
void hr_command_print_help(const hr_command *command);
// What follows the name in its usage, such as " CONFIG [key=value...] [options]".
void hr_command_describe_arguments(hr_buf *out, const hr_command *command);
// What follows the word in the command's name: "" or its second word. NULL if it starts otherwise.
const char *hr_command_name_after(const hr_command *command, const char *word);
int hr_command_flag_count(const hr_command *command);
// The flag that a word such as --threads=2 names, or NULL.
const hr_flag *hr_command_flag(const hr_command *command, const char *word);
const char *hr_flag_dashes(const hr_flag *flag);

// NULL if the flag was not given, "" for a switch that was.
const char *hr_args_text(const hr_args *args, const char *flag);
// These leave *value as it is if the flag was not given.
bool hr_args_integer(const hr_args *args, const char *flag, int64_t low, int64_t high,
                     int64_t *value, hr_error *err);
bool hr_args_real(const hr_args *args, const char *flag, double low, double high, double *value,
                  hr_error *err);

// Prints the text on standard output, and frees it.
bool hr_print_text(hr_buf *text, hr_error *err);
// Prints one line on standard output and releases `value`, where NULL means out of memory.
bool hr_print_json(json_t *value, hr_error *err);

typedef bool hr_row_answer(void *context, const json_t *row, hr_error *err);
// Calls `answer` for each JSON line of standard input, and names the line in its errors.
// `most_bytes` limits a line, unless it is 0.
bool hr_answer_rows(hr_row_answer *answer, void *context, size_t most_bytes, hr_error *err);

#endif
