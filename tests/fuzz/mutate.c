// Changes that keep enough of an input's structure to get past a parser's first checks.
#include "base/memory.h"
#include "fuzz/fuzz.h"

#include <ctype.h>
#include <stdio.h>

static const int64_t edges[] = {0,         1,         2,         3,         -1,        7,
                                16,        19,        31,        32,        64,        127,
                                128,       255,       256,       1024,      65535,     65536,
                                1 << 20,   1 << 24,   1 << 28,   INT32_MAX, INT32_MIN, UINT32_MAX,
                                1LL << 32, 1LL << 53, INT64_MAX, INT64_MIN};
static const double reals[] = {0.0, 0.5, -0.5, 1e-45, 1e-300, 3e9, 1e19, 4e38, 1e308, -1e308};

typedef struct {
    hr_buf *input;
    const fuzz_corpus *corpus;
    hr_random *random;
} mutator;

static size_t below(mutator *m, size_t count) {
    return count ? hr_random_next(m->random) % count : 0;
}

static const hr_buf *any_of(mutator *m, const fuzz_list *list) {
    return &list->items[below(m, list->count)];
}

static int64_t any_integer(mutator *m) {
    return below(m, 3) ? edges[below(m, HR_COUNT(edges))] : (int64_t)below(m, 300);
}

// `bytes` may lie in the input.
static void splice(mutator *m, size_t at, size_t removed, const void *bytes, size_t size) {
    const char *old = hr_buf_text(m->input);
    removed = removed < m->input->size - at ? removed : m->input->size - at;
    hr_buf out = {0};
    hr_buf_append(&out, old, at);
    hr_buf_append(&out, bytes, size);
    hr_buf_append(&out, old + at + removed, m->input->size - at - removed);
    hr_buf_free(m->input);
    *m->input = out;
}

static json_t *any_word(mutator *m) {
    const hr_buf *word = any_of(m, &m->corpus->words);
    return hr_json_text(word->data, word->size);
}

static void *any_member(mutator *m, json_t *object) {
    void *member = json_object_iter(object);
    for (size_t skipped = below(m, json_object_size(object)); skipped > 0; skipped--)
        member = json_object_iter_next(object, member);
    return member;
}

// NULL if it has none.
static json_t *any_child(mutator *m, json_t *value) {
    return json_is_object(value) ? json_object_iter_value(any_member(m, value))
                                 : json_array_get(value, below(m, json_array_size(value)));
}

static json_t *any_within(mutator *m, json_t *value, bool container) {
    for (json_t *child; below(m, 4) && (child = any_child(m, value)); value = child)
        if (container && !json_is_object(child) && !json_is_array(child))
            break;
    return value;
}

static json_t *any_value(mutator *m, json_t *root, const json_t *old) {
    switch (json_is_number(old) && below(m, 3) ? below(m, 3) : below(m, 10)) {
    case 0:
    case 1:
        return json_integer(any_integer(m));
    case 2:
        return json_real(reals[below(m, HR_COUNT(reals))]);
    case 3:
        return below(m, 3) ? json_boolean(below(m, 2)) : json_null();
    case 4:
        return below(m, 2) ? json_object() : json_array();
    case 5:
        return json_stringn("\0a", below(m, 3));
    case 6:
    case 7:
        return any_word(m);
    default:
        return json_deep_copy(any_within(m, root, false));
    }
}

static void change_container(mutator *m, json_t *root) {
    json_t *parent = any_within(m, root, true);
    size_t how = below(m, 6), index = below(m, json_array_size(parent));
    void *member = any_member(m, parent);
    if (json_is_array(parent) && how == 0) {
        json_array_remove(parent, index);
    } else if (json_is_array(parent) && how < 3) {
        json_array_insert_new(parent, index, any_value(m, parent, NULL));
    } else if (json_is_array(parent)) {
        json_array_set_new(parent, index, any_value(m, root, json_array_get(parent, index)));
    } else if (member && how == 0) {
        json_object_del(parent, json_object_iter_key(member));
    } else if (member && how >= 3) {
        json_object_iter_set_new(parent, member,
                                 any_value(m, root, json_object_iter_value(member)));
    } else {
        json_t *key = any_word(m);
        json_object_set_new(parent, json_string_value(key), any_value(m, root, NULL));
        json_decref(key);
    }
}

// False unless the part around `at` is an object or an array.
static bool change_json(mutator *m, size_t at) {
    const char *start = hr_buf_text(m->input), *last = start + m->input->size, *end;
    while ((end = memmem(start, last - start, FUZZ_SEPARATOR, strlen(FUZZ_SEPARATOR))) &&
           end < m->input->data + at)
        start = end + strlen(FUZZ_SEPARATOR);
    size_t size = (end ? end : last) - start;
    json_t *root = json_loadb(start, size, JSON_ALLOW_NUL, NULL);
    if (!root)
        return false;
    change_container(m, root);
    hr_buf text = {0};
    hr_json_append(&text, root);
    splice(m, start - m->input->data, size, text.data, text.size);
    hr_buf_free(&text);
    json_decref(root);
    return true;
}

// Replaces the next run of such characters.
static void replace_run(mutator *m, size_t at, int (*belongs)(int), const char *text) {
    const uint8_t *bytes = (const uint8_t *)hr_buf_text(m->input);
    size_t end = at;
    while (end < m->input->size && !belongs(bytes[end]))
        end++;
    for (at = end; at > 0 && belongs(bytes[at - 1]);)
        at--;
    while (belongs(bytes[end]))
        end++;
    splice(m, at, end - at, text, strlen(text));
}

static int is_of_name(int c) {
    return isalnum(c) || c == '_';
}

static void change_bytes(mutator *m, size_t at) {
    const hr_buf *other = below(m, 2) ? m->input : any_of(m, &m->corpus->seeds);
    const hr_buf *word = any_of(m, &m->corpus->words);
    size_t from = below(m, other->size), width = (size_t)1 << below(m, 4);
    size_t length = hr_min((int)(other->size - from), 1 + (int)below(m, 80));
    int64_t integer = any_integer(m);
    char number[32];
    switch (below(m, 10)) {
    case 0:
    case 1:
        splice(m, at, width, &integer, width);
        break;
    case 2:
        splice(m, at, below(m, 2), &(uint8_t){below(m, 256)}, 1);
        break;
    case 3:
        splice(m, at, below(m, 8) ? 1 + below(m, 16) : SIZE_MAX, "", 0);
        break;
    case 4:
        splice(m, at, 0, hr_buf_text(other) + from, length);
        break;
    case 5:
        splice(m, at, 0, word->data, word->size);
        break;
    case 6:
    case 7:
        replace_run(m, at, is_of_name, word->data);
        break;
    default:
        if (below(m, 4))
            snprintf(number, sizeof number, "%lld", (long long)integer);
        else
            snprintf(number, sizeof number, "%g", reals[below(m, HR_COUNT(reals))]);
        replace_run(m, at, isdigit, number);
    }
}

void fuzz_mutate(hr_buf *input, const fuzz_corpus *corpus, hr_random *random) {
    mutator m = {input, corpus, random};
    size_t at = below(&m, input->size);
    if (!below(&m, 4) || !change_json(&m, at))
        change_bytes(&m, at);
    if (input->size > corpus->most_bytes)
        hr_buf_truncate(input, corpus->most_bytes);
}
