#include "env/interpreter.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// `-m` would let a file in the user's folder, such as random.py, replace a module that the host
// needs. This must parse in any Python, to tell of one that is too old.
static const char BOOTSTRAP[] =
    "import sys  # headrace.host\n"
    "sys.path = sys.argv[1:] + [entry for entry in sys.path if entry]\n"
    "if sys.version_info < (3, 11):\n"
    "    sys.exit('Headrace needs Python 3.11 or later, and this is ' + sys.version.split()[0])\n"
    "from headrace.host.__main__ import main\n"
    "main()\n";

hr_path hr_binary_folder(void) {
    hr_path binary = {0};
    if (readlink("/proc/self/exe", binary.text, sizeof binary.text - 1) < 0)
        return hr_path_format("/");
    return hr_path_parent(binary.text);
}

// Links stay unresolved: a virtual environment is known by the path of its link.
static hr_path find_python(const hr_path *folder, bool may_be_beside) {
    const char *named = getenv("HEADRACE_PYTHON");
    if (named && *named) {
        hr_path here;
        bool is_path = strchr(named, '/') && getcwd(here.text, sizeof here.text);
        return is_path ? hr_path_join(here.text, named) : hr_path_format("%s", named);
    }
    const char *const names[] = {"python3", "python"};
    for (size_t i = 0; may_be_beside && i < HR_COUNT(names); i++) {
        hr_path beside = hr_path_join(folder->text, names[i]);
        if (access(beside.text, X_OK) == 0 && !hr_folder_exists(beside.text))
            return beside;
    }
    return hr_path_format("python3");
}

static bool holds_package(const hr_path *folder) {
    return hr_file_exists(hr_path_join(folder->text, "headrace/host/__main__.py").text);
}

// Where cmake/install.cmake puts it.
static bool find_installed(const hr_path *folder, hr_path *package_folder) {
    *package_folder = hr_path_join(hr_path_parent(folder->text).text, "share/headrace/python");
    const char *name = strrchr(folder->text, '/');
    return name && strcmp(name, "/bin") == 0 && holds_package(package_folder);
}

static bool find_checkout(hr_path folder, hr_path *package_folder) {
    for (char *slash; (slash = strrchr(folder.text, '/'));) {
        bool is_build = strcmp(slash, "/build") == 0;
        *slash = '\0';
        *package_folder = hr_path_format("%s/python", folder.text);
        if (is_build && holds_package(package_folder))
            return true;
    }
    return false;
}

void hr_interpreter_find(hr_interpreter *interpreter) {
    hr_path folder = hr_binary_folder(), package;
    bool is_installed = find_installed(&folder, &package);
    // /usr/bin/python3 is beside /usr/bin/headrace, but lacks an active environment's packages.
    *interpreter = (hr_interpreter){.python = find_python(&folder, !is_installed),
                                    .words = {interpreter->python.text, "-c", BOOTSTRAP}};
    if (is_installed || find_checkout(folder, &package)) {
        interpreter->package_folder = package;
        interpreter->words[3] = interpreter->package_folder.text;
    }
}
