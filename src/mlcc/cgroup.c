#include "mlcc/cgroup.h"

#include "base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// mountinfo writes a space as \040.
static void unescape(char *text) {
    for (char *to = text; (*to = *text); to++) {
        bool is_code = text[0] == '\\' && strspn(text + 1, "01234567") >= 3;
        if (is_code)
            *to = (char)((text[1] - '0') * 64 + (text[2] - '0') * 8 + (text[3] - '0'));
        text += is_code ? 4 : 1;
    }
}

// A mount may show only a part of the hierarchy, as in a container.
static bool find_in_mount(char *line, const char *own, hr_path *folder) {
    if (!strstr(line, " - cgroup2 "))
        return false;
    char *fields[5];
    for (size_t i = 0; i < HR_COUNT(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    char *root = fields[3], *point = fields[4];
    unescape(root);
    unescape(point);
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(own, root, length) != 0 || (own[length] && own[length] != '/'))
        return false;
    *folder = hr_path_format("%s%s", point, strcmp(own + length, "/") == 0 ? "" : own + length);
    return hr_file_exists(hr_path_join(folder->text, "cgroup.procs").text);
}

static const char *find_own(char *lines) {
    for (char *line; (line = strsep(&lines, "\n"));)
        if (strncmp(line, "0::", 3) == 0)
            return line + 3;
    return NULL;
}

bool hr_cgroup_own(hr_path *folder, hr_error *err) {
    hr_buf groups = {0}, mounts = {0};
    bool ok = hr_file_read("/proc/self/cgroup", &groups, err) &&
              hr_file_read("/proc/self/mountinfo", &mounts, err);
    const char *own = ok ? find_own(groups.data) : NULL;
    bool found = false;
    for (char *rest = mounts.data, *line; own && !found && (line = strsep(&rest, "\n"));)
        found = find_in_mount(line, own, folder);
    hr_buf_free(&groups);
    hr_buf_free(&mounts);
    return ok &&
           (found || hr_fail(err, "MLCC needs a cgroup2 file system, and none is mounted; as root, "
                                  "run `mount -t cgroup2 none FOLDER` on any empty folder"));
}

static bool move_to(const char *folder, const char *process) {
    int list = open(hr_path_join(folder, "cgroup.procs").text, O_WRONLY | O_CLOEXEC);
    bool ok = list >= 0 && hr_write_all(list, process, strlen(process));
    int cause = errno;
    if (list >= 0)
        close(list);
    errno = cause;
    return ok;
}

bool hr_cgroup_enter(const char *folder, hr_error *err) {
    return move_to(folder, "0") || hr_fail_errno(err, "cannot enter the cgroup %s", folder);
}

static bool dissolve(const char *folder, const char *heir) {
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0)
            dissolve(hr_path_join(folder, entry->d_name).text, heir);
    if (entries)
        closedir(entries);
    FILE *processes = fopen(hr_path_join(folder, "cgroup.procs").text, "re");
    // One from another namespace of processes is listed as 0, which would mean the writer.
    for (char line[32]; processes && fgets(line, sizeof line, processes);)
        if (line[0] != '0')
            move_to(heir, line);
    if (processes)
        fclose(processes);
    return rmdir(folder) == 0 || errno != EBUSY;
}

// A process that is ending cannot be moved, and one may fork meanwhile.
void hr_cgroup_remove(const char *folder) {
    double deadline = hr_now() + 10;
    while (!dissolve(folder, hr_path_parent(folder).text) && hr_now() < deadline)
        hr_sleep(0.005);
}
