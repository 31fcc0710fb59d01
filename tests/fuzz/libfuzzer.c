// libFuzzer's entry points, for the target in FUZZ_TARGET. With FUZZ_FOLDER, it first writes the
// target's seeds and dictionary there.
#include "fuzz/fuzz.h"

#include <stdio.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static const fuzz_target *target;
static fuzz_corpus corpus;

static void write_corpus(const char *folder) {
    for (size_t i = 0; i < corpus.seeds.count; i++)
        fuzz_write(hr_path_format("%s/corpus/seed-%zu", folder, i).text, corpus.seeds.items[i].data,
                   corpus.seeds.items[i].size, 0);
    hr_buf text = {0};
    for (size_t i = 0; i < corpus.words.count; i++) {
        hr_buf_putc(&text, '"');
        for (const char *at = corpus.words.items[i].data; *at; at++)
            hr_buf_printf(&text, "\\x%02x", (uint8_t)*at);
        hr_buf_puts(&text, "\"\n");
    }
    fuzz_write(hr_path_join(folder, "dictionary").text, text.data, text.size, 0);
    hr_buf_free(&text);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *name = getenv("FUZZ_TARGET"), *folder = getenv("FUZZ_FOLDER");
    for (const fuzz_target *const *each = fuzz_targets; name && *each; each++)
        if (strcmp((*each)->name, name) == 0)
            target = *each;
    if (!target) {
        fprintf(stderr,
                "set FUZZ_TARGET to the name of a file in tests/fuzz/seeds, without .txt\n");
        exit(2);
    }
    fuzz_start();
    fuzz_corpus_load(&corpus, target);
    if (folder)
        write_corpus(folder);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_run(target, data, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    hr_random random = {seed};
    if (hr_random_next(&random) % 2)
        return LLVMFuzzerMutate(data, size, most);
    hr_buf input = {0};
    hr_buf_append(&input, data, size);
    fuzz_mutate(&input, &corpus, &random);
    size = input.size < most ? input.size : most;
    memcpy(data, hr_buf_text(&input), size);
    hr_buf_free(&input);
    return size;
}
