// Cuts text into the words that BPE encodes: the "pre_tokenizer" of a tokenizer.json.
#ifndef HR_TEXT_WORDS_H
#define HR_TEXT_WORDS_H

#include "base/json.h"
#include "text/regex.h"

// Start from {0}.
typedef struct {
    struct hr_words_stage *stages;
    size_t count, capacity;
    bool byte_level;
} hr_words;

// Free it after a failure too.
bool hr_words_init(hr_words *words, const json_t *pre_tokenizer, hr_error *err);
void hr_words_free(hr_words *words);

// Where one thread's words go. Zero the rest, and free it after the last text.
typedef struct {
    void (*take)(void *context, const char *word, size_t size);
    void *context;
    hr_regex_scratch regex;
    hr_buf spaced;
} hr_word_sink;

void hr_word_sink_free(hr_word_sink *sink);

// The text must be valid UTF-8. No word is empty.
bool hr_words_split(const hr_words *words, const char *text, size_t size, hr_word_sink *sink,
                    hr_error *err);

#endif
