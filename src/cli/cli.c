#include "cli/cli.h"

#include "base/log.h"
#include "base/rows.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int find_flag(const hr_command *command, const char *name, size_t length) {
    for (int i = 0; i < HR_MAX_FLAGS && command->flags[i].name; i++)
        if (strlen(command->flags[i].name) == length &&
            strncmp(command->flags[i].name, name, length) == 0)
            return i;
    return -1;
}

static const char *dashes(const hr_flag *flag) {
    return flag->name[1] ? "--" : "-";
}

static bool parse_flag(hr_args *args, int argc, const char **argv, int *at, hr_error *err) {
    const char *word = argv[*at], *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    int index = find_flag(args->command, name, length);
    if (index < 0)
        return hr_reject(err, "unknown option %s; see `headrace %s --help`", word,
                         args->command->name);
    const hr_flag *flag = &args->command->flags[index];
    if (!flag->value) {
        args->values[index] = "";
        return !name[length] || hr_reject(err, "--%s takes no value", flag->name);
    }
    if (!name[length] && *at + 1 == argc)
        return hr_reject(err, "%s%s needs a value: %s%s %s", dashes(flag), flag->name, dashes(flag),
                         flag->name, flag->value);
    args->values[index] = name[length] ? name + length + 1 : argv[++*at];
    return true;
}

bool hr_args_parse(const hr_command *command, int argc, const char **argv, hr_args *args,
                   bool *help, hr_error *err) {
    *args = (hr_args){.command = command, .overrides = argv};
    *help = false;
    for (int at = 0; at < argc; at++) {
        const char *word = argv[at];
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            *help = true;
            return true;
        }
        if (command->takes_command && (word[0] != '-' || strcmp(word, "--") == 0)) {
            args->command_words = argv + at + (word[0] == '-');
            args->subject = args->command_words[0];
            break;
        }
        if (word[0] == '-' && word[1]) {
            if (!parse_flag(args, argc, argv, &at, err))
                return false;
        } else if (command->subject && !args->subject) {
            args->subject = word;
        } else if (command->second_subject && !args->second_subject) {
            args->second_subject = word;
        } else if (command->takes_overrides && strchr(word, '=')) {
            args->overrides[args->override_count++] = word;
        } else {
            return hr_reject(err, "unexpected argument '%s'%s; see `headrace %s --help`", word,
                             command->takes_overrides ? " (settings are written key=value)" : "",
                             command->name);
        }
    }
    const char *missing = !args->subject         ? command->subject
                          : args->second_subject ? NULL
                                                 : command->second_subject;
    return !missing ||
           hr_reject(err, "%s is missing; see `headrace %s --help`", missing, command->name);
}

void hr_command_print_help(const hr_command *command) {
    printf("Usage: headrace %s", command->name);
    if (command->takes_command)
        printf(" [options] -- %s...", command->subject);
    else if (command->subject)
        printf(" %s", command->subject);
    if (command->second_subject)
        printf(" %s", command->second_subject);
    printf("%s%s\n\n%s.\n", command->takes_overrides ? " [key=value...]" : "",
           command->takes_command ? "" : " [options]", command->summary);
    if (command->details)
        printf("%s\n", command->details);
    printf("\nOptions:\n");
    for (int i = 0; i < HR_MAX_FLAGS && command->flags[i].name; i++) {
        const hr_flag *flag = &command->flags[i];
        int width = printf("  %s%s %s", dashes(flag), flag->name, flag->value ? flag->value : "");
        printf("%*s %s\n", width < 26 ? 26 - width : 0, "", flag->help);
    }
    printf("\nExample:\n  %s\n", command->example);
}

const char *hr_args_text(const hr_args *args, const char *flag) {
    int index = find_flag(args->command, flag, strlen(flag));
    return index < 0 ? NULL : args->values[index];
}

bool hr_args_integer(const hr_args *args, const char *flag, int64_t low, int64_t high,
                     int64_t *value, hr_error *err) {
    const char *text = hr_args_text(args, flag);
    if (!text)
        return true;
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    if (errno || end == text || *end || *value < low || *value > high)
        return hr_reject(err,
                         "--%s is '%s', but must be a whole number from %" PRId64 " to %" PRId64,
                         flag, text, low, high);
    return true;
}

bool hr_args_real(const hr_args *args, const char *flag, double low, double high, double *value,
                  hr_error *err) {
    const char *text = hr_args_text(args, flag);
    if (!text)
        return true;
    char *end;
    *value = strtod(text, &end);
    if (end == text || *end || !(*value >= low && *value <= high))
        return hr_reject(err, "--%s is '%s', but must be a number from %g to %g", flag, text, low,
                         high);
    return true;
}

bool hr_print_json(json_t *value, hr_error *err) {
    hr_buf line = {0};
    hr_json_append(&line, value);
    hr_buf_putc(&line, '\n');
    json_decref(value);
    bool ok = hr_buf_check(&line, err) &&
              ((fwrite(line.data, 1, line.size, stdout) == line.size && fflush(stdout) == 0) ||
               hr_fail_errno(err, "cannot write the output"));
    hr_buf_free(&line);
    return ok;
}

bool hr_answer_rows(hr_row_answer *answer, void *context, size_t most_bytes, hr_error *err) {
    hr_row_reader reader = {.file = stdin, .name = "standard input", .most_bytes = most_bytes};
    if (isatty(STDIN_FILENO))
        hr_log("Reading JSON Lines from the terminal; Ctrl-D ends.");
    json_t *row;
    bool ok;
    while ((ok = hr_row_reader_next(&reader, &row, err)) && row) {
        ok = answer(context, row, err) || hr_fail_in(err, "%s:%zu", reader.name, reader.line);
        json_decref(row);
        if (!ok)
            break;
    }
    hr_row_reader_free(&reader);
    return ok;
}
