// The tree of a game. Its main line is all that comes before the first closing bracket, so a count
// of the depth does the work of recursion.
#include "go/sgf/sgf.h"

#include <string.h>

enum { MAX_VALUES = 1 << 20 }; // on a main line

static bool is_capital(char c) {
    return c >= 'A' && c <= 'Z';
}

static bool is_letter(char c) {
    return is_capital(c) || (c >= 'a' && c <= 'z');
}

static bool is_mark(char c) {
    return c == ';' || c == '(' || c == ')';
}

// With the no-break space of text that was copied from a web page.
static const char *skip_space(const char *at, const char *end) {
    for (; at < end; at++) {
        if (end - at >= 2 && memcmp(at, "\xc2\xa0", 2) == 0)
            at++;
        else if ((uint8_t)*at > ' ')
            break;
    }
    return at;
}

// Old files spell AB as AddBlack. A name with no capital at all is taken as if it had only those.
static const char *read_name(const char *at, const char *end, char name[4]) {
    const char *start = at;
    size_t length = 0;
    memset(name, 0, 4);
    for (; at < end && is_letter(*at); at++)
        if (is_capital(*at) && length < 3)
            name[length++] = *at;
    for (int i = 0; !length && i < 3 && start + i < at; i++)
        name[i] = start[i] - 'a' + 'A';
    return at;
}

static bool starts_root_property(const char *at, const char *end) {
    static const char *const names[] = {"GM", "FF", "SZ", "CA", "AP"};
    char name[4];
    at = read_name(skip_space(at, end), end, name);
    for (size_t i = 0; i < HR_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return at < end && *at == '[';
    return false;
}

// After a fault the depth is unknown, and only a root's property tells a game from a variation.
static void seek(hr_sgf_reader *reader, const char *at, bool after_fault) {
    const char *end = reader->end;
    for (; (at = memchr(at, '(', end - at)); at++) {
        const char *next = skip_space(at + 1, end);
        bool has_node = next < end && *next == ';';
        if ((has_node && !after_fault) || starts_root_property(next + has_node, end))
            break;
    }
    reader->game = at ? at : end;
}

void hr_sgf_seek(hr_sgf_reader *reader, const char *from) {
    seek(reader, from, false);
}

// Whether the text goes on as SGF does after a value, with a property or with the game's end.
static bool goes_on_as_sgf(const char *at, const char *end) {
    bool closed = false;
    for (; (at = skip_space(at, end)) < end && is_mark(*at); at++)
        closed |= *at == ')';
    if (at == end)
        return closed;
    char name[4];
    const char *after = read_name(at, end, name);
    return is_capital(*at) && after < end && *after == '[';
}

// The bracket that ends the value at `at`, or NULL. In Shift-JIS, GBK and Big5 the second byte of
// a character may look like \ or ]. Many such files name no charset or a wrong one, and programs
// disagree on escaping those bytes, so after a byte beyond ASCII what follows the bracket decides.
static const char *end_of_value(hr_sgf_reader *reader, const char *at) {
    if (reader->unclosed && at >= reader->unclosed)
        return reader->last_resort && reader->last_resort >= at ? reader->last_resort : NULL;
    const char *start = at;
    const char *last_resort = NULL; // ends the game, if what follows is text outside it
    for (; (at = memchr(at, ']', reader->end - at)); at++) {
        const char *escapes = at;
        while (escapes > start && escapes[-1] == '\\')
            escapes--;
        bool doubtful = !reader->is_utf8 && (uint8_t)escapes[-1] >= 0x80;
        if (doubtful ? goes_on_as_sgf(at + 1, reader->end) : (at - escapes) % 2 == 0)
            return at;
        const char *next = skip_space(at + 1, reader->end);
        if (doubtful && next < reader->end && *next == ')')
            last_resort = at;
    }
    reader->unclosed = start;
    return reader->last_resort = last_resort;
}

typedef struct {
    hr_sgf_reader *reader;
    const char *at; // after a failure, the place of the fault
    size_t depth, node;
    bool past_main_line;
} scanner;

static bool scan_property(scanner *s, hr_error *err) {
    hr_sgf_reader *reader = s->reader;
    hr_sgf_property property = {.node = s->node, .start = s->at};
    const char *end = reader->end, *at = skip_space(read_name(s->at, end, property.name), end);
    if (at == end || *at != '[')
        return hr_reject(err, "a property has no value in [ ]; if this is a comment's text, "
                              "write the ] before it as \\]");
    for (s->at = at; s->at < end && *s->at == '['; property.start = s->at) {
        property.value = s->at + 1;
        const char *close = end_of_value(reader, property.value);
        if (!close)
            return hr_reject(err, "this [ is never closed; the file may be cut short");
        property.size = close - property.value;
        s->at = skip_space(close + 1, end);
        if (s->past_main_line)
            continue;
        if (reader->count == MAX_VALUES)
            return hr_reject(err, "the main line has more than %d values; remove its markup",
                             MAX_VALUES);
        if (!hr_grow(&reader->properties, &reader->capacity, reader->count + 1, sizeof property))
            return hr_no_memory(err);
        reader->properties[reader->count++] = property;
    }
    return true;
}

static bool scan_tree(scanner *s, hr_error *err) {
    const char *end = s->reader->end;
    do {
        s->at = skip_space(s->at, end);
        if (s->at == end)
            return hr_reject(err, "the game lacks its closing ); the file may be cut short");
        char c = *s->at;
        if (is_letter(c)) {
            if (!scan_property(s, err))
                return false;
            continue;
        }
        if (!is_mark(c))
            return hr_reject(err, "expected a property or one of ; ( ), but found %s",
                             c > ' ' && c < 0x7f ? (char[]){'\'', c, '\'', 0} : "other text");
        s->node++;
        s->depth += (c == '(') - (c == ')');
        s->past_main_line |= c == ')';
        s->at++;
    } while (s->depth);
    return true;
}

bool hr_sgf_scan(hr_sgf_reader *reader, hr_error *err) {
    scanner s = {.reader = reader, .at = reader->game};
    reader->count = 0;
    bool ok = scan_tree(&s, err);
    seek(reader, s.at, !ok);
    return ok || hr_sgf_fault_at(reader, s.at, err);
}

const hr_sgf_property *hr_sgf_find(const hr_sgf_reader *reader, const char *name) {
    for (size_t i = 0; i < reader->count; i++)
        if (strcmp(reader->properties[i].name, name) == 0)
            return &reader->properties[i];
    return NULL;
}
