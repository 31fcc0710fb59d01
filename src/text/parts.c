#include "text/parts.h"

#include <string.h>

enum { MAX_INSERT_BYTES = 8 };

static const char *const scheme_names[] = {"never", "first", "always"};

#define WORD_PATTERN(number)                                                                       \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" number                           \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

const char hr_qwen2_pattern[] = WORD_PATTERN("\\p{N}");
const char hr_llama3_pattern[] = WORD_PATTERN("\\p{N}{1,3}");

const char *hr_part_type(const json_t *part) {
    const char *type = hr_json_string_at(part, "type");
    return type ? type : "";
}

bool hr_part_is(const json_t *part, const char *type) {
    return strcmp(hr_part_type(part), type) == 0;
}

bool hr_part_each(const json_t *part, const char *key, hr_part_reader *read, void *context,
                  hr_error *err) {
    if (!hr_part_is(part, "Sequence"))
        return !part || json_is_null(part) || read(context, part, err);
    const json_t *parts = json_object_get(part, key);
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (!hr_part_each(json_array_get(parts, i), key, read, context, err))
            return false;
    return true;
}

bool hr_part_check_insert(const json_t *part, const char *text, hr_error *err) {
    return strlen(text) <= MAX_INSERT_BYTES ||
           hr_reject(err, "a %s that inserts %zu bytes is not supported, only up to %d",
                     hr_part_type(part), strlen(text), MAX_INSERT_BYTES);
}

bool hr_replacement_read(hr_replacement *replacement, const json_t *part, hr_error *err) {
    replacement->from = hr_json_string_at(json_object_get(part, "pattern"), "String");
    replacement->to = hr_json_string_at(part, "content");
    if (!replacement->from || !*replacement->from || !replacement->to)
        return hr_reject(err,
                         "a Replace needs \"content\" and a \"String\" pattern; a \"Regex\" is "
                         "not supported");
    return hr_part_check_insert(part, replacement->to, err);
}

void hr_replacement_append(const hr_replacement *replacement, hr_buf *out, const char *text,
                           size_t size) {
    size_t length = strlen(replacement->from), done = 0;
    // Not memmem, for which a sanitizer checks the whole rest of the text at every call.
    for (size_t at = 0; at + length <= size;) {
        if (text[at] != *replacement->from || memcmp(text + at, replacement->from, length) != 0) {
            at++;
            continue;
        }
        hr_buf_append(out, text + done, at - done);
        hr_buf_puts(out, replacement->to);
        done = at += length;
    }
    hr_buf_append(out, text + done, size - done);
}

bool hr_metaspace_read(const json_t *part, const char **mark, hr_prefix_scheme *scheme,
                       hr_error *err) {
    *mark = hr_json_string_at(part, "replacement");
    if (!*mark || !**mark)
        return hr_reject(err, "a Metaspace needs a \"replacement\"");
    if (!hr_part_check_insert(part, *mark, err))
        return false;
    const char *name = hr_json_string_at(part, "prepend_scheme");
    if (!name)
        name = json_is_false(json_object_get(part, "add_prefix_space")) ? "never" : "always";
    for (size_t i = 0; i < HR_COUNT(scheme_names); i++)
        if (strcmp(name, scheme_names[i]) == 0) {
            *scheme = (hr_prefix_scheme)i;
            return true;
        }
    return hr_reject(
        err, "the prepend_scheme \"%s\" is not supported, only never, first and always", name);
}

static json_t *make_parts(json_t *normalizer, json_t *pre_tokenizer, json_t *decoder) {
    return json_pack("{so so so}", "normalizer", normalizer, "pre_tokenizer", pre_tokenizer,
                     "decoder", decoder);
}

static json_t *sequence(const char *key, json_t *first, json_t *second) {
    return json_pack("{ss s[oo]}", "type", "Sequence", key, first, second);
}

static json_t *byte_level(bool use_regex, bool prefix_space) {
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", prefix_space,
                     "trim_offsets", true, "use_regex", use_regex);
}

json_t *hr_parts_byte_level(hr_byte_level_style style) {
    json_t *words = byte_level(!style.pattern, style.prefix_space);
    if (style.pattern)
        words = sequence("pretokenizers",
                         json_pack("{ss s{ss} ss sb}", "type", "Split", "pattern", "Regex",
                                   style.pattern, "behavior", "Isolated", "invert", false),
                         words);
    if (style.digits)
        words = sequence("pretokenizers",
                         json_pack("{ss sb}", "type", "Digits", "individual_digits", true), words);
    return make_parts(style.nfc ? json_pack("{ss}", "type", "NFC") : json_null(), words,
                      byte_level(true, false));
}

static json_t *replace(const char *from, const char *to) {
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", from, "content", to);
}

static json_t *piece_decoder(bool strip) {
    json_t *steps = json_pack("{ss s[o {ss} {ss}]}", "type", "Sequence", "decoders",
                              replace(HR_SPACE_MARK, " "), "type", "ByteFallback", "type", "Fuse");
    if (!strip)
        return steps;
    return sequence(
        "decoders", steps,
        json_pack("{ss ss si si}", "type", "Strip", "content", " ", "start", 1, "stop", 0));
}

json_t *hr_parts_replace(bool prefix_space) {
    json_t *normalizer = replace(" ", HR_SPACE_MARK);
    if (prefix_space)
        normalizer =
            sequence("normalizers",
                     json_pack("{ss ss}", "type", "Prepend", "prepend", HR_SPACE_MARK), normalizer);
    return make_parts(normalizer, json_null(), piece_decoder(prefix_space));
}

json_t *hr_parts_metaspace(hr_prefix_scheme scheme) {
    return make_parts(json_null(),
                      json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", HR_SPACE_MARK,
                                "prepend_scheme", scheme_names[scheme], "split", false),
                      piece_decoder(scheme != HR_PREFIX_NEVER));
}
