// Expressions, from the tightest binding to the loosest.
#include "text/jinja/parser.h"

static j_node *parse_name(j_parser *p) {
    int constant = hr_j_word_index("false False true True none None", p->token->text);
    if (constant >= 0) {
        hr_j_advance(p);
        return hr_j_constant(p, constant >= 4 ? j_none() : j_bool(constant >= 2));
    }
    j_node *node = hr_j_node(p, J_NODE_NAME, NULL);
    node->name = hr_j_intern(p, hr_j_advance(p)->text);
    hr_j_mention(p, node->name, false);
    return node;
}

// Strings that follow each other are one.
static j_node *parse_literal(j_parser *p) {
    if (p->token->value.kind != J_STRING)
        return hr_j_constant(p, hr_j_advance(p)->value);
    size_t mark = p->job->out->size;
    while (p->token->value.kind == J_STRING)
        hr_j_write(p->job, hr_j_advance(p)->value.text);
    return hr_j_constant(p, j_string(hr_j_take(p->job, mark)));
}

static j_node *parse_collection(j_parser *p, j_node_kind kind, const char *closing) {
    j_node *node = hr_j_node(p, kind, NULL), **tail = &node->items;
    node->variant = J_LIST;
    while (hr_j_another(p, !node->items, closing)) {
        tail = hr_j_link(tail, hr_j_parse_expression(p));
        if (kind == J_NODE_DICT) {
            hr_j_expect(p, ":");
            tail = hr_j_link(tail, hr_j_parse_expression(p));
        }
    }
    return node;
}

static j_node *parse_primary(j_parser *p) {
    if (p->token->kind == J_TOKEN_NAME)
        return parse_name(p);
    if (p->token->kind == J_TOKEN_LITERAL)
        return parse_literal(p);
    if (hr_j_accept(p, "["))
        return parse_collection(p, J_NODE_SEQUENCE, "]");
    if (hr_j_accept(p, "{"))
        return parse_collection(p, J_NODE_DICT, "}");
    if (!hr_j_accept(p, "("))
        hr_j_fail_expected(p, "an expression");
    if (hr_j_accept(p, ")"))
        return hr_j_constant(p, j_sequence(J_TUPLE, hr_j_list(p->job, 0)));
    j_node *node = hr_j_parse_tuple(p, true);
    hr_j_expect(p, ")");
    return node;
}

// After the opening bracket.
static j_node *parse_arguments(j_parser *p) {
    j_node *first = NULL, **tail = &first;
    bool named = false;
    while (hr_j_another(p, !first, ")")) {
        j_node *argument = hr_j_node(p, J_NODE_PART, NULL);
        if (hr_j_accept(p, "*")) {
            argument->variant = J_SPREAD_LIST;
        } else if (hr_j_accept(p, "**")) {
            argument->variant = J_SPREAD_DICT;
        } else if (p->token->kind == J_TOKEN_NAME && hr_j_token_is(p->token->next, "=")) {
            named = true;
            argument->variant = J_BY_NAME;
            argument->value = j_string(hr_j_advance(p)->text);
            hr_j_advance(p);
        } else if (named) {
            hr_j_fail_expected(p, "a named argument after a named one");
        }
        argument->subject = hr_j_parse_expression(p);
        tail = hr_j_link(tail, argument);
    }
    return first;
}

static j_node *parse_call(j_parser *p, j_node *subject) {
    j_node *node = hr_j_node(p, J_NODE_CALL, subject);
    node->items = parse_arguments(p);
    return node;
}

static j_node *parse_dot(j_parser *p, j_node *subject) {
    bool index = p->token->value.kind == J_INT;
    j_node *node = hr_j_node(p, index ? J_NODE_ITEM : J_NODE_ATTRIBUTE, subject);
    if (index)
        node->operand = parse_literal(p);
    else
        node->value = j_string(hr_j_expect_name(p));
    return node;
}

static j_node *parse_bound(j_parser *p) {
    bool left_out = hr_j_token_is(p->token, ":") || hr_j_token_is(p->token, "]");
    return left_out ? hr_j_constant(p, j_none()) : hr_j_parse_expression(p);
}

static j_node *parse_subscript(j_parser *p, j_node *subject) {
    j_node *node = hr_j_node(p, J_NODE_ITEM, subject), *first = parse_bound(p);
    if (hr_j_accept(p, ":")) {
        node->kind = J_NODE_SLICE;
        node->items = first;
        first->next = parse_bound(p);
        first->next->next = hr_j_accept(p, ":") ? parse_bound(p) : hr_j_constant(p, j_none());
    } else {
        node->operand = first;
    }
    hr_j_expect(p, "]");
    return node;
}

static j_node *parse_postfix(j_parser *p, j_node *node) {
    for (;;) {
        if (hr_j_accept(p, "."))
            node = parse_dot(p, node);
        else if (hr_j_accept(p, "["))
            node = parse_subscript(p, node);
        else if (hr_j_accept(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}

j_node *hr_j_parse_filter(j_parser *p, j_node *subject) {
    j_node *node = hr_j_node(p, J_NODE_FILTER, subject);
    node->value = j_string(hr_j_expect_name(p));
    node->builtin = hr_j_find_filter(node->value.text);
    if (hr_j_accept(p, "("))
        node->items = parse_arguments(p);
    return node;
}

static bool starts_test_argument(const j_token *token) {
    if (token->kind == J_TOKEN_NAME)
        return hr_j_word_index("else or and is", token->text) < 0;
    return token->kind == J_TOKEN_LITERAL || hr_j_token_is(token, "[") || hr_j_token_is(token, "{");
}

static j_node *parse_test(j_parser *p, j_node *subject) {
    bool negated = hr_j_accept(p, "not");
    j_node *node = hr_j_node(p, J_NODE_TEST, subject);
    node->value = j_string(hr_j_expect_name(p));
    node->builtin = hr_j_find_builtin(hr_j_tests, node->value.text);
    if (hr_j_accept(p, "("))
        node->items = parse_arguments(p);
    else if (starts_test_argument(p->token))
        node->items = hr_j_node(p, J_NODE_PART, parse_postfix(p, parse_primary(p)));
    return negated ? hr_j_node(p, J_NODE_NOT, node) : node;
}

static j_node *parse_signed(j_parser *p) {
    bool minus = hr_j_accept(p, "-");
    if (!minus && !hr_j_accept(p, "+"))
        return parse_postfix(p, parse_primary(p));
    hr_j_enter(p->job);
    j_node *node = hr_j_node(p, J_NODE_UNARY, parse_signed(p));
    node->variant = minus ? J_SUBTRACT : J_ADD;
    hr_j_leave(p->job);
    return node;
}

static j_node *parse_filtered(j_parser *p) {
    for (j_node *node = parse_signed(p);;) {
        if (hr_j_accept(p, "|"))
            node = hr_j_parse_filter(p, node);
        else if (hr_j_accept(p, "is"))
            node = parse_test(p, node);
        else if (hr_j_accept(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}

typedef enum { OR, AND, NOT, COMPARISON, SUM, CONCAT, PRODUCT, POWER, OPERAND } level;

static const struct {
    const char *word;
    level level;
    j_node_kind kind;
    int variant;
} operators[] = {
    {"or", OR, J_NODE_OR, 0},
    {"and", AND, J_NODE_AND, 0},
    {"+", SUM, J_NODE_ARITHMETIC, J_ADD},
    {"-", SUM, J_NODE_ARITHMETIC, J_SUBTRACT},
    {"~", CONCAT, J_NODE_CONCAT, 0},
    {"*", PRODUCT, J_NODE_ARITHMETIC, J_MULTIPLY},
    {"/", PRODUCT, J_NODE_ARITHMETIC, J_DIVIDE},
    {"//", PRODUCT, J_NODE_ARITHMETIC, J_FLOOR_DIVIDE},
    {"%", PRODUCT, J_NODE_ARITHMETIC, J_MODULO},
    {"**", POWER, J_NODE_ARITHMETIC, J_POWER},
};

static j_node *accept_operator(j_parser *p, level at, j_node *left) {
    for (size_t i = 0; i < HR_COUNT(operators); i++) {
        if (operators[i].level == at && hr_j_accept(p, operators[i].word)) {
            j_node *node = hr_j_node(p, operators[i].kind, left);
            node->variant = operators[i].variant;
            return node;
        }
    }
    return NULL;
}

// A j_comparison, or -1.
static int accept_comparison(j_parser *p) {
    bool negated = hr_j_token_is(p->token, "not") && hr_j_token_is(p->token->next, "in");
    if (negated)
        hr_j_advance(p);
    int comparison = hr_j_word_index("== != < <= > >= in", p->token->text);
    if (comparison >= 0)
        hr_j_advance(p);
    return negated ? J_NOT_IN : comparison;
}

static j_node *parse_level(j_parser *p, level at);

static j_node *parse_comparisons(j_parser *p, j_node *left) {
    j_node *first = NULL, **tail = &first;
    for (int comparison; (comparison = accept_comparison(p)) >= 0;) {
        j_node *part = hr_j_node(p, J_NODE_PART, parse_level(p, SUM));
        part->variant = comparison;
        tail = hr_j_link(tail, part);
    }
    if (!first)
        return left;
    j_node *node = hr_j_node(p, J_NODE_COMPARE, left);
    node->items = first;
    return node;
}

// Every operator groups from the left, ** included.
static j_node *parse_level(j_parser *p, level at) {
    if (at == OPERAND)
        return parse_filtered(p);
    hr_j_enter(p->job);
    j_node *node = at == NOT && hr_j_accept(p, "not")
                       ? hr_j_node(p, J_NODE_NOT, parse_level(p, NOT))
                       : parse_level(p, at + 1);
    if (at == COMPARISON)
        node = parse_comparisons(p, node);
    for (j_node *joined; (joined = accept_operator(p, at, node)); node = joined)
        joined->operand = parse_level(p, at + 1);
    hr_j_leave(p->job);
    return node;
}

j_node *hr_j_parse_expression(j_parser *p) {
    hr_j_enter(p->job);
    j_node *node = parse_level(p, OR);
    while (hr_j_accept(p, "if")) {
        node = hr_j_node(p, J_NODE_CHOICE, node);
        node->condition = parse_level(p, OR);
        node->otherwise = hr_j_accept(p, "else")
                              ? hr_j_parse_expression(p)
                              : hr_j_constant(p, j_undefined(J_LITERAL("if without else")));
    }
    hr_j_leave(p->job);
    return node;
}

j_node *hr_j_parse_tuple(j_parser *p, bool with_if) {
    j_node *first = with_if ? hr_j_parse_expression(p) : parse_level(p, OR);
    if (!hr_j_token_is(p->token, ","))
        return first;
    j_node *node = hr_j_node(p, J_NODE_SEQUENCE, NULL), **tail = hr_j_link(&node->items, first);
    node->variant = J_TUPLE;
    while (hr_j_accept(p, ",") && hr_j_word_index(") }} %}", p->token->text) < 0)
        tail = hr_j_link(tail, with_if ? hr_j_parse_expression(p) : parse_level(p, OR));
    return node;
}
