// Added tokens, which are found in the text before it is cut into words. Start from {0}.
#ifndef HR_TEXT_ADDED_H
#define HR_TEXT_ADDED_H

#include "text/normalizer.h"
#include "text/vocab.h"

// Never part of UTF-8. In a guarded text it stands before a special token that is to stay text.
#define HR_GUARD_BYTE '\xff'

typedef struct {
    hr_buf content;
    hr_buf sought; // the content, normalized if the token is
    int32_t id;
    bool special, normalized, single_word, lstrip, rstrip;
} hr_added_token;

typedef struct {
    hr_added_token *tokens; // in order of id
    size_t count;
    int32_t size; // one more than the highest id, the vocabulary's included
    // Three tries: of the tokens sought in the raw text, of those sought in the normalized one,
    // and of the special tokens in both forms.
    int32_t roots[3][256];
    struct hr_added_node *nodes;
    size_t node_count, node_capacity;
} hr_added;

// `entries` maps each token's content to an object of its flags. A token that the vocabulary lacks
// takes the next free id. Free it after a failure too.
bool hr_added_init(hr_added *added, const json_t *entries, const hr_vocab *vocab,
                   const hr_normalizer *normalizer, hr_error *err);
void hr_added_free(hr_added *added);

// NULL if there is none.
const hr_added_token *hr_added_by_id(const hr_added *added, int32_t id);
const hr_added_token *hr_added_by_content(const hr_added *added, const char *content);

typedef struct {
    const char *text;
    size_t size;
    bool normalized; // which tokens are sought
    bool plain;      // special tokens are passed over
    size_t next;     // where the search goes on
    // The last token found, with the spaces that it strips.
    size_t start, end;
} hr_added_search;

// The leftmost and then longest token, or NULL at the end of the text.
const hr_added_token *hr_added_next(const hr_added *added, hr_added_search *search);

// Whether the text starts with a special token, or, but for spaces, ends inside one that it starts.
bool hr_added_starts_special(const hr_added *added, const char *text, size_t size);

#endif
