#include "env/code/sandbox.h"

#include "env/code/capture.h"
#include "env/code/filter.h"
#include "env/code/scripts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SYSTEM_PYTHON "/usr/bin/python3"

enum { MAX_WORDS = 192, MAX_SHOWN = 16 };

// What is shown of the machine, read-only. The paths belong to the survey, or are constants.
typedef struct {
    const char *paths[MAX_SHOWN];
    size_t count;
} view;

// Takes the modules from its arguments, as no file of ours is in the sandbox. The working folder
// leaves the search path first, since the solution can write there.
static const char loader[] = "import sys\n"
                             "sys.path = [path for path in sys.path if path]\n"
                             "for name, source in zip(sys.argv[2::2], sys.argv[3::2]):\n"
                             "    module = sys.modules[name] = type(sys)(name)\n"
                             "    exec(compile(source, name, 'exec'), vars(module))\n"
                             "module.main(sys.argv[1])\n";

static bool survey_python(const char *python, const char *folder, json_t **survey, hr_error *err) {
    hr_command command;
    hr_buf output = {0};
    const char *words[] = {python, "-I", "-c", hr_sandbox_survey, NULL};
    bool ok = hr_command_prepare(&command, words, folder, err) &&
              hr_capture(&command, &(hr_buf){0}, 60, NULL, &output, err);
    const char *line = hr_capture_last_line(&output);
    *survey = ok ? json_loads(line, 0, NULL) : NULL;
    if (ok && !(hr_json_string_at(*survey, "program") && hr_json_string_at(*survey, "libraries")))
        ok = hr_reject(err, "%s does not work as Python: %.300s", python, line);
    hr_command_free(&command);
    hr_buf_free(&output);
    return ok || hr_reject(err, "env.options.python: %s; install Python 3.10 or later, or name it",
                           err->message);
}

static void show(view *shown, const char *path) {
    for (size_t i = 0; path && i < shown->count; i++)
        if (hr_path_is_within(path, shown->paths[i]))
            return;
    if (path && shown->count < MAX_SHOWN && access(path, F_OK) == 0)
        shown->paths[shown->count++] = path;
}

static bool choose_view(view *shown, const json_t *survey, const char *folder, hr_error *err) {
    static const char *const libraries[] = {"/usr/lib", "/usr/lib64", "/lib", "/lib64"};
    for (size_t i = 0; i < HR_COUNT(libraries); i++)
        show(shown, libraries[i]);
    show(shown, hr_json_string_at(survey, "libraries"));
    show(shown, hr_json_string_at(survey, "program"));
    const json_t *packages = json_object_get(survey, "packages");
    for (size_t i = 0; i < json_array_size(packages); i++)
        show(shown, json_string_value(json_array_get(packages, i)));
    hr_path real;
    if (!realpath(folder, real.text))
        return hr_reject_errno(err, "cannot find %s", folder);
    for (size_t i = 0; i < shown->count; i++)
        if (hr_path_is_within(real.text, shown->paths[i]))
            return hr_reject(err,
                             "the model's code could read %s, as Python needs %s; move the "
                             "config and its data elsewhere",
                             real.text, shown->paths[i]);
    return true;
}

static bool write_settings(hr_buf *out, const hr_sandbox_options *options, const json_t *survey) {
    json_t *settings = json_pack("{sf sI sO}", "seconds", options->seconds, "memory",
                                 (json_int_t)options->memory_mb << 20, "packages",
                                 json_object_get(survey, "packages"));
    bool ok = settings && hr_sandbox_describe_filters(settings);
    if (ok)
        hr_json_append(out, settings);
    json_decref(settings);
    return ok && !out->failed;
}

#define ADD(...)                                                                                   \
    for (const char *const *word = (const char *const[]){__VA_ARGS__, NULL}; *word; word++)        \
    words[count++] = *word

static bool prepare_command(hr_command *command, const json_t *survey, const view *shown,
                            const char *settings, hr_error *err) {
    const char *words[MAX_WORDS] = {0};
    size_t count = 0;
    ADD("bwrap", "--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534");
    ADD("--hostname", "sandbox", "--cap-drop", "ALL", "--new-session", "--die-with-parent");
    // /tmp comes first, as the interpreter may lie below it.
    ADD("--as-pid-1", "--size", "16777216", "--tmpfs", "/tmp", "--chdir", "/tmp");
    for (size_t i = 0; i < shown->count; i++)
        ADD("--ro-bind", shown->paths[i], shown->paths[i]);
    // By this link the loader and MKL find libraries. The rest of /proc would show the judge.
    ADD("--symlink", hr_json_string_at(survey, "program"), "/proc/self/exe");
    ADD("--dev-bind", "/dev/null", "/dev/null", "--remount-ro", "/");
    // These serve Python's start, and the supervisor then clears them. The loader has no cache
    // here, and each of malloc's arenas would take 64 MiB of the limit.
    ADD("--clearenv", "--setenv", "LD_LIBRARY_PATH", hr_json_string_at(survey, "libraries"));
    ADD("--setenv", "MALLOC_ARENA_MAX", "1", "--setenv", "PYTHONHASHSEED", "0");
    ADD("--", hr_json_string_at(survey, "program"), "-SsB", "-Xutf8", "-c", loader, settings);
    ADD("sandbox_values", hr_sandbox_values, "sandbox_solution", hr_sandbox_solution);
    ADD("sandbox_remote", hr_sandbox_remote, "sandbox_suite", hr_sandbox_suite);
    ADD("sandbox_judge", hr_sandbox_judge, "sandbox_supervisor", hr_sandbox_supervisor);
    return hr_command_prepare(command, words, "/", err) ||
           hr_fail(err,
                   "the code environment runs nothing without its sandbox, and %s. Install "
                   "bubblewrap, as with: apt-get install bubblewrap",
                   err->message);
}

static const char *advice_for(const char *problem) {
    if (strstr(problem, "Unknown option"))
        return "Install bubblewrap 0.7 or later";
    if (strstr(problem, "bwrap:"))
        return "bubblewrap needs user namespaces: see the sysctls user.max_user_namespaces, "
               "kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns, "
               "or a container's seccomp and AppArmor profiles";
    return "It needs Linux 5.5 or later with seccomp, a Python with ctypes (env.options.python), "
           "and enough env.options.memory_mb to start it";
}

static bool try_out(const hr_sandbox *sandbox, hr_error *err) {
    static const char problem[] =
        "{\"tests\":\"assert confined\",\"setup\":null,\"entry_point\":\"\",\"stub\":\"\","
        "\"show_tests\":true}";
    hr_buf code = {0};
    hr_buf_puts(&code, "import os\n"
                       "open('file', 'w').close()\n"
                       "try:\n"
                       "    confined = os.fork() < 0\n"
                       "except PermissionError:\n"
                       "    confined = True\n");
    hr_verdict verdict;
    bool ok = hr_sandbox_judge_code(sandbox, problem, &code, NULL, &verdict, err) &&
              (verdict.passed == 1 || hr_fail(err, "%s", hr_buf_text(&verdict.feedback)));
    hr_buf_free(&verdict.feedback);
    hr_buf_free(&code);
    return ok || hr_fail(err, "the code environment runs nothing without its sandbox: %s. %s",
                         err->message, advice_for(err->message));
}

bool hr_sandbox_open(hr_sandbox *sandbox, const hr_sandbox_options *options, const char *folder,
                     hr_error *err) {
    *sandbox = (hr_sandbox){.seconds = options->seconds};
    const char *usual = access(SYSTEM_PYTHON, X_OK) == 0 ? SYSTEM_PYTHON : "python3";
    json_t *survey = NULL;
    view shown = {0};
    hr_buf settings = {0};
    bool ok = survey_python(options->python ? options->python : usual, folder, &survey, err) &&
              choose_view(&shown, survey, folder, err) &&
              (write_settings(&settings, options, survey) || hr_no_memory(err)) &&
              prepare_command(&sandbox->command, survey, &shown, settings.data, err) &&
              try_out(sandbox, err);
    json_decref(survey);
    hr_buf_free(&settings);
    return ok;
}

void hr_sandbox_close(hr_sandbox *sandbox) {
    hr_command_free(&sandbox->command);
}

static bool read_verdict(hr_buf *output, hr_verdict *verdict, hr_error *err) {
    bool confined = strstr(hr_buf_text(output), "\nconfined\n") != NULL;
    const char *line = hr_capture_last_line(output);
    if (!confined)
        return hr_fail(err, "the sandbox did not start (%.500s)", line);
    if (strcmp(line, "confined") == 0) {
        // A solution can bring this about, and must not escape its score that way.
        hr_buf_puts(&verdict->feedback, "The tests ran out of time or memory.");
        return true;
    }
    json_t *object;
    if (!hr_json_parse(line, strlen(line), &object, err))
        return hr_fail(err, "the sandbox broke down (%.500s)", line);
    const char *fault = hr_json_string_at(object, "fault");
    const json_t *feedback = json_object_get(object, "feedback");
    verdict->passed = json_integer_value(json_object_get(object, "passed"));
    verdict->total = json_integer_value(json_object_get(object, "total"));
    hr_buf_append(&verdict->feedback, json_string_value(feedback), json_string_length(feedback));
    bool ok = verdict->total > 0 || hr_reject(err, "a row of data: %s", fault ? fault : line);
    json_decref(object);
    return ok;
}

bool hr_sandbox_judge_code(const hr_sandbox *sandbox, const char *problem, const hr_buf *code,
                           const atomic_bool *abandoned, hr_verdict *verdict, hr_error *err) {
    *verdict = (hr_verdict){.total = 1};
    hr_buf request = {0}, output = {0};
    json_t *text = hr_json_text(hr_buf_text(code), code->size);
    if (text) {
        hr_buf_puts(&request, "{\"code\":");
        hr_json_append(&request, text);
        hr_buf_printf(&request, ",%s", problem + 1);
    }
    // The supervisor keeps the time. This is for a sandbox that hangs, or a row of endless tests.
    double patience = 600 + 60 * sandbox->seconds;
    bool ok = ((text && !request.failed) || hr_no_memory(err)) &&
              (hr_capture(&sandbox->command, &request, patience, abandoned, &output, err) ||
               hr_fail_in(err, "the sandbox")) &&
              read_verdict(&output, verdict, err);
    json_decref(text);
    hr_buf_free(&request);
    hr_buf_free(&output);
    return ok;
}
