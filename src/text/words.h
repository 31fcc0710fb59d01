// Cuts text into the words that BPE encodes: the "pre_tokenizer" of a tokenizer.json.
#ifndef HR_TEXT_WORDS_H
#define HR_TEXT_WORDS_H

#include "text/parts.h"
#include "text/regex.h"

// Start from {0}.
typedef struct {
    struct hr_words_stage *stages;
    size_t count, capacity;
    bool byte_level, metaspace;
} hr_words;

// Points into `pre_tokenizer`, which must outlive it. Free it after a failure too.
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

// Where a stretch of text stands, which decides whether a space is put before it.
typedef enum {
    HR_PLACE_START,
    HR_PLACE_CONTINUED, // at the start, but it goes on from an earlier text
    HR_PLACE_LATER,
} hr_place;

// The text must be valid UTF-8. No word is empty.
bool hr_words_split(const hr_words *words, const char *text, size_t size, hr_place place,
                    hr_word_sink *sink, hr_error *err);

#endif
