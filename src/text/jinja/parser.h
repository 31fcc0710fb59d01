// What the parsers of expressions and of statements share.
#ifndef HR_TEXT_JINJA_PARSER_H
#define HR_TEXT_JINJA_PARSER_H

#include "text/jinja/lexer.h"
#include "text/jinja/tree.h"

typedef struct {
    j_job *job;
    const j_token *token;
    hr_jinja *jinja;
    size_t name_capacity;
    int scopes, branches; // how many of each enclose this place
    bool in_loop;
    int special_names; // a bit for each that the current macro has read
} j_parser;

// parser.c

// Returns the token that it leaves.
const j_token *hr_j_advance(j_parser *p);
// `word` is a name or a mark.
bool hr_j_token_is(const j_token *token, const char *word);
bool hr_j_accept(j_parser *p, const char *word);
void hr_j_expect(j_parser *p, const char *word);
j_text hr_j_expect_name(j_parser *p);
_Noreturn void hr_j_fail_expected(j_parser *p, const char *wanted);
// Before each item of a list in brackets: takes the comma, or takes `closing` and returns false.
bool hr_j_another(j_parser *p, bool first, const char *closing);

j_node *hr_j_node(j_parser *p, j_node_kind kind, j_node *subject);
j_node *hr_j_constant(j_parser *p, j_value value);
// Puts `node` at *tail, and returns the new tail.
j_node **hr_j_link(j_node **tail, j_node *node);
size_t hr_j_intern(j_parser *p, j_text name);
void hr_j_mention(j_parser *p, size_t name, bool sets);

// parse_expression.c

j_node *hr_j_parse_expression(j_parser *p);
// One expression, or a tuple without brackets. `with_if` allows an inline `if`.
j_node *hr_j_parse_tuple(j_parser *p, bool with_if);
// One filter, after its bar.
j_node *hr_j_parse_filter(j_parser *p, j_node *subject);

#endif
