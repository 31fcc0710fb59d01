#include "base/embed.h"
#include "base/file.h"
#include "cli/commands.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

HR_EMBED(hr_starter_config, HR_STARTER_FOLDER "/starter.yaml");
HR_EMBED(hr_starter_train, HR_STARTER_FOLDER "/train.jsonl");
HR_EMBED(hr_starter_test, HR_STARTER_FOLDER "/test.jsonl");
HR_EMBED(hr_starter_reward, HR_STARTER_FOLDER "/reward.py");

static const struct {
    const char *name, *text, *purpose;
} files[] = {
    {"starter.yaml", hr_starter_config, "the config, which tells how to make the task your own"},
    {"train.jsonl", hr_starter_train, "prompts and their answers"},
    {"test.jsonl", hr_starter_test, "more of them, held out"},
    {"reward.py", hr_starter_reward, "a reward function, in case matching answers is not enough"},
};

static const char NEXT[] =
    "  headrace eval starter.yaml --base    # downloads the model (270 MB), and scores it\n"
    "  headrace train starter.yaml          # a few minutes on two cores\n"
    "  headrace eval starter.yaml\n"
    "  headrace export runs/starter --to adapter\n";

// hr_file_write would replace a file that another program has made since the check.
static bool write_new(const char *path, const char *text, hr_error *err) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return hr_fail_errno(err, "cannot write %s", path);
    bool ok = (hr_write_all(fd, text, strlen(text)) && fsync(fd) == 0) ||
              hr_fail_errno(err, "cannot write %s", path);
    close(fd);
    if (!ok)
        unlink(path);
    return ok;
}

// All or none, so that the same command works once the fault is mended.
static bool write_files(const char *folder, hr_error *err) {
    struct stat found;
    if (stat(folder, &found) == 0 && !S_ISDIR(found.st_mode))
        return hr_reject(err, "%s is not a folder; name another: headrace init DIR", folder);
    for (size_t i = 0; i < HR_COUNT(files); i++) {
        hr_path path = hr_path_join(folder, files[i].name);
        if (lstat(path.text, &found) == 0)
            return hr_reject(err,
                             "%s exists, so nothing was written; name another folder: "
                             "headrace init DIR",
                             path.text);
    }
    if (!hr_folder_make(folder, err))
        return false;
    for (size_t i = 0; i < HR_COUNT(files); i++) {
        if (write_new(hr_path_join(folder, files[i].name).text, files[i].text, err))
            continue;
        while (i--)
            unlink(hr_path_join(folder, files[i].name).text);
        return false;
    }
    return true;
}

static void append_shell_word(hr_buf *out, const char *word) {
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    const char *quote = word[strspn(word, plain)] ? "'" : "";
    hr_buf_puts(out, quote);
    for (; *word; word++)
        if (*word == '\'')
            hr_buf_puts(out, "'\\''");
        else
            hr_buf_putc(out, *word);
    hr_buf_puts(out, quote);
}

static bool report(const char *folder, hr_error *err) {
    hr_buf text = {0};
    hr_buf_puts(&text, "Wrote:\n");
    for (size_t i = 0; i < HR_COUNT(files); i++)
        hr_buf_printf(&text, "  %-13s %s\n", files[i].name, files[i].purpose);
    hr_buf_puts(&text, "\nNext:\n");
    if (!hr_same_file(folder, ".")) {
        hr_buf_puts(&text, "  cd ");
        append_shell_word(&text, folder);
        hr_buf_putc(&text, '\n');
    }
    hr_buf_puts(&text, NEXT);
    return hr_print_text(&text, err);
}

static bool run(const hr_args *args, hr_error *err) {
    const char *folder = args->subject ? args->subject : ".";
    if (!*folder)
        return hr_reject(err, "DIR is empty; name a folder, or leave it out for this one");
    if (!write_files(folder, err))
        return false;
    if (!hr_args_text(args, "json"))
        return report(folder, err);
    hr_path config = hr_path_join(folder, files[0].name);
    return hr_print_json(
        json_pack("{s:o}", "config", hr_json_text(config.text, strlen(config.text))), err);
}

const hr_command hr_init_command = {
    .name = "init",
    .subject = "DIR",
    .subject_is_optional = true,
    .summary = "Write a starter config and task, to train as it is or to make your own",
    .details = "DIR is made if need be, and is by default this folder. No file is ever replaced.",
    .example = "headrace init my-task",
    .flags = {{"json", NULL, "print the config's path as JSON"}},
    .run = run,
};
