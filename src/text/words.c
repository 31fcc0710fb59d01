#include "text/words.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_STAGES = 32 }; // each calls the next

typedef enum { ISOLATED, REMOVED, WITH_PREVIOUS, WITH_NEXT, CONTIGUOUS } behavior;

static const char *const behavior_names[] = {"Isolated", "Removed", "MergedWithPrevious",
                                             "MergedWithNext", "Contiguous"};

// Each stage cuts the pieces that the one before it made.
struct hr_words_stage {
    pcre2_code *regex; // NULL cuts nothing
    behavior behavior; // what becomes of a match
    bool invert;       // the text between matches counts as the match
    const char *space; // what a space becomes, where the stage rewrites the text
    hr_prefix_scheme prefix;
};

static const char byte_level_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static bool read_split(struct hr_words_stage *stage, const json_t *split, hr_error *err) {
    const char *name = hr_json_string_at(split, "behavior");
    size_t index = 0;
    while (name && index < HR_COUNT(behavior_names) && strcmp(name, behavior_names[index]) != 0)
        index++;
    if (index == HR_COUNT(behavior_names))
        return hr_reject(err, "the Split behavior \"%s\" is not supported", name);
    stage->behavior = (behavior)index;
    stage->invert = json_is_true(json_object_get(split, "invert"));
    const json_t *pattern = json_object_get(split, "pattern");
    const char *regex = hr_json_string_at(pattern, "Regex");
    const char *literal = hr_json_string_at(pattern, "String");
    if (!regex && !literal)
        return hr_reject(err, "a Split needs a pattern with \"Regex\" or \"String\"");
    return hr_regex_compile(&stage->regex, regex ? regex : literal, !regex, err);
}

static bool read_metaspace(struct hr_words_stage *stage, const json_t *part, hr_error *err) {
    stage->behavior = WITH_NEXT;
    return hr_metaspace_read(part, &stage->space, &stage->prefix, err) &&
           (json_is_false(json_object_get(part, "split")) ||
            hr_regex_compile(&stage->regex, stage->space, true, err));
}

static bool read_byte_level(struct hr_words_stage *stage, const json_t *part, hr_error *err) {
    if (json_is_true(json_object_get(part, "add_prefix_space"))) {
        stage->space = " ";
        stage->prefix = HR_PREFIX_ALWAYS;
    }
    return json_is_false(json_object_get(part, "use_regex")) ||
           hr_regex_compile(&stage->regex, byte_level_pattern, false, err);
}

static bool add_stage(void *context, const json_t *part, hr_error *err) {
    hr_words *words = context;
    const char *type = hr_part_type(part);
    bool byte_level = hr_part_is(part, "ByteLevel"), metaspace = hr_part_is(part, "Metaspace");
    // It would see the spelling of the bytes rather than the text.
    if (words->byte_level)
        return hr_reject(err, "the pre_tokenizer \"%s\" is not supported after ByteLevel", type);
    // A sink holds one rewritten text.
    if (words->metaspace && (byte_level || metaspace))
        return hr_reject(err, "the pre_tokenizer \"%s\" is not supported after Metaspace", type);
    if (words->count == MAX_STAGES)
        return hr_reject(err, "a pre_tokenizer of more than %d steps is not supported", MAX_STAGES);
    if (!hr_grow(&words->stages, &words->capacity, words->count + 1, sizeof *words->stages))
        return hr_no_memory(err);
    struct hr_words_stage *stage = &words->stages[words->count++];
    *stage = (struct hr_words_stage){0};
    words->byte_level = byte_level;
    words->metaspace |= metaspace;
    if (byte_level)
        return read_byte_level(stage, part, err);
    if (metaspace)
        return read_metaspace(stage, part, err);
    if (hr_part_is(part, "Split"))
        return read_split(stage, part, err);
    if (!hr_part_is(part, "Digits"))
        return hr_reject(err,
                         "the pre_tokenizer \"%s\" is not supported, only Split, Digits, Metaspace "
                         "and ByteLevel",
                         type);
    bool individual = json_is_true(json_object_get(part, "individual_digits"));
    return hr_regex_compile(&stage->regex, individual ? "\\p{N}" : "\\p{N}+", false, err);
}

bool hr_words_init(hr_words *words, const json_t *pre_tokenizer, hr_error *err) {
    return hr_part_each(pre_tokenizer, "pretokenizers", add_stage, words, err);
}

void hr_words_free(hr_words *words) {
    for (size_t i = 0; i < words->count; i++)
        pcre2_code_free(words->stages[i].regex);
    free(words->stages);
}

void hr_word_sink_free(hr_word_sink *sink) {
    hr_regex_scratch_free(&sink->regex);
    hr_buf_free(&sink->spaced);
}

// One stage's way through one text, as a series of matches and gaps.
typedef struct {
    const hr_words *words;
    size_t stage;
    hr_word_sink *sink;
    const char *text;
    hr_place place;
    size_t start, end; // the piece that may still grow
    bool matched;      // whether it ends with a match
} cutter;

static bool split_from(const hr_words *words, size_t index, const char *text, size_t size,
                       hr_place place, hr_word_sink *sink, hr_error *err);

static bool pass_piece_on(cutter *cut, hr_error *err) {
    size_t start = cut->start;
    cut->start = cut->end;
    if (cut->matched && cut->words->stages[cut->stage].behavior == REMOVED)
        return true;
    return split_from(cut->words, cut->stage + 1, cut->text + start, cut->end - start,
                      start ? HR_PLACE_LATER : cut->place, cut->sink, err);
}

static bool add_span(cutter *cut, size_t end, bool is_match, hr_error *err) {
    const struct hr_words_stage *stage = &cut->words->stages[cut->stage];
    bool matched = is_match != stage->invert;
    bool joins = (stage->behavior == WITH_PREVIOUS && matched && !cut->matched) ||
                 (stage->behavior == WITH_NEXT && !matched && cut->matched) ||
                 (stage->behavior == CONTIGUOUS && matched == cut->matched);
    if (!joins && !pass_piece_on(cut, err))
        return false;
    cut->end = end;
    cut->matched = matched;
    return true;
}

static bool cut_text(cutter *cut, size_t size, hr_error *err) {
    const pcre2_code *regex = cut->words->stages[cut->stage].regex;
    for (size_t from = 0, start, end; from < size;) {
        if (!hr_regex_find(regex, cut->text, size, from, &cut->sink->regex, &start, &end, err))
            return false;
        if (start == SIZE_MAX)
            break;
        // An empty match counts unless it touches the match before it.
        bool counts = end > cut->end || end == 0;
        if ((start > cut->end && !add_span(cut, start, false, err)) ||
            (counts && !add_span(cut, end, true, err)))
            return false;
        from = end;
        if (start == end)
            do
                from++;
            while (from < size && (cut->text[from] & 0xc0) == 0x80);
    }
    return (cut->end == size || add_span(cut, size, false, err)) && pass_piece_on(cut, err);
}

static bool needs_prefix(const struct hr_words_stage *stage, const char *text, size_t size,
                         hr_place place) {
    size_t length = strlen(stage->space);
    if (text[0] == ' ' || (size >= length && memcmp(text, stage->space, length) == 0))
        return false;
    return stage->prefix == HR_PREFIX_ALWAYS
               ? place != HR_PLACE_CONTINUED
               : stage->prefix == HR_PREFIX_FIRST && place == HR_PLACE_START;
}

static bool split_from(const hr_words *words, size_t index, const char *text, size_t size,
                       hr_place place, hr_word_sink *sink, hr_error *err) {
    if (size == 0)
        return true;
    if (index == words->count) {
        sink->take(sink->context, text, size);
        return true;
    }
    const struct hr_words_stage *stage = &words->stages[index];
    if (stage->space) {
        hr_buf_truncate(&sink->spaced, 0);
        if (needs_prefix(stage, text, size, place))
            hr_buf_puts(&sink->spaced, stage->space);
        hr_replacement_append(&(hr_replacement){" ", stage->space}, &sink->spaced, text, size);
        if (!hr_buf_check(&sink->spaced, err))
            return false;
        text = sink->spaced.data;
        size = sink->spaced.size;
    }
    if (!stage->regex)
        return split_from(words, index + 1, text, size, place, sink, err);
    cutter cut = {.words = words, .stage = index, .sink = sink, .text = text, .place = place};
    return cut_text(&cut, size, err);
}

bool hr_words_split(const hr_words *words, const char *text, size_t size, hr_place place,
                    hr_word_sink *sink, hr_error *err) {
    return split_from(words, 0, text, size, place, sink, err);
}
