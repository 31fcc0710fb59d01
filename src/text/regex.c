#include "text/regex.h"

#include <string.h>

enum { LEAST_STEPS = 10 * 1000 * 1000, STEPS_A_BYTE = 64 }; // for one match

// Unicode's White_Space and its complement. PCRE2's own \s also takes U+180E.
static const char spaces[] = "\\t-\\r \\x85\\xa0\\x{1680}\\x{2000}-\\x{200a}\\x{2028}\\x{2029}"
                             "\\x{202f}\\x{205f}\\x{3000}";
static const char non_spaces[] =
    "\\x00-\\x08\\x0e-\\x1f!-\\x84\\x86-\\x9f\\xa1-\\x{167f}\\x{1681}-\\x{1fff}\\x{200b}-\\x{2027}"
    "\\x{202a}-\\x{202e}\\x{2030}-\\x{205e}\\x{2060}-\\x{2fff}\\x{3001}-\\x{10ffff}";

// What Unicode 15 and 16 added. transformers knows them, and PCRE2 10.42 stops at Unicode 14.
static const char letters[] =
    "\\p{L}"
    "\\x{1c89}-\\x{1c8a}\\x{a7cb}-\\x{a7cd}\\x{a7da}-\\x{a7dc}\\x{105c0}-\\x{105f3}"
    "\\x{10d4a}-\\x{10d65}\\x{10d6f}-\\x{10d85}\\x{10ec2}-\\x{10ec4}\\x{1123f}-\\x{11240}"
    "\\x{11380}-\\x{11389}\\x{1138b}\\x{1138e}\\x{11390}-\\x{113b5}\\x{113b7}\\x{113d1}"
    "\\x{113d3}\\x{11bc0}-\\x{11be0}\\x{11f02}\\x{11f04}-\\x{11f10}\\x{11f12}-\\x{11f33}"
    "\\x{1342f}\\x{13441}-\\x{13446}\\x{13460}-\\x{143fa}\\x{16100}-\\x{1611d}"
    "\\x{16d40}-\\x{16d6c}\\x{18cff}\\x{1b132}\\x{1b155}\\x{1df25}-\\x{1df2a}"
    "\\x{1e030}-\\x{1e06d}\\x{1e4d0}-\\x{1e4eb}\\x{1e5d0}-\\x{1e5ed}\\x{1e5f0}\\x{2b739}"
    "\\x{2ebf0}-\\x{2ee5d}\\x{31350}-\\x{323af}";
static const char numbers[] =
    "\\p{N}"
    "\\x{10d40}-\\x{10d49}\\x{116d0}-\\x{116e3}\\x{11bf0}-\\x{11bf9}\\x{11f50}-\\x{11f59}"
    "\\x{16130}-\\x{16139}\\x{16d70}-\\x{16d79}\\x{1ccf0}-\\x{1ccf9}\\x{1d2c0}-\\x{1d2d3}"
    "\\x{1e4f0}-\\x{1e4f9}\\x{1e5f1}-\\x{1e5fa}";

static void append_set(hr_buf *out, const char *set, bool in_class) {
    hr_buf_printf(out, "%s%s%s", in_class ? "" : "[", set, in_class ? "" : "]");
}

static bool is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

// Returns how many bytes the escape at `at` takes, or 0 if it has no translation.
static size_t translate_escape(hr_buf *out, const char *at, bool in_class) {
    char letter = at[1];
    const char *close = letter && at[2] == '{' ? strchr(at, '}') : NULL;
    if (letter == 's' || letter == 'S') {
        append_set(out, letter == 's' ? spaces : non_spaces, in_class);
        return 2;
    }
    if (strncmp(at, "\\p{L}", 5) == 0 || strncmp(at, "\\p{N}", 5) == 0) {
        append_set(out, at[3] == 'L' ? letters : numbers, in_class);
        return 5;
    }
    if (letter == 'u' && strspn(at + 2, "0123456789abcdefABCDEF") >= 4) {
        hr_buf_printf(out, "\\x{%.4s}", at + 2);
        return 6;
    }
    if (close && strchr("pPx", letter)) {
        // To PCRE2, a script's bare name includes the characters that it shares with others.
        int length = (int)(close - at - 3);
        bool script = letter != 'x' && length > 2 && at[3] != '^';
        hr_buf_printf(out, "\\%c{%s%.*s}", letter, script ? "sc:" : "", length, at + 3);
        return length + 4;
    }
    if (!letter || (is_letter(letter) && !strchr("dDrntfxAzZ", letter)))
        return 0;
    hr_buf_append(out, at, 2);
    return 2;
}

// The length of the construct at `at` if PCRE2 gives it another meaning, or 0.
static size_t foreign_length(const char *at, bool in_class) {
    if (in_class)
        return at[0] == '[' ? 1 : strncmp(at, "&&", 2) == 0 ? 2 : 0;
    if (at[0] == '{') {
        size_t close = 1 + strspn(at + 1, "0123456789,");
        if (at[close] != '}')
            return 0;
        bool exact = !memchr(at, ',', close);
        bool suffixed = at[close + 1] == '+' || (exact && at[close + 1] == '?');
        return suffixed ? close + 2 : at[1] == ',' ? close + 1 : 0;
    }
    if (strncmp(at, "(?", 2) != 0)
        return 0;
    // Other flags differ, and so does the reach of one that is set in the middle of a group.
    size_t flags = strspn(at + 2, "imxadu-");
    return flags == 0 || strncmp(at, "(?i:", 4) == 0 ? 0 : flags + 2;
}

static bool translate(hr_buf *out, const char *pattern, hr_error *err) {
    bool in_class = false;
    for (const char *at = pattern; *at;) {
        size_t taken = 1, foreign = foreign_length(at, in_class);
        if (*at == '\\') {
            taken = translate_escape(out, at, in_class);
            foreign = taken ? 0 : 2;
        } else {
            in_class = *at == '[' || (in_class && *at != ']');
            hr_buf_putc(out, *at);
        }
        if (foreign)
            return hr_reject(err, "\"%.*s\" is not supported in the pattern %s", (int)foreign, at,
                             pattern);
        at += taken;
    }
    return hr_buf_check(out, err);
}

static bool compile(pcre2_code **out, const char *pattern, uint32_t options, hr_error *err) {
    int problem;
    size_t offset;
    *out = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | options, &problem,
                         &offset, NULL);
    if (!*out) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(problem, reason, sizeof reason);
        return hr_reject(err, "%s", (char *)reason);
    }
    // Where this fails, matching falls back on the interpreter.
    (void)pcre2_jit_compile(*out, PCRE2_JIT_COMPLETE);
    return true;
}

bool hr_regex_compile(pcre2_code **out, const char *pattern, bool literal, hr_error *err) {
    if (literal)
        return compile(out, pattern, PCRE2_LITERAL, err);
    hr_buf translated = {0};
    bool ok = translate(&translated, pattern, err) &&
              (compile(out, hr_buf_text(&translated), PCRE2_UCP | PCRE2_MULTILINE, err) ||
               hr_fail_in(err, "the pattern %s", pattern));
    hr_buf_free(&translated);
    return ok;
}

void hr_regex_scratch_free(hr_regex_scratch *scratch) {
    pcre2_match_data_free(scratch->match);
    pcre2_match_context_free(scratch->limits);
}

bool hr_regex_find(const pcre2_code *regex, const char *text, size_t size, size_t from,
                   hr_regex_scratch *scratch, size_t *start, size_t *end, hr_error *err) {
    if (!scratch->match) {
        scratch->match = pcre2_match_data_create(1, NULL);
        scratch->limits = pcre2_match_context_create(NULL);
        if (!scratch->match || !scratch->limits)
            return hr_no_memory(err);
    }
    // A fixed limit would either refuse a few megabytes of spaces, or let a pattern backtrack for
    // minutes on a short word.
    size_t steps = LEAST_STEPS + STEPS_A_BYTE * (size - from);
    pcre2_set_match_limit(scratch->limits, steps < UINT32_MAX ? steps : UINT32_MAX);
    PCRE2_SPTR subject = (PCRE2_SPTR)text;
    int result = pcre2_match(regex, subject, size, from, PCRE2_NO_UTF_CHECK, scratch->match,
                             scratch->limits);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result = pcre2_match(regex, subject, size, from, PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT,
                             scratch->match, scratch->limits);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(result, reason, sizeof reason);
        return hr_reject(err,
                         "the tokenizer's pattern failed on this text: %s; simplify the pattern in "
                         "tokenizer.json",
                         (char *)reason);
    }
    const size_t *found = pcre2_get_ovector_pointer(scratch->match);
    *start = result < 0 ? SIZE_MAX : found[0];
    *end = result < 0 ? SIZE_MAX : found[1];
    return true;
}
