#include "text/added.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

// The search may read as far as the longest token from each byte of a text.
enum { SPECIAL_TRIE = 2, MAX_TOKEN_BYTES = 1024 };

// Node 0 is unused, so that 0 means none.
struct hr_added_node {
    int32_t child, sibling;
    const hr_added_token *token; // that ends here
    char byte;
};

static int32_t find_sibling(const hr_added *added, int32_t node, char byte) {
    while (node && added->nodes[node].byte != byte)
        node = added->nodes[node].sibling;
    return node;
}

static bool insert(hr_added *added, int trie, const hr_added_token *token, const hr_buf *text) {
    if (text->failed || !hr_grow(&added->nodes, &added->node_capacity,
                                 added->node_count + 1 + text->size, sizeof *added->nodes))
        return false;
    int32_t *first = &added->roots[trie][(unsigned char)hr_buf_text(text)[0]];
    for (size_t i = 0; i < text->size; i++) {
        int32_t index = find_sibling(added, *first, text->data[i]);
        if (!index) {
            index = (int32_t)++added->node_count;
            added->nodes[index] = (struct hr_added_node){.sibling = *first, .byte = text->data[i]};
            *first = index;
        }
        struct hr_added_node *node = &added->nodes[index];
        if (i + 1 == text->size)
            node->token = token;
        first = &node->child;
    }
    return true;
}

static int compare_ids(const void *a, const void *b) {
    return ((const hr_added_token *)a)->id - ((const hr_added_token *)b)->id;
}

static bool has_flag(const json_t *entry, const char *name) {
    return json_is_true(json_object_get(entry, name));
}

bool hr_added_init(hr_added *added, const json_t *entries, const hr_vocab *vocab,
                   const hr_normalizer *normalizer, hr_error *err) {
    added->size = vocab->size;
    added->tokens = calloc(json_object_size(entries) + 1, sizeof *added->tokens);
    if (!added->tokens)
        return hr_no_memory(err);
    const char *content;
    json_t *entry;
    json_object_foreach((json_t *)entries, content, entry) {
        if (strlen(content) > MAX_TOKEN_BYTES)
            return hr_reject(err, "an added token has %zu bytes, but the most is %d; remove it",
                             strlen(content), MAX_TOKEN_BYTES);
        int32_t id = hr_vocab_find(vocab, content, strlen(content));
        bool special = has_flag(entry, "special");
        hr_added_token *token = &added->tokens[added->count++];
        *token = (hr_added_token){
            .id = id < 0 ? added->size++ : id,
            .special = special,
            .normalized =
                json_object_get(entry, "normalized") ? has_flag(entry, "normalized") : !special,
            .single_word = has_flag(entry, "single_word"),
            .lstrip = has_flag(entry, "lstrip"),
            .rstrip = has_flag(entry, "rstrip"),
        };
        hr_buf_puts(&token->content, content);
    }
    qsort(added->tokens, added->count, sizeof *added->tokens, compare_ids);

    bool ok = true;
    for (size_t i = 0; ok && i < added->count; i++) {
        hr_added_token *token = &added->tokens[i];
        const hr_buf *text = &token->content;
        token->sought.failed = text->failed;
        hr_normalizer_append(token->normalized ? normalizer : &(hr_normalizer){0}, &token->sought,
                             hr_buf_text(text), text->size, false);
        ok = insert(added, token->normalized, token, &token->sought) &&
             (!token->special || (insert(added, SPECIAL_TRIE, token, text) &&
                                  insert(added, SPECIAL_TRIE, token, &token->sought)));
    }
    return ok || hr_no_memory(err);
}

void hr_added_free(hr_added *added) {
    for (size_t i = 0; i < added->count; i++) {
        hr_buf_free(&added->tokens[i].content);
        hr_buf_free(&added->tokens[i].sought);
    }
    free(added->tokens);
    free(added->nodes);
}

const hr_added_token *hr_added_by_id(const hr_added *added, int32_t id) {
    if (id < 0)
        return NULL;
    return bsearch(&(hr_added_token){.id = id}, added->tokens, added->count, sizeof *added->tokens,
                   compare_ids);
}

const hr_added_token *hr_added_by_content(const hr_added *added, const char *content) {
    for (size_t i = 0; i < added->count; i++)
        if (strcmp(added->tokens[i].content.data, content) == 0)
            return &added->tokens[i];
    return NULL;
}

static bool is_space(int32_t point) {
    utf8proc_category_t category = utf8proc_category(point);
    return (point >= '\t' && point <= '\r') || point == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Unicode's \w: letters, marks, digits, connectors, the two joiners and enclosed letters.
static bool is_word(int32_t point) {
    utf8proc_category_t category = utf8proc_category(point);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || point == 0x200c || point == 0x200d ||
           (point >= 0x24b6 && point <= 0x24e9) ||
           (point >= 0x1f130 && point <= 0x1f189 && (point - 0x1f130) % 32 < 26);
}

// The length of the character at `at` if it passes the test, or 0.
static size_t test_after(const char *text, size_t size, size_t at, bool (*test)(int32_t)) {
    int32_t point;
    ssize_t length = utf8proc_iterate((const uint8_t *)text + at, size - at, &point);
    return length > 0 && test(point) ? length : 0;
}

static size_t test_before(const char *text, size_t at, bool (*test)(int32_t)) {
    size_t start = at;
    while (start > 0 && (text[--start] & 0xc0) == 0x80)
        continue;
    return test_after(text, at, start, test);
}

static size_t skip_spaces(const char *text, size_t size, size_t at) {
    for (size_t length; (length = test_after(text, size, at, is_space)) > 0;)
        at += length;
    return at;
}

static const hr_added_token *longest_at(const hr_added *added, const hr_added_search *search,
                                        size_t at, size_t *end) {
    const hr_added_token *token = NULL;
    int32_t node = added->roots[search->normalized][(unsigned char)search->text[at]];
    while (node) {
        at++;
        if (added->nodes[node].token) {
            token = added->nodes[node].token;
            *end = at;
        }
        node =
            at < search->size ? find_sibling(added, added->nodes[node].child, search->text[at]) : 0;
    }
    return token;
}

const hr_added_token *hr_added_next(const hr_added *added, hr_added_search *search) {
    const char *text = search->text;
    while (search->next < search->size) {
        size_t start = search->next, end = start + 1;
        const hr_added_token *token = longest_at(added, search, start, &end);
        search->next = end;
        if (!token)
            continue;
        if (token->special && (search->plain || (start && text[start - 1] == HR_GUARD_BYTE)))
            continue;
        if (token->single_word &&
            (test_before(text, start, is_word) || test_after(text, search->size, end, is_word)))
            continue;
        for (size_t length = 1; token->lstrip && length && start > search->end; start -= length)
            length = test_before(text, start, is_space);
        search->start = start;
        // Spaces that the last token stripped need no second look.
        search->end = !token->rstrip
                          ? end
                          : skip_spaces(text, search->size, end > search->end ? end : search->end);
        return token;
    }
    return NULL;
}

bool hr_added_starts_special(const hr_added *added, const char *text, size_t size) {
    int32_t index = added->roots[SPECIAL_TRIE][(unsigned char)text[0]];
    for (size_t at = 1; index; at++) {
        const struct hr_added_node *node = &added->nodes[index];
        if (node->token || skip_spaces(text, size, at) == size)
            return true;
        index = find_sibling(added, node->child, text[at]);
    }
    return false;
}
