#include "text/bpe.h"

#include <stdlib.h>
#include <string.h>

struct hr_bpe_symbol {
    int32_t id; // -1 once merged into the symbol before it
    int32_t previous, next;
};

struct hr_bpe_candidate {
    uint64_t order; // the rank, then the position of the left symbol
    int32_t merged;
};

static hr_bpe_merge *find_merge(const hr_bpe *bpe, int32_t left, int32_t right) {
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    for (size_t at = pair * 0x9e3779b97f4a7c15u >> 36;; at++) {
        hr_bpe_merge *merge = &bpe->merges[at & bpe->merge_mask];
        if (merge->rank == 0 || (merge->left == left && merge->right == right))
            return merge;
    }
}

bool hr_bpe_reserve(hr_bpe *bpe, size_t count, hr_error *err) {
    bpe->merges = hr_table_make(&bpe->table, count, sizeof *bpe->merges, &bpe->merge_mask, err);
    return bpe->merges;
}

void hr_bpe_add(hr_bpe *bpe, hr_bpe_merge merge) {
    *find_merge(bpe, merge.left, merge.right) = merge;
}

// A merge is "left right" or ["left", "right"]. Appends both, and says where the right one starts.
static bool join_merge(const json_t *entry, hr_buf *joined, size_t *middle) {
    const char *left = json_string_value(entry), *right = left ? strchr(left, ' ') : NULL;
    if (right) {
        *middle = right++ - left;
    } else {
        left = json_string_value(json_array_get(entry, 0));
        right = json_string_value(json_array_get(entry, 1));
        if (!left || !right || json_array_size(entry) != 2)
            return false;
        *middle = strlen(left);
    }
    hr_buf_append(joined, left, *middle);
    hr_buf_puts(joined, right);
    return true;
}

static bool add_merge(hr_bpe *bpe, const json_t *entry, size_t index, hr_buf *joined,
                      hr_error *err) {
    size_t middle;
    hr_buf_truncate(joined, 0);
    if (!join_merge(entry, joined, &middle))
        return hr_reject(err, "model.merges[%zu] must be \"a b\" or [\"a\", \"b\"]", index);
    if (!hr_buf_check(joined, err))
        return false;
    const char *text = hr_buf_text(joined);
    hr_bpe_merge merge = {
        .left = hr_vocab_find(&bpe->vocab, text, middle),
        .right = hr_vocab_find(&bpe->vocab, text + middle, joined->size - middle),
        .merged = hr_vocab_find(&bpe->vocab, text, joined->size),
        .rank = index + 1,
    };
    if (merge.left < 0 || merge.right < 0 || merge.merged < 0)
        return hr_reject(err,
                         "model.merges[%zu], \"%.*s %s\", needs a token that model.vocab lacks",
                         index, (int)middle, text, text + middle);
    hr_bpe_add(bpe, merge);
    return true;
}

static bool add_merges(hr_bpe *bpe, const json_t *merges, hr_error *err) {
    if (!json_is_array(merges))
        return hr_reject(err, "model.merges must be an array");
    size_t count = json_array_size(merges);
    hr_buf joined = {0};
    bool ok = hr_bpe_reserve(bpe, count, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_merge(bpe, json_array_get(merges, i), i, &joined, err);
    hr_buf_free(&joined);
    return ok;
}

static bool check_model(const json_t *model, hr_error *err) {
    if (!json_is_object(model))
        return hr_reject(err, "there is no \"model\" object");
    const char *type = hr_json_string_at(model, "type");
    if (type && strcmp(type, "BPE") != 0)
        return hr_reject(err, "the model type \"%s\" is not supported, only BPE", type);
    static const char *const options[] = {"dropout", "continuing_subword_prefix",
                                          "end_of_word_suffix"};
    for (size_t i = 0; i < HR_COUNT(options); i++) {
        const json_t *value = json_object_get(model, options[i]);
        if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value))
            return hr_reject(err, "model.%s is not supported", options[i]);
    }
    return true;
}

bool hr_bpe_init(hr_bpe *bpe, const json_t *model, hr_error *err) {
    return check_model(model, err) &&
           hr_vocab_init(&bpe->vocab, json_object_get(model, "vocab"), err) &&
           add_merges(bpe, json_object_get(model, "merges"), err);
}

bool hr_bpe_read_options(hr_bpe *bpe, const json_t *model, bool byte_level, hr_error *err) {
    bool fallback = json_is_true(json_object_get(model, "byte_fallback"));
    if (fallback && byte_level)
        return hr_reject(err, "model.byte_fallback is not supported with ByteLevel");
    bpe->byte_level = byte_level;
    bpe->ignore_merges = json_is_true(json_object_get(model, "ignore_merges"));
    bpe->fuse_unknown = json_is_true(json_object_get(model, "fuse_unk"));
    const char *unknown = hr_json_string_at(model, "unk_token");
    bpe->unknown = unknown ? hr_vocab_find(&bpe->vocab, unknown, strlen(unknown)) : -1;

    hr_buf spelling = {0};
    for (int byte = 0; byte < 256; byte++) {
        hr_buf_truncate(&spelling, 0);
        if (byte_level)
            hr_vocab_spell_bytes(&spelling, &(char){(char)byte}, 1);
        else if (fallback)
            hr_buf_printf(&spelling, "<0x%02X>", byte);
        bpe->byte_ids[byte] = hr_vocab_find(&bpe->vocab, hr_buf_text(&spelling), spelling.size);
    }
    bool ok = hr_buf_check(&spelling, err);
    hr_buf_free(&spelling);
    return ok;
}

void hr_bpe_free(hr_bpe *bpe) {
    hr_vocab_free(&bpe->vocab);
    hr_arena_free(&bpe->table);
}

void hr_bpe_scratch_free(hr_bpe_scratch *scratch) {
    free(scratch->symbols);
    free(scratch->heap);
    hr_buf_free(&scratch->spelling);
}

static bool is_barred(const hr_bpe_scratch *scratch, int32_t id) {
    const hr_added_token *token = scratch->barred ? hr_added_by_id(scratch->barred, id) : NULL;
    return token && token->special;
}

// NULL unless the symbol at `at` and the next one merge.
static const hr_bpe_merge *merge_at(const hr_bpe *bpe, const struct hr_bpe_symbol *symbols,
                                    int32_t at) {
    if (at < 0 || symbols[at].id < 0 || symbols[at].next < 0)
        return NULL;
    const hr_bpe_merge *merge = find_merge(bpe, symbols[at].id, symbols[symbols[at].next].id);
    return merge->rank ? merge : NULL;
}

static void offer(const hr_bpe *bpe, hr_bpe_scratch *scratch, int32_t position) {
    const hr_bpe_merge *merge = merge_at(bpe, scratch->symbols, position);
    if (!merge || is_barred(scratch, merge->merged))
        return;
    struct hr_bpe_candidate *heap = scratch->heap;
    uint64_t order = (uint64_t)merge->rank << 32 | (uint32_t)position;
    size_t at = scratch->heap_size++;
    for (; at > 0 && heap[(at - 1) / 2].order > order; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = (struct hr_bpe_candidate){order, merge->merged};
}

static struct hr_bpe_candidate take_best(hr_bpe_scratch *scratch) {
    struct hr_bpe_candidate *heap = scratch->heap, best = heap[0];
    size_t size = --scratch->heap_size, at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
        if (child + 1 < size && heap[child + 1].order < heap[child].order)
            child++;
        if (heap[size].order <= heap[child].order)
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[size];
    return best;
}

static void merge_symbols(const hr_bpe *bpe, hr_bpe_scratch *scratch, int32_t count) {
    struct hr_bpe_symbol *symbols = scratch->symbols;
    for (int32_t at = 0; at < count; at++)
        offer(bpe, scratch, at);
    while (scratch->heap_size) {
        struct hr_bpe_candidate best = take_best(scratch);
        int32_t at = (int32_t)(best.order & INT32_MAX);
        const hr_bpe_merge *merge = merge_at(bpe, symbols, at);
        if (!merge || merge->merged != best.merged)
            continue; // a neighbour has merged since
        struct hr_bpe_symbol *right = &symbols[symbols[at].next];
        symbols[at].id = merge->merged;
        symbols[at].next = right->next;
        right->id = -1;
        if (right->next >= 0)
            symbols[right->next].previous = at;
        offer(bpe, scratch, symbols[at].previous);
        offer(bpe, scratch, at);
    }
}

static void add_symbol(struct hr_bpe_symbol *symbols, int32_t *count, int32_t id) {
    symbols[*count] = (struct hr_bpe_symbol){id, *count - 1, *count + 1};
    ++*count;
}

static bool has_fallback(const hr_bpe *bpe, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (bpe->byte_ids[(unsigned char)bytes[i]] < 0)
            return false;
    return true;
}

// Makes a symbol of each byte or character, and returns how many there are.
static int32_t start_symbols(const hr_bpe *bpe, const char *word, size_t size,
                             struct hr_bpe_symbol *symbols) {
    int32_t count = 0;
    bool unknown_waits = false; // as in transformers, fallback bytes overtake it
    for (size_t at = 0, end; at < size; at = end) {
        for (end = at + 1; !bpe->byte_level && end < size && (word[end] & 0xc0) == 0x80;)
            end++;
        int32_t id = bpe->byte_level ? bpe->byte_ids[(unsigned char)word[at]]
                                     : hr_vocab_find(&bpe->vocab, word + at, end - at);
        if (id < 0 && has_fallback(bpe, word + at, end - at)) {
            for (size_t i = at; i < end; i++)
                add_symbol(symbols, &count, bpe->byte_ids[(unsigned char)word[i]]);
            continue;
        }
        if (unknown_waits && (id >= 0 || !bpe->fuse_unknown))
            add_symbol(symbols, &count, bpe->unknown);
        unknown_waits = id < 0 && bpe->unknown >= 0;
        if (id >= 0)
            add_symbol(symbols, &count, id);
    }
    if (unknown_waits)
        add_symbol(symbols, &count, bpe->unknown);
    if (count)
        symbols[count - 1].next = -1;
    return count;
}

static int32_t find_whole(const hr_bpe *bpe, const char *word, size_t size, hr_buf *spelling) {
    if (!bpe->byte_level)
        return hr_vocab_find(&bpe->vocab, word, size);
    hr_buf_truncate(spelling, 0);
    hr_vocab_spell_bytes(spelling, word, size);
    return hr_vocab_find(&bpe->vocab, hr_buf_text(spelling), spelling->size);
}

void hr_bpe_encode(const hr_bpe *bpe, const char *word, size_t size, hr_bpe_scratch *scratch,
                   hr_tokens *out) {
    int32_t whole = bpe->ignore_merges ? find_whole(bpe, word, size, &scratch->spelling) : -1;
    out->failed |= scratch->spelling.failed;
    if (whole >= 0 && !is_barred(scratch, whole)) {
        hr_tokens_push(out, whole);
        return;
    }
    // Each merge takes one candidate and offers at most two.
    if (size > INT32_MAX ||
        !hr_grow(&scratch->symbols, &scratch->symbol_capacity, size, sizeof *scratch->symbols) ||
        !hr_grow(&scratch->heap, &scratch->heap_capacity, 2 * size, sizeof *scratch->heap)) {
        out->failed = true;
        return;
    }
    int32_t count = start_symbols(bpe, word, size, scratch->symbols);
    merge_symbols(bpe, scratch, count);
    for (int32_t at = count ? 0 : -1; at >= 0; at = scratch->symbols[at].next)
        hr_tokens_push(out, scratch->symbols[at].id);
}
