#include "env/code/fence.h"

#include <string.h>

typedef struct {
    const char *start, *end;
} span;

typedef struct {
    span body;
    size_t indent; // of its fence
    int rank;      // 0 for no block
} block;

enum { OTHER_LANGUAGE = 1, UNMARKED, PYTHON, DEFINES };

// Includes the line's end.
static span line_at(const char *start, const char *end) {
    const char *line_end = memchr(start, '\n', (size_t)(end - start));
    return (span){start, line_end ? line_end + 1 : end};
}

static const char *skip(span text, const char *characters) {
    while (text.start < text.end && *text.start && strchr(characters, *text.start))
        text.start++;
    return text.start;
}

static const char *find(span text, const char *word) {
    size_t size = text.start < text.end ? (size_t)(text.end - text.start) : 0;
    return memmem(text.start, size, word, strlen(word));
}

static bool begins(span text, const char *word) {
    return (size_t)(text.end - text.start) >= strlen(word) &&
           strncasecmp(text.start, word, strlen(word)) == 0;
}

static bool defines_a_test(span words) {
    return begins(words, "def test_") || (begins(words, "class ") && find(words, "TestCase"));
}

// Reads the block that `line` opens at `fence`, and returns where the text goes on.
static const char *read_block(block *found, span line, const char *fence, const char *end) {
    span language = {skip((span){fence, line.end}, "` \t\r\n"), line.end};
    *found = (block){.body = {line.end, end}, .rank = OTHER_LANGUAGE};
    if (skip(line, " ") == fence)
        found->indent = (size_t)(fence - line.start);
    if (language.start == language.end || begins(language, "py"))
        found->rank = language.start == language.end ? UNMARKED : PYTHON;
    bool has_tests = false; // as its first definition
    for (line = line_at(line.end, end); line.start < end; line = line_at(line.end, end)) {
        span words = {skip(line, " \t"), line.end};
        const char *closing = find(words, "```");
        if (found->rank != OTHER_LANGUAGE && (begins(words, "def ") || begins(words, "class ")) &&
            found->rank != DEFINES && !has_tests) {
            has_tests = defines_a_test(words);
            found->rank = has_tests ? found->rank : DEFINES;
        }
        if (closing &&
            (closing == words.start || skip((span){closing, line.end}, "` \r\n") == line.end)) {
            found->body.end = closing == words.start ? line.start : closing;
            return line.end;
        }
    }
    return end;
}

static block best_block(span text) {
    block best = {.body = text};
    while (text.start < text.end) {
        span line = line_at(text.start, text.end);
        const char *fence = find(line, "```");
        text.start = line.end;
        if (!fence || find((span){skip((span){fence, line.end}, "`"), line.end}, "`"))
            continue;
        block found;
        text.start = read_block(&found, line, fence, text.end);
        bool empty = skip(found.body, " \t\r\n") == found.body.end;
        // A lone fence after bare code closes a block that the prompt opened.
        if (empty && best.rank == 0)
            best.body.end = fence;
        else if (!empty && (found.rank > best.rank || found.rank == DEFINES))
            best = found;
    }
    return best;
}

void hr_code_extract(hr_buf *code, const char *reply, size_t size) {
    span text = {reply, reply + size};
    const char *thought_end = find(text, "</think>");
    if (thought_end)
        text.start = thought_end + strlen("</think>");
    block best = best_block(text);
    bool begun = false;
    for (span line = line_at(best.body.start, best.body.end); line.start < best.body.end;
         line = line_at(line.end, best.body.end)) {
        size_t indent = (size_t)(skip(line, " ") - line.start);
        line.start += indent < best.indent ? indent : best.indent;
        begun = begun || skip(line, " \t\r\n") < line.end;
        if (begun)
            hr_buf_append(code, line.start, (size_t)(line.end - line.start));
    }
}
