// From an open tokenizer back to a tokenizer.json.
#include "text/tokenizer_state.h"

#include <stdlib.h>

static json_t *spelling_of(const hr_vocab *vocab, int32_t id) {
    hr_spelling spelling = hr_vocab_spelling(vocab, id);
    return json_stringn(hr_buf_text(&vocab->text) + spelling.start, spelling.size);
}

static bool add_vocab(json_t *model, const hr_vocab *vocab) {
    json_t *ids = json_object();
    bool ok = json_object_set_new(model, "vocab", ids) == 0;
    for (int32_t id = 0; ok && id < vocab->size; id++) {
        hr_spelling spelling = vocab->spellings[id];
        ok = spelling.size == 0 || json_object_setn_new(ids, vocab->text.data + spelling.start,
                                                        spelling.size, json_integer(id)) == 0;
    }
    return ok;
}

static int compare_ranks(const void *a, const void *b) {
    uint32_t left = ((const hr_bpe_merge *)a)->rank, right = ((const hr_bpe_merge *)b)->rank;
    return (left > right) - (left < right);
}

static bool add_merges(json_t *model, const hr_bpe *bpe) {
    hr_bpe_merge *sorted = calloc(bpe->merge_mask + 1, sizeof *sorted);
    if (!sorted)
        return false;
    size_t count = 0;
    for (size_t i = 0; i <= bpe->merge_mask; i++)
        if (bpe->merges[i].rank)
            sorted[count++] = bpe->merges[i];
    qsort(sorted, count, sizeof *sorted, compare_ranks);
    json_t *merges = json_array();
    bool ok = json_object_set_new(model, "merges", merges) == 0;
    for (size_t i = 0; ok && i < count; i++)
        ok = json_array_append_new(merges,
                                   json_pack("[oo]", spelling_of(&bpe->vocab, sorted[i].left),
                                             spelling_of(&bpe->vocab, sorted[i].right))) == 0;
    free(sorted);
    return ok;
}

static bool add_added(json_t *definition, const hr_added *added) {
    json_t *entries = json_array();
    bool ok = json_object_set_new(definition, "added_tokens", entries) == 0;
    for (size_t i = 0; ok && i < added->count; i++) {
        const hr_added_token *token = &added->tokens[i];
        json_t *entry =
            json_pack("{si ss sb sb sb sb sb}", "id", token->id, "content", token->content.data,
                      "single_word", token->single_word, "lstrip", token->lstrip, "rstrip",
                      token->rstrip, "normalized", token->normalized, "special", token->special);
        ok = json_array_append_new(entries, entry) == 0;
    }
    return ok;
}

bool hr_tokenizer_definition(const hr_tokenizer *tokenizer, json_t **definition, hr_error *err) {
    *definition = json_deep_copy(tokenizer->parts);
    json_t *model = json_object_get(*definition, "model");
    if (json_object_set_new(*definition, "version", json_string("1.0")) == 0 &&
        json_object_set_new(model, "type", json_string("BPE")) == 0 &&
        add_added(*definition, &tokenizer->added) && add_vocab(model, &tokenizer->bpe.vocab) &&
        add_merges(model, &tokenizer->bpe))
        return true;
    json_decref(*definition);
    *definition = NULL;
    return hr_no_memory(err);
}
