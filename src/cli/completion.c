// Each shell's script only hands the words to `headrace __complete`, so it never goes out of date.
// That prints a line for each candidate, perhaps with a tab and its meaning, or else ":files".
#include "cli/commands.h"
#include "task/tasks.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *name, *script;
} shells[] = {
    {"bash", "# Completion of headrace, for bash.\n"
             "_headrace() {\n"
             "    local line=${COMP_LINE:0:COMP_POINT} words candidate\n"
             "    # COMP_WORDS is also split at = and :. The last x keeps an empty word.\n"
             "    # shellcheck disable=SC2162 # backslashes escape here\n"
             "    IFS=$' \\t' read -a words <<<\"${line}x\"\n"
             "    words[-1]=${words[-1]%x}\n"
             "    words=(\"${words[@]/#\\~\\//$HOME/}\")\n"
             "    COMPREPLY=()\n"
             "    while IFS=$'\\t' read -r candidate _; do\n"
             "        case $candidate in\n"
             "        :files) compopt -o default ;;\n"
             "        *=) COMPREPLY+=(\"$candidate\") && compopt -o nospace ;;\n"
             "        *) COMPREPLY+=(\"$candidate\") ;;\n"
             "        esac\n"
             "    done < <(\"${words[0]}\" __complete \"${words[@]:1}\" 2>/dev/null)\n"
             "}\n"
             "complete -F _headrace headrace\n"},
    {"zsh",
     "#compdef headrace\n"
     "_headrace() {\n"
     "    local -a typed=(\"${(@Q)words[1,CURRENT-1]}\" \"${(Q)PREFIX}\") lines keys others\n"
     "    typed=(\"${(@)typed/#\\~\\//$HOME/}\")\n"
     "    lines=(${(f)\"$($typed[1] __complete \"${(@)typed[2,-1]}\" 2>/dev/null)\"})\n"
     "    if [[ $lines == :files ]]; then\n"
     "        compset -P 1 '*='\n"
     "        _files\n"
     "    else\n"
     "        keys=(${(M)lines:#*=})\n"
     "        others=(${${lines:#*=}/$'\\t'/:})\n"
     "        _describe argument others -- keys -S ''\n"
     "    fi\n"
     "}\n"
     "if [[ $funcstack[1] == _headrace ]]; then\n"
     "    _headrace\n"
     "else\n"
     "    compdef _headrace headrace\n"
     "fi\n"},
    {"fish", "# Completion of headrace, for fish.\n"
             "function __headrace_complete\n"
             "    set -l words (commandline -opc | string replace -r '^~/' $HOME/)\n"
             "    set -l word (commandline -ct)\n"
             "    set -l lines (command $words[1] __complete $words[2..] \"$word\" 2>/dev/null)\n"
             "    if test \"$lines\" = :files\n"
             "        complete -C \"__headrace_no_such_command $word\"\n"
             "    else\n"
             "        string join \\n -- $lines\n"
             "    end\n"
             "end\n"
             "complete -c headrace -f -a '(__headrace_complete)'\n"},
};

typedef struct {
    const char *typed;
    hr_buf lines;
} offers;

// `meaning` may be NULL.
static void offer(offers *to, const char *word, const char *meaning) {
    if (strncmp(word, to->typed, strlen(to->typed)) == 0)
        hr_buf_printf(&to->lines, "%s%s%s\n", word, meaning ? "\t" : "", meaning ? meaning : "");
}

static void offer_files(offers *to) {
    hr_buf_puts(&to->lines, ":files\n");
}

static void offer_first_words(offers *to) {
    for (size_t i = 0; hr_commands[i]; i++) {
        const char *name = hr_commands[i]->name;
        hr_path first = hr_path_format("%.*s", (int)strcspn(name, " "), name);
        bool is_repeat = false;
        for (size_t earlier = 0; earlier < i; earlier++)
            is_repeat |= hr_command_name_after(hr_commands[earlier], first.text) != NULL;
        if (!is_repeat)
            offer(to, first.text, strchr(name, ' ') ? NULL : hr_commands[i]->summary);
    }
    if (to->typed[0] == '-') {
        offer(to, "--help", NULL);
        offer(to, "--version", NULL);
    }
}

// The lower-case words of "last|best|N" or "f32, q8 or q4 (default: q8)", if it is such a list.
static bool offer_list(offers *to, const char *list) {
    const char *end = strchrnul(list, '(');
    hr_path words = hr_path_format("%.*s", (int)(end - list), list);
    size_t start = to->lines.size;
    int count = 0;
    for (char *word = words.text, *next; *word; word = next, count++) {
        char *gap = word + strcspn(word, "|, ");
        next = gap + (strncmp(gap, " or ", 4) == 0 ? 4 : strspn(gap, "|, "));
        if (*gap == ' ' && next == gap + 1 && *next) { // a sentence
            count = 0;
            break;
        }
        *gap = '\0';
        if (islower((unsigned char)*word))
            offer(to, word, NULL);
    }
    if (count < 2)
        hr_buf_truncate(&to->lines, start);
    return count >= 2;
}

static void offer_values(offers *to, const hr_flag *flag) {
    if (strstr(flag->value, "FILE") || strstr(flag->value, "DIR"))
        offer_files(to);
    else if (!offer_list(to, flag->value))
        offer_list(to, flag->help);
}

static void offer_flags(offers *to, const hr_command *command) {
    for (int i = 0; i < hr_command_flag_count(command); i++) {
        const hr_flag *flag = &command->flags[i];
        offer(to, hr_path_format("%s%s", hr_flag_dashes(flag), flag->name).text, flag->help);
    }
    offer(to, "--help", NULL);
}

// They depend on the config's task, so one that does not open has none.
static void offer_keys(offers *to, const char *file) {
    hr_run_config config;
    hr_error ignored;
    if (hr_run_config_open(&config, file, NULL, 0, hr_tasks, &ignored)) {
        const char *key;
        json_t *value;
        json_object_foreach(hr_settings_resolved(config.settings), key, value)
            offer(to, hr_path_format("%s=", key).text, NULL);
    }
    hr_run_config_close(&config);
}

// `words` are the finished ones after the command's name.
static void offer_arguments(offers *to, const hr_command *command, int count, const char **words) {
    const char *subject = NULL;
    int given = 0;
    for (int at = 0; at < count; at++) {
        if (words[at][0] != '-' || strcmp(words[at], "--") == 0) {
            subject = given++ ? subject : words[at];
            continue;
        }
        const hr_flag *flag = hr_command_flag(command, words[at]);
        if (flag && flag->value && !strchr(words[at], '=') && ++at == count) {
            offer_values(to, flag);
            return;
        }
    }
    int wanted = command->second_subject ? 2 : 1;
    bool takes_more = command->subject &&
                      (given < wanted || command->takes_more_subjects || command->takes_command);
    bool is_flag = to->typed[0] == '-' && !(command->takes_command && given);
    if (strchr(to->typed, '='))
        offer_files(to);
    else if (!is_flag && takes_more) {
        if (!offer_list(to, command->subject))
            offer_files(to);
    } else if (!is_flag && command->takes_overrides && subject && hr_file_exists(subject))
        offer_keys(to, subject);
    else
        offer_flags(to, command);
}

bool hr_complete(int count, const char **words, hr_error *err) {
    offers to = {.typed = count ? words[--count] : ""};
    if (count == 0)
        offer_first_words(&to);
    for (size_t i = 0; count && hr_commands[i]; i++) {
        const hr_command *command = hr_commands[i];
        const char *second = hr_command_name_after(command, words[0]);
        if (!second)
            continue;
        if (!*second)
            offer_arguments(&to, command, count - 1, words + 1);
        else if (count == 1)
            offer(&to, second, command->summary);
        else if (strcmp(second, words[1]) == 0)
            offer_arguments(&to, command, count - 2, words + 2);
    }
    return hr_print_text(&to.lines, err);
}

static bool run(const hr_args *args, hr_error *err) {
    for (size_t i = 0; i < HR_COUNT(shells); i++) {
        if (strcmp(args->subject, shells[i].name) != 0)
            continue;
        hr_buf script = {0};
        hr_buf_puts(&script, shells[i].script);
        return hr_print_text(&script, err);
    }
    return hr_reject(err, "the shell is '%s', but must be bash, zsh or fish", args->subject);
}

const hr_command hr_completion_command = {
    .name = "completion",
    .subject = "bash|zsh|fish",
    .summary = "Print a shell's script that completes commands, options and config keys",
    .details = "The .deb and `cmake --install` put these where the shells look.",
    .example = "source <(headrace completion bash)",
    .run = run,
};
