#include "env/command.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void free_list(char **list) {
    for (char **item = list; item && *item; item++)
        free(*item);
    free(list);
}

// `extra` may be NULL.
static char **copy_list(const char *const *list, const char *extra) {
    size_t count = 0;
    while (list && list[count])
        count++;
    char **copy = calloc(count + 2, sizeof *copy);
    for (size_t i = 0; copy && i < count + (extra != NULL); i++) {
        copy[i] = strdup(i < count ? list[i] : extra);
        if (!copy[i]) {
            free_list(copy);
            return NULL;
        }
    }
    return copy;
}

static bool is_file(const char *path) {
    return access(path, F_OK) == 0 && !hr_folder_exists(path);
}

static bool search_path(hr_command *command, const char *name) {
    const char *entry = getenv("PATH");
    if (!entry)
        entry = "/usr/local/bin:/usr/bin:/bin";
    for (;; entry++) {
        int length = (int)strcspn(entry, ":");
        hr_path candidate = hr_path_format("%.*s%s%s", length, entry, length ? "/" : "", name);
        command->program = hr_path_join(command->folder.text, candidate.text);
        if (is_file(command->program.text) && access(command->program.text, X_OK) == 0)
            return true;
        entry += length;
        if (!*entry)
            return false;
    }
}

static bool find_program(hr_command *command, const char *name, hr_error *err) {
    bool bare = !strchr(name, '/');
    if (bare && search_path(command, name))
        return true;
    command->program = hr_path_join(command->folder.text, name);
    const char *path = command->program.text;
    if (!is_file(path)) {
        if (strchr(name, ' '))
            return hr_reject(err,
                             "there is no program '%s'; write a command with arguments as a "
                             "list, such as [python3, my_env.py]",
                             name);
        return bare ? hr_reject(err, "there is no program '%s' on PATH", name)
                    : hr_reject(err, "there is no program %s", path);
    }
    if (access(path, X_OK) != 0)
        return hr_reject(err,
                         "%s is not executable; put its interpreter first, as in [python3, %s]",
                         path, name);
    return !bare || hr_reject(err, "'%s' is not on PATH; for the one in %s, write ./%s", name,
                              command->folder.text, name);
}

// A child runs a model's code, or passes its output on, and has no business with the store.
static void drop_store_password(char **variables) {
    static const char start[] = "HEADRACE_STORE_PASSWORD=";
    size_t kept = 0;
    for (size_t i = 0; variables[i]; i++)
        if (strncmp(variables[i], start, strlen(start)) == 0)
            free(variables[i]);
        else
            variables[kept++] = variables[i];
    variables[kept] = NULL;
}

bool hr_command_prepare(hr_command *command, const char *const *arguments, const char *folder,
                        hr_error *err) {
    *command = (hr_command){0};
    if (!arguments[0] || !arguments[0][0])
        return hr_reject(err, "it is empty; write one such as [python3, my_env.py]");
    if (!realpath(folder ? folder : ".", command->folder.text))
        return hr_reject_errno(err, "cannot start in %s", folder ? folder : ".");
    if (!find_program(command, arguments[0], err))
        return false;
    command->arguments = copy_list(arguments, NULL);
    // Python holds back what it prints to a pipe, so a reply without a flush would never come.
    command->variables = copy_list((const char *const *)environ,
                                   getenv("PYTHONUNBUFFERED") ? NULL : "PYTHONUNBUFFERED=1");
    if (command->variables)
        drop_store_password(command->variables);
    return (command->arguments && command->variables) || hr_no_memory(err);
}

void hr_command_free(hr_command *command) {
    free_list(command->arguments);
    free_list(command->variables);
    *command = (hr_command){0};
}
