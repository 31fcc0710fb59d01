// The manual page, in roff.
#include "cli/commands.h"

typedef struct {
    const char *name, *meaning;
} term;

static const term arguments[] = {
    {"CONFIG", "A YAML file. Paths in it lead from its folder. Words such as learn.steps=50 after "
               "it override its keys, and `headrace config` shows them all."},
    {"MODEL", "An id on the Hugging Face hub, a model's folder, a .gguf file or a .tiles file."},
    {"RUN", "The folder of a run: the config's key `run`, or else runs/NAME for NAME.yaml."},
    {"NET", "A Go network: a run's folder, an exported network or a Leela Zero file."},
    {0},
};

static const term variables[] = {
    {"HEADRACE_PYTHON", "The interpreter for Python rewards and tools, datasets and JAX."},
    {"HEADRACE_ISA", "Forces a set of kernels: scalar, avx2, avx512 or neon."},
    {"HEADRACE_API_KEY", "The key that clients of `headrace serve` must bear."},
    {"HEADRACE_UI_TOKEN", "The token that visitors of `headrace ui` must give."},
    {"HEADRACE_STORE_PASSWORD", "The password of a Redis store."},
    {"HF_HOME, HF_HUB_CACHE", "Where models are kept, by default under ~/.cache/huggingface."},
    {"HF_TOKEN, HF_ENDPOINT, HF_HUB_OFFLINE",
     "The token for gated models; another hub; 1 to use only the cache."},
    {0},
};

static const term statuses[] = {
    {"0", "Done."},
    {"1", "Any failure but those of status 2."},
    {"2", "Bad usage or input."},
    {0},
};

// Escaped so that what is copied from the page can be typed. `Code` becomes bold.
static void append_text(hr_buf *page, const char *text) {
    bool in_code = false;
    for (; *text; text++) {
        bool starts_line = page->size && page->data[page->size - 1] == '\n';
        const char *escape = *text == '\\'                 ? "\\e"
                             : *text == '-'                ? "\\-"
                             : *text == '\''               ? "\\(aq"
                             : *text == '~'                ? "\\(ti"
                             : *text == '^'                ? "\\(ha"
                             : *text == '`'                ? (in_code ? "\\fR" : "\\fB")
                             : *text == '.' && starts_line ? "\\&."
                                                           : NULL;
        in_code ^= *text == '`';
        if (escape)
            hr_buf_puts(page, escape);
        else
            hr_buf_putc(page, *text);
    }
}

static void append_between(hr_buf *page, const char *before, const char *text, const char *after) {
    hr_buf_puts(page, before);
    append_text(page, text);
    hr_buf_puts(page, after);
}

static void append_terms(hr_buf *page, const char *heading, const term *terms) {
    hr_buf_printf(page, ".SH %s\n", heading);
    for (; terms->name; terms++) {
        append_between(page, ".TP\n\\fB", terms->name, "\\fR\n");
        append_between(page, "", terms->meaning, "\n");
    }
}

static void append_command(hr_buf *page, const hr_command *command) {
    hr_buf usage = {0};
    hr_command_describe_arguments(&usage, command);
    page->failed |= usage.failed;
    hr_buf_printf(page, ".SS headrace %s", command->name);
    append_between(page, "\\fR", hr_buf_text(&usage), "\n");
    hr_buf_free(&usage);
    append_between(page, "", command->summary, ".\n");
    if (command->details)
        append_between(page, "", command->details, "\n");
    for (int i = 0; i < hr_command_flag_count(command); i++) {
        const hr_flag *flag = &command->flags[i];
        append_between(page, ".TP 18\n\\fB", hr_flag_dashes(flag), "");
        append_between(page, "", flag->name, "\\fR");
        if (flag->value)
            append_between(page, " \\fI", flag->value, "\\fR");
        append_between(page, "\n", flag->help, "\n");
    }
    append_between(page, ".TP 2\n$\n", command->example, "\n");
}

static bool run(const hr_args *args, hr_error *err) {
    (void)args;
    hr_buf page = {0};
    hr_buf_puts(
        &page,
        ".TH HEADRACE 1 \"\" \"Headrace " HR_VERSION "\"\n"
        ".nh\n.ad l\n"
        ".SH NAME\nheadrace \\- reinforcement learning for agents, on CPUs\n"
        ".SH SYNOPSIS\n.B headrace\n.I COMMAND\n[arguments] [options]\n"
        ".br\n.B headrace\n.RI [ COMMAND ]\n.B \\-\\-help\n"
        ".br\n.B headrace \\-\\-version\n"
        ".SH DESCRIPTION\n"
        "Give Headrace a small open language model and a task whose result can be checked.\n"
        "Actors play episodes against your tools, a learner trains on them without waiting,\n"
        "and you get an adapter that transformers loads. To begin, in an empty folder:\n"
        ".PP\n.RS\n.nf\n"
        "headrace init\nheadrace train starter.yaml\nheadrace eval starter.yaml\n"
        "headrace export runs/starter \\-\\-to adapter\n"
        ".fi\n.RE\n.PP\n"
        "Results go to standard output, and progress and errors to standard error.\n");
    append_terms(&page, "ARGUMENTS", arguments);
    hr_buf_puts(&page, ".SH COMMANDS\n");
    for (size_t i = 0; hr_commands[i]; i++)
        append_command(&page, hr_commands[i]);
    append_terms(&page, "ENVIRONMENT", variables);
    append_terms(&page, "EXIT STATUS", statuses);
    hr_buf_puts(&page, ".SH SEE ALSO\n"
                       "README.md, docs/ and examples/, which are in Headrace's source and, but\n"
                       "for an installation by pip, in share/doc/headrace under its prefix, such\n"
                       "as /usr. Copy examples/ to a folder of your own before you train one.\n");
    return hr_print_text(&page, err);
}

const hr_command hr_manual_command = {
    .name = "manual",
    .summary = "Print the manual page, for man",
    .example = "headrace manual | man -l -",
    .run = run,
};
