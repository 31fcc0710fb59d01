#include "text/jinja/parser.h"

#include <stdio.h>

const j_token *hr_j_advance(j_parser *p) {
    const j_token *token = p->token;
    p->token = token->next;
    p->job->line = p->token->line;
    return token;
}

bool hr_j_token_is(const j_token *token, const char *word) {
    return (token->kind == J_TOKEN_NAME || token->kind == J_TOKEN_MARK) &&
           hr_j_is(token->text, word);
}

bool hr_j_accept(j_parser *p, const char *word) {
    bool found = hr_j_token_is(p->token, word);
    if (found)
        hr_j_advance(p);
    return found;
}

void hr_j_fail_expected(j_parser *p, const char *wanted) {
    hr_j_fail(p->job, "expected %s, not '%.*s'", wanted, J_SHOW(p->token->text));
}

void hr_j_expect(j_parser *p, const char *word) {
    if (hr_j_accept(p, word))
        return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", word);
    hr_j_fail_expected(p, quoted);
}

j_text hr_j_expect_name(j_parser *p) {
    if (p->token->kind != J_TOKEN_NAME)
        hr_j_fail_expected(p, "a name");
    return hr_j_advance(p)->text;
}

bool hr_j_another(j_parser *p, bool first, const char *closing) {
    if (first || hr_j_accept(p, ","))
        return !hr_j_accept(p, closing);
    hr_j_expect(p, closing);
    return false;
}

j_node *hr_j_node(j_parser *p, j_node_kind kind, j_node *subject) {
    return J_NEW(p->job, j_node, .kind = kind, .line = p->token->line, .subject = subject);
}

j_node *hr_j_constant(j_parser *p, j_value value) {
    j_node *node = hr_j_node(p, J_NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

j_node **hr_j_link(j_node **tail, j_node *node) {
    *tail = node;
    return &node->next;
}

size_t hr_j_intern(j_parser *p, j_text name) {
    hr_jinja *jinja = p->jinja;
    hr_j_spend(p->job, jinja->name_count);
    for (size_t i = 0; i < jinja->name_count; i++)
        if (hr_j_same(jinja->names[i].text, name))
            return i;
    if (jinja->name_count == p->name_capacity) {
        p->name_capacity = 2 * p->name_capacity + 32;
        j_name *names = hr_j_alloc(p->job, p->name_capacity * sizeof *names);
        if (jinja->name_count)
            memcpy(names, jinja->names, jinja->name_count * sizeof *names);
        jinja->names = names;
    }
    jinja->names[jinja->name_count] = (j_name){.text = name};
    return jinja->name_count++;
}

void hr_j_mention(j_parser *p, size_t name, bool sets) {
    j_name *entry = &p->jinja->names[name];
    if (name < J_SPECIAL_NAMES && !sets)
        p->special_names |= 1 << name;
    if (p->scopes == 0 && !entry->mentioned) {
        entry->mentioned = true;
        entry->hides_variable = sets && p->branches == 0;
    }
}
