#include "text/decoder.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool read_strip(hr_decoder *decoder, const json_t *part, hr_error *err) {
    const char *content = hr_json_string_at(part, "content");
    json_int_t start = json_integer_value(json_object_get(part, "start"));
    if (!decoder->fused || !content || strcmp(content, " ") != 0 || start < 0 ||
        json_integer_value(json_object_get(part, "stop")) != 0)
        return hr_reject(err, "the decoder \"Strip\" is supported only after Fuse, and only for "
                              "spaces at the start");
    decoder->leading_spaces += (size_t)start;
    return true;
}

static bool read_replacement(hr_decoder *decoder, const json_t *part, hr_error *err) {
    if (decoder->replacement.from || decoder->fused)
        return hr_reject(err,
                         "the decoder \"%s\" is not supported after Fuse, Replace or Metaspace",
                         hr_part_type(part));
    if (hr_part_is(part, "Replace"))
        return hr_replacement_read(&decoder->replacement, part, err);
    hr_prefix_scheme scheme;
    if (!hr_metaspace_read(part, &decoder->replacement.from, &scheme, err))
        return false;
    decoder->replacement.to = " ";
    decoder->bare_first = scheme != HR_PREFIX_NEVER;
    return true;
}

static bool read_step(void *context, const json_t *part, hr_error *err) {
    hr_decoder *decoder = context;
    if (hr_part_is(part, "ByteLevel"))
        return decoder->byte_level ||
               hr_reject(err, "the pre_tokenizer lacks ByteLevel, which the decoder has");
    if (decoder->byte_level)
        return hr_reject(err,
                         "the decoder \"%s\" is not supported with the pre_tokenizer ByteLevel",
                         hr_part_type(part));
    if (hr_part_is(part, "Replace") || hr_part_is(part, "Metaspace"))
        return read_replacement(decoder, part, err);
    if (hr_part_is(part, "Strip"))
        return read_strip(decoder, part, err);
    if (hr_part_is(part, "ByteFallback"))
        decoder->byte_fallback = true;
    else if (hr_part_is(part, "Fuse"))
        decoder->fused = true;
    else
        return hr_reject(err,
                         "the decoder \"%s\" is not supported, only ByteLevel, Replace, Metaspace, "
                         "ByteFallback, Fuse and Strip",
                         hr_part_type(part));
    return true;
}

bool hr_decoder_init(hr_decoder *decoder, const json_t *part, bool byte_level, hr_error *err) {
    decoder->byte_level = byte_level;
    return hr_part_each(part, "decoders", read_step, decoder, err);
}

int hr_fallback_byte(const char *spelling, size_t size) {
    if (size != 6 || memcmp(spelling, "<0x", 3) != 0 || spelling[5] != '>' ||
        !isxdigit((unsigned char)spelling[3]) || !isxdigit((unsigned char)spelling[4]))
        return -1;
    return (int)strtol((char[]){spelling[3], spelling[4], '\0'}, NULL, 16);
}

void hr_decoder_append(const hr_decoder *decoder, hr_buf *out, const char *spelling, size_t size,
                       bool first) {
    int byte = decoder->byte_fallback ? hr_fallback_byte(spelling, size) : -1;
    hr_replacement replacement = decoder->replacement;
    if (first && decoder->bare_first)
        replacement.to = "";
    if (byte >= 0)
        hr_buf_putc(out, (char)byte);
    else if (replacement.from)
        hr_replacement_append(&replacement, out, spelling, size);
    else
        hr_buf_append(out, spelling, size);
}

void hr_decoder_strip(const hr_decoder *decoder, hr_buf *out, size_t start) {
    size_t end = start;
    while (end < out->size && end - start < decoder->leading_spaces && out->data[end] == ' ')
        end++;
    if (end == start)
        return;
    memmove(out->data + start, out->data + end, out->size - end);
    hr_buf_truncate(out, out->size - (end - start));
}
