#include "base/yaml.h"

#include "base/bounded.h"

#include <string.h>
#include <yaml.h>

// Aliases of aliases grow a document exponentially, so what they copy is bounded.
enum { MAX_DEPTH = 64, MAX_COPIED_VALUES = 100000, MAX_COPIED_MIB = 16 };

typedef struct {
    json_t *value, *spelling;
} node;

typedef struct {
    yaml_parser_t parser;
    const char *text, *name;
    size_t size, copied, copied_bytes;
    json_t *anchors; // {name: [value, spelling]}
    json_t *lines;
    hr_buf path; // the dotted key of the node being read
    hr_error *err;
} reader;

#define reject_at(r, line, ...)                                                                    \
    (hr_error_set((r)->err, HR_BAD_INPUT, __VA_ARGS__),                                            \
     hr_fail_in((r)->err, "%s:%zu", (r)->name, (size_t)(line)))

static size_t line_of(const yaml_event_t *event) {
    return event->start_mark.line + 1;
}

static void free_node(node *n) {
    json_decref(n->value);
    json_decref(n->spelling);
    *n = (node){0};
}

static bool line_has(const reader *r, size_t line, const char *wanted) {
    size_t length = strlen(wanted);
    for (size_t at = 0; at + length <= r->size && line > 0; at++) {
        if (line == 1 && memcmp(r->text + at, wanted, length) == 0)
            return true;
        line -= r->text[at] == '\n';
    }
    return false;
}

static const char *way_out(const reader *r, size_t line) {
    const char *problem = r->parser.problem;
    if (strstr(problem, "escape") || strstr(problem, "hexdecimal"))
        return "write text that has backslashes in single quotes";
    if (line_has(r, line, "\t"))
        return "indent with spaces, not tabs";
    if (line_has(r, line, "```"))
        return "remove the ``` lines of Markdown";
    // A colon before a no-break space starts no value, which shows only on the next line.
    if (line_has(r, line, "\xc2\xa0") || line_has(r, line - 1, "\xc2\xa0"))
        return "replace the no-break spaces, as web pages have them, with ordinary ones";
    if (r->parser.context &&
        (strstr(r->parser.context, "quoted") || strstr(r->parser.context, "flow")))
        return "check that quotes and brackets are closed, and that commas part the items";
    return "check the indentation, put a space after each key's colon, and quote text that has "
           "punctuation";
}

static bool explain_problem(const reader *r) {
    const yaml_parser_t *parser = &r->parser;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return hr_no_memory(r->err);
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 1;
        for (size_t at = 0; at < parser->problem_offset && at < r->size; at++)
            line += r->text[at] == '\n';
        return reject_at(r, line, "%s; save the file as plain UTF-8 text", parser->problem);
    }
    size_t line = parser->problem_mark.line + 1, start = parser->context_mark.line + 1;
    if (parser->context && start != line)
        return reject_at(r, line, "not valid YAML: %s %s that starts on line %zu; %s",
                         parser->problem, parser->context, start, way_out(r, line));
    return reject_at(r, line, "not valid YAML: %s; %s", parser->problem, way_out(r, line));
}

// Replaces the event with the next one.
static bool advance(reader *r, yaml_event_t *event) {
    yaml_event_delete(event);
    return yaml_parser_parse(&r->parser, event) || explain_problem(r);
}

static bool admit_text(reader *r, size_t size, size_t line) {
    return (r->copied_bytes += size) <= (size_t)MAX_COPIED_MIB << 20 ||
           reject_at(r, line,
                     "aliases and nested keys expand to more than %d MiB of text; repeat less",
                     MAX_COPIED_MIB);
}

// Adds a name to the path and notes its line, unless an earlier one is known.
static bool enter_key(reader *r, const char *key, size_t line) {
    hr_buf_printf(&r->path, "%s%s", r->path.size ? "." : "", key);
    const char *path = hr_buf_text(&r->path);
    return hr_buf_check(&r->path, r->err) && admit_text(r, r->path.size, line) &&
           (json_object_get(r->lines, path) ||
            json_object_set_new(r->lines, path, json_integer((json_int_t)line)) == 0 ||
            hr_no_memory(r->err));
}

static bool check_depth(const reader *r, size_t line, int depth) {
    return depth <= MAX_DEPTH || reject_at(r, line, "nested more than %d levels deep", MAX_DEPTH);
}

// Counts a copied value against the limits, and gives its keys the line that copied them.
static bool admit_copy(reader *r, json_t *spelling, size_t line, int depth) {
    if (++r->copied > MAX_COPIED_VALUES)
        return reject_at(r, line, "aliases expand to more than %d values", MAX_COPIED_VALUES);
    bool ok = check_depth(r, line, depth) && admit_text(r, json_string_length(spelling), line);
    for (size_t i = 0; ok && i < json_array_size(spelling); i++)
        ok = admit_copy(r, json_array_get(spelling, i), line, depth + 1);
    size_t parent = r->path.size;
    const char *key;
    json_t *member;
    json_object_foreach(spelling, key, member) {
        ok = ok && enter_key(r, key, line) && admit_copy(r, member, line, depth + 1);
        hr_buf_truncate(&r->path, parent);
    }
    return ok;
}

static bool read_alias(reader *r, const yaml_event_t *event, int depth, node *out) {
    const char *name = (const char *)event->data.alias.anchor;
    json_t *pair = json_object_get(r->anchors, name);
    if (!pair)
        return reject_at(r, line_of(event),
                         "*%s has no finished &%s before it; quote text that starts with *", name,
                         name);
    if (!admit_copy(r, json_array_get(pair, 1), line_of(event), depth))
        return false;
    *out = (node){json_deep_copy(json_array_get(pair, 0)), json_deep_copy(json_array_get(pair, 1))};
    return (out->value && out->spelling) || hr_no_memory(r->err);
}

static bool read_scalar(reader *r, const yaml_event_t *event, node *out) {
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    size_t size = event->data.scalar.length;
    bool literal = tag ? strcmp(tag, YAML_STR_TAG) == 0 || strcmp(tag, "!") == 0
                       : event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    out->spelling = hr_json_text(text, size);
    out->value = literal ? hr_json_text(text, size) : hr_yaml_scalar(text);
    if (tag && strcmp(tag, YAML_FLOAT_TAG) == 0 && json_is_integer(out->value)) {
        double real = json_number_value(out->value);
        json_decref(out->value);
        out->value = json_real(real);
    }
    return (out->value && out->spelling) || hr_no_memory(r->err);
}

static bool read_node(reader *r, const yaml_event_t *event, int depth, node *out);

static bool read_sequence(reader *r, int depth, node *out) {
    *out = (node){json_array(), json_array()};
    yaml_event_t event = {0};
    bool ok = (out->value && out->spelling) || hr_no_memory(r->err);
    while (ok && (ok = advance(r, &event)) && event.type != YAML_SEQUENCE_END_EVENT) {
        node item = {0};
        ok = read_node(r, &event, depth + 1, &item) &&
             ((json_array_append(out->value, item.value) == 0 &&
               json_array_append(out->spelling, item.spelling) == 0) ||
              hr_no_memory(r->err));
        free_node(&item);
    }
    yaml_event_delete(&event);
    return ok;
}

// The map's own keys win over merged ones, and an earlier source over a later one.
static bool merge(reader *r, node from, size_t line, node *map) {
    bool many = json_is_array(from.value);
    for (size_t i = 0; i < (many ? json_array_size(from.value) : 1); i++) {
        json_t *value = many ? json_array_get(from.value, i) : from.value;
        json_t *spelling = many ? json_array_get(from.spelling, i) : from.spelling;
        if (!json_is_object(value))
            return reject_at(r, line, "<< merges a map or a list of maps, as in `<<: *defaults`");
        if (json_object_update_missing(map->value, value) != 0 ||
            json_object_update_missing(map->spelling, spelling) != 0)
            return hr_no_memory(r->err);
    }
    return true;
}

// `seen` has the line of each key that the map itself has given so far.
static bool read_member(reader *r, const yaml_event_t *key, int depth, json_t *seen, node *map) {
    size_t line = line_of(key), parent = r->path.size;
    const char *name = key->type == YAML_SCALAR_EVENT ? (const char *)key->data.scalar.value : NULL;
    if (!name || strlen(name) != key->data.scalar.length)
        return reject_at(r, line, "a key must be plain text; quote text that starts with { or [");
    bool merges = key->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && strcmp(name, "<<") == 0;
    if (!merges) {
        if (!enter_key(r, name, line))
            return false;
        const char *path = hr_buf_text(&r->path);
        json_int_t first = json_integer_value(json_object_get(seen, name));
        if (first)
            return reject_at(r, line, "the key '%s' is repeated (first on line %lld); keep one",
                             path, first);
        if (json_object_set_new(seen, name, json_integer((json_int_t)line)) != 0 ||
            json_object_set(r->lines, path, json_object_get(seen, name)) != 0)
            return hr_no_memory(r->err);
    }
    yaml_event_t event = {0};
    node member = {0};
    bool ok = advance(r, &event) && read_node(r, &event, depth + 1, &member);
    if (ok && merges)
        ok = merge(r, member, line, map);
    else if (ok)
        ok = (json_object_set(map->value, name, member.value) == 0 &&
              json_object_set(map->spelling, name, member.spelling) == 0) ||
             hr_no_memory(r->err);
    free_node(&member);
    yaml_event_delete(&event);
    hr_buf_truncate(&r->path, parent);
    return ok;
}

static bool read_mapping(reader *r, int depth, node *out) {
    *out = (node){json_object(), json_object()};
    json_t *seen = json_object();
    yaml_event_t key = {0};
    bool ok = (out->value && out->spelling && seen) || hr_no_memory(r->err);
    while (ok && (ok = advance(r, &key)) && key.type != YAML_MAPPING_END_EVENT)
        ok = read_member(r, &key, depth, seen, out);
    yaml_event_delete(&key);
    json_decref(seen);
    return ok;
}

static bool check_tag(const reader *r, size_t line, const char *tag, const json_t *value) {
    static const char *const tags[] = {
        [JSON_OBJECT] = YAML_MAP_TAG,  [JSON_ARRAY] = YAML_SEQ_TAG,  [JSON_STRING] = YAML_STR_TAG,
        [JSON_INTEGER] = YAML_INT_TAG, [JSON_REAL] = YAML_FLOAT_TAG, [JSON_TRUE] = YAML_BOOL_TAG,
        [JSON_FALSE] = YAML_BOOL_TAG,  [JSON_NULL] = YAML_NULL_TAG};
    return !tag || strcmp(tag, "!") == 0 || strcmp(tag, tags[json_typeof(value)]) == 0 ||
           reject_at(r, line,
                     "the tag %s is not supported on this value; remove it, or quote text that "
                     "starts with !",
                     tag);
}

// The caller frees *out, also after a failure.
static bool read_node(reader *r, const yaml_event_t *event, int depth, node *out) {
    if (!check_depth(r, line_of(event), depth))
        return false;
    const yaml_char_t *anchor, *tag;
    bool ok;
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return read_alias(r, event, depth, out);
    case YAML_SEQUENCE_START_EVENT:
        anchor = event->data.sequence_start.anchor, tag = event->data.sequence_start.tag;
        ok = read_sequence(r, depth, out);
        break;
    case YAML_MAPPING_START_EVENT:
        anchor = event->data.mapping_start.anchor, tag = event->data.mapping_start.tag;
        ok = read_mapping(r, depth, out);
        break;
    default:
        anchor = event->data.scalar.anchor, tag = event->data.scalar.tag;
        ok = read_scalar(r, event, out);
    }
    return ok && check_tag(r, line_of(event), (const char *)tag, out->value) &&
           (!anchor ||
            json_object_set_new(r->anchors, (const char *)anchor,
                                json_pack("[OO]", out->value, out->spelling)) == 0 ||
            hr_no_memory(r->err));
}

// Empty documents, as a stray `---` makes, are passed over.
static bool read_stream(reader *r, node *root) {
    yaml_event_t event = {0};
    bool ok;
    while ((ok = advance(r, &event)) && event.type != YAML_STREAM_END_EVENT) {
        bool frame = event.type == YAML_STREAM_START_EVENT ||
                     event.type == YAML_DOCUMENT_START_EVENT ||
                     event.type == YAML_DOCUMENT_END_EVENT;
        bool empty = event.type == YAML_SCALAR_EVENT && event.data.scalar.length == 0 &&
                     event.data.scalar.plain_implicit;
        if (frame || empty)
            continue;
        ok = root->value ? reject_at(r, line_of(&event),
                                     "a second document starts here; remove the --- before it")
                         : read_node(r, &event, 0, root);
        if (!ok)
            break;
    }
    yaml_event_delete(&event);
    if (ok && !root->value)
        *root = (node){json_null(), json_string("")};
    return ok && (root->spelling || hr_no_memory(r->err));
}

bool hr_yaml_parse(hr_yaml *yaml, const char *text, size_t size, const char *name, hr_error *err) {
    *yaml = (hr_yaml){0};
    reader r = {.text = size ? text : "", .size = size, .name = name, .err = err};
    if (!yaml_parser_initialize(&r.parser))
        return hr_no_memory(err);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)r.text, size);
    r.anchors = json_object();
    r.lines = json_object();
    node root = {0};
    bool ok = ((r.anchors && r.lines) || hr_no_memory(err)) && read_stream(&r, &root);
    *yaml = (hr_yaml){root.value, root.spelling, r.lines};
    if (!ok)
        hr_yaml_free(yaml);
    json_decref(r.anchors);
    hr_buf_free(&r.path);
    yaml_parser_delete(&r.parser);
    return ok;
}

bool hr_yaml_load(hr_yaml *yaml, const char *path, hr_error *err) {
    *yaml = (hr_yaml){0};
    hr_buf text = {0};
    bool ok = hr_file_read_bounded(path, HR_MAX_YAML_MIB, "a YAML file", &text, err) &&
              hr_yaml_parse(yaml, text.data, text.size, path, err);
    hr_buf_free(&text);
    return ok;
}

void hr_yaml_free(hr_yaml *yaml) {
    json_decref(yaml->value);
    json_decref(yaml->spelling);
    json_decref(yaml->lines);
    *yaml = (hr_yaml){0};
}
