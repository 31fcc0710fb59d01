#include "task/common/dataset.h"

#include "base/clock.h"
#include "base/rows/foreign.h"
#include "env/group.h"
#include "env/interpreter.h"
#include "run/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { ANSWER_FORMAT = 1, MAX_ANSWER = 1 << 16 };

static const double poll_interval_s = 0.002;

// Without the current folder, where one named datasets/ would hide the library.
static const char bootstrap[] =
    "import sys\n"
    "sys.path = [entry for entry in sys.argv[1:2] + sys.path if entry]\n"
    "from headrace.convert.command import main\n"
    "main(*sys.argv[2:])\n";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *converted; // {"SPLIT SOURCE": file}

static void read_answer(int fd, hr_buf *answer) {
    char bytes[4096];
    for (ssize_t size; (size = read(fd, bytes, sizeof bytes)) != 0;) {
        if (size < 0 && errno != EINTR)
            return;
        if (size > 0 && answer->size < MAX_ANSWER)
            hr_buf_append(answer, bytes, (size_t)size);
    }
}

// Its progress goes straight to our standard error.
static bool run_to_end(const hr_command *command, hr_buf *answer, char *how, size_t how_size,
                       hr_error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return hr_fail_errno(err, "cannot make a pipe");
    int log = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    hr_process_group group;
    bool started = hr_process_group_start(&group, command, (int[]){-1, ends[1], log}, err);
    close(ends[1]);
    if (log >= 0)
        close(log);
    if (started) {
        read_answer(ends[0], answer);
        while (!hr_process_group_ended(&group, how, how_size))
            hr_sleep(poll_interval_s);
        while (!hr_process_group_reap(&group))
            hr_sleep(poll_interval_s);
    }
    close(ends[0]);
    return started;
}

static bool take_answer(const json_t *answer, hr_path *file, hr_error *err) {
    const char *path = hr_json_string_at(answer, "file"), *why = hr_json_string_at(answer, "error");
    if (json_integer_value(json_object_get(answer, "format")) != ANSWER_FORMAT || (!path && !why))
        return hr_fail(err, "the Python package is not that of Headrace " HR_VERSION
                            "; run `pip install .` again");
    if (why && json_integer_value(json_object_get(answer, "status")) == HR_BAD_INPUT)
        return hr_reject(err, "%s", why);
    if (why)
        return hr_fail(err, "%s", why);
    *file = hr_path_format("%s", path);
    return true;
}

static bool convert(const char *data, const char *split, hr_path *file, hr_error *err) {
    hr_command command;
    hr_buf text = {0};
    json_t *answer = NULL;
    char how[100];
    hr_interpreter interpreter;
    hr_interpreter_find(&interpreter);
    const char *words[] = {interpreter.python.text,
                           "-c",
                           bootstrap,
                           interpreter.package_folder.text,
                           data,
                           split,
                           NULL};
    bool ok = (hr_command_prepare(&command, words, NULL, err) ||
               hr_fail_in(err, "reading %s needs Python", data)) &&
              run_to_end(&command, &text, how, sizeof how, err);
    if (ok && !hr_json_parse(hr_buf_text(&text), text.size, &answer, err))
        ok = hr_reject(err,
                       "cannot convert %s: %s %s. If it lacks the package, run `pip install "
                       "'.[data]'` in Headrace's repository, or name another in HEADRACE_PYTHON",
                       data, command.program.text, how);
    ok = ok && take_answer(answer, file, err);
    json_decref(answer);
    hr_buf_free(&text);
    hr_command_free(&command);
    return ok;
}

static bool find_or_convert(const char *data, const char *split, hr_path *file, hr_error *err) {
    hr_path key = hr_path_format("%s %s", split, data);
    const char *known = hr_json_string_at(converted, key.text);
    if (known) {
        *file = hr_path_format("%s", known);
        return true;
    }
    if (!converted)
        converted = json_object();
    return convert(data, split, file, err) &&
           (json_object_set_new_nocheck(converted, key.text, json_string(file->text)) == 0 ||
            hr_no_memory(err));
}

bool hr_dataset_open(hr_rows **out, const char *data, hr_split split, size_t chunk_bytes,
                     hr_error *err) {
    bool on_hub = hr_names_hub_dataset(data);
    if (!on_hub && !hr_foreign_is_columnar(data))
        return hr_rows_open(out, data, chunk_bytes, err);
    *out = NULL;
    hr_path file;
    pthread_mutex_lock(&lock);
    bool ok =
        find_or_convert(data, on_hub && split == HR_SPLIT_EVAL ? "test" : "train", &file, err);
    pthread_mutex_unlock(&lock);
    return ok && (hr_rows_open(out, file.text, chunk_bytes, err) || hr_fail_in(err, "%s", data));
}
