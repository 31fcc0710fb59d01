// The list of targets, and what each starts from.
#include "fuzz/fuzz.h"

#define NEXT_SEED "\n%%%%\n"

const fuzz_target *const fuzz_targets[] = {
    &fuzz_safetensors, &fuzz_gguf,     &fuzz_tiles,  &fuzz_tokenizer,
    &fuzz_jinja,       &fuzz_toolcall, &fuzz_sgf,    &fuzz_gtp,
    &fuzz_leela,       &fuzz_records,  &fuzz_config, &fuzz_network,
    &fuzz_rows,        &fuzz_replies,  &fuzz_api,    NULL};

hr_buf *fuzz_add(fuzz_list *list) {
    require(hr_grow(&list->items, &list->capacity, list->count + 1, sizeof *list->items));
    list->items[list->count] = (hr_buf){0};
    return &list->items[list->count++];
}

static void add_words(fuzz_list *words, const char *at, const char *end) {
    while ((at += strspn(at, " \n")) < end) {
        size_t length = strcspn(at, " \n");
        hr_buf_append(fuzz_add(words), at, length);
        at += length;
    }
}

// The file has words, and then each seed after NEXT_SEED.
void fuzz_corpus_load(fuzz_corpus *corpus, const fuzz_target *target) {
    *corpus = (fuzz_corpus){.most_bytes = 4096};
    hr_buf file = {0};
    assert_ok(hr_file_read(hr_path_format(TESTS_DIR "/fuzz/seeds/%s.txt", target->name).text, &file,
                           &test_error));
    const char *end = file.data + file.size - 1, *at = strstr(file.data, NEXT_SEED);
    add_words(&corpus->words, file.data, at ? at : end);
    while (at) {
        const char *start = at + strlen(NEXT_SEED);
        at = strstr(start, NEXT_SEED);
        hr_buf_append(fuzz_add(&corpus->seeds), start, (at ? at : end) - start);
    }
    hr_buf_free(&file);
    if (target->make_seeds)
        target->make_seeds(&corpus->seeds);
    require(corpus->words.count && corpus->seeds.count);
    for (size_t i = 0; i < corpus->seeds.count; i++)
        if (corpus->most_bytes < corpus->seeds.items[i].size + 2048)
            corpus->most_bytes = corpus->seeds.items[i].size + 2048;
}

static void free_list(fuzz_list *list) {
    for (size_t i = 0; i < list->count; i++)
        hr_buf_free(&list->items[i]);
    free(list->items);
}

void fuzz_corpus_free(fuzz_corpus *corpus) {
    free_list(&corpus->words);
    free_list(&corpus->seeds);
}
