// hub_resolve MODEL LEVEL...: prints the model's folder once for each level, in one process.
#include "lm/hub.h"

#include "base/log.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++) {
        hr_hub_need need = strcmp(argv[i], "config") == 0      ? HR_HUB_CONFIG
                           : strcmp(argv[i], "tokenizer") == 0 ? HR_HUB_TOKENIZER
                                                               : HR_HUB_EVERYTHING;
        hr_path folder;
        hr_error err;
        if (!hr_hub_resolve(argv[1], need, &folder, &err)) {
            hr_log("%s", err.message);
            return (int)err.status;
        }
        puts(folder.text);
    }
    return 0;
}
