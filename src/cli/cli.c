#include "cli/cli.h"

#include "base/log.h"
#include "base/rows.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *hr_command_name_after(const hr_command *command, const char *word) {
    size_t length = strcspn(command->name, " ");
    if (strlen(word) != length || strncmp(command->name, word, length) != 0)
        return NULL;
    return command->name + length + (command->name[length] == ' ');
}

int hr_command_flag_count(const hr_command *command) {
    int count = 0;
    while (count < HR_MAX_FLAGS && command->flags[count].name)
        count++;
    return count;
}

const hr_flag *hr_command_flag(const hr_command *command, const char *word) {
    const char *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    for (int i = 0; i < hr_command_flag_count(command); i++)
        if (strlen(command->flags[i].name) == length &&
            strncmp(command->flags[i].name, name, length) == 0)
            return &command->flags[i];
    return NULL;
}

const char *hr_flag_dashes(const hr_flag *flag) {
    return flag->name[1] ? "--" : "-";
}

static bool parse_flag(hr_args *args, int argc, const char **argv, int *at, hr_error *err) {
    const char *word = argv[*at], *equals = strchr(word, '=');
    const hr_flag *flag = hr_command_flag(args->command, word);
    if (!flag)
        return hr_reject(err, "unknown option %s; see `headrace %s --help`", word,
                         args->command->name);
    const char **value = &args->values[flag - args->command->flags];
    if (!flag->value) {
        *value = "";
        return !equals || hr_reject(err, "--%s takes no value", flag->name);
    }
    const char *dashes = hr_flag_dashes(flag);
    if (!equals && *at + 1 == argc)
        return hr_reject(err, "%s%s needs a value: %s%s %s", dashes, flag->name, dashes, flag->name,
                         flag->value);
    *value = equals ? equals + 1 : argv[++*at];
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
        } else if (command->takes_more_subjects ||
                   (command->takes_overrides && strchr(word, '='))) {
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
    return !missing || command->subject_is_optional ||
           hr_reject(err, "%s is missing; see `headrace %s --help`", missing, command->name);
}

void hr_command_describe_arguments(hr_buf *out, const hr_command *command) {
    if (command->takes_command) {
        hr_buf_printf(out, " [options] -- %s...", command->subject);
        return;
    }
    if (command->subject)
        hr_buf_printf(out, command->subject_is_optional ? " [%s%s]" : " %s%s", command->subject,
                      command->takes_more_subjects ? "..." : "");
    if (command->second_subject)
        hr_buf_printf(out, " %s", command->second_subject);
    if (command->takes_overrides)
        hr_buf_puts(out, " [key=value...]");
    if (hr_command_flag_count(command))
        hr_buf_puts(out, " [options]");
}

void hr_command_print_help(const hr_command *command) {
    hr_buf arguments = {0};
    hr_command_describe_arguments(&arguments, command);
    printf("Usage: headrace %s%s\n\n%s.\n", command->name, hr_buf_text(&arguments),
           command->summary);
    hr_buf_free(&arguments);
    if (command->details)
        printf("%s\n", command->details);
    for (int i = 0; i < hr_command_flag_count(command); i++) {
        const hr_flag *flag = &command->flags[i];
        if (i == 0)
            printf("\nOptions:\n");
        int width =
            printf("  %s%s %s", hr_flag_dashes(flag), flag->name, flag->value ? flag->value : "");
        printf("%*s %s\n", width < 26 ? 26 - width : 0, "", flag->help);
    }
    printf("\nExample:\n  %s\n", command->example);
}

const char *hr_args_text(const hr_args *args, const char *flag) {
    const hr_flag *found = hr_command_flag(args->command, flag);
    return found ? args->values[found - args->command->flags] : NULL;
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

bool hr_print_text(hr_buf *text, hr_error *err) {
    bool ok =
        hr_buf_check(text, err) &&
        ((fwrite(hr_buf_text(text), 1, text->size, stdout) == text->size && fflush(stdout) == 0) ||
         hr_fail_errno(err, "cannot write the output"));
    hr_buf_free(text);
    return ok;
}

bool hr_print_json(json_t *value, hr_error *err) {
    hr_buf line = {0};
    hr_json_append(&line, value);
    hr_buf_putc(&line, '\n');
    json_decref(value);
    return hr_print_text(&line, err);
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
