// Statements, and the template as a whole.
#include "base/bounded.h"
#include "text/jinja/parser.h"

static j_node *parse_statement(j_parser *p);

// Jinja allows Python's colon before the end of an opening tag.
static void end_opening_tag(j_parser *p) {
    hr_j_accept(p, ":");
    hr_j_expect(p, "%}");
}

// Stops at the name of a tag in `closers`, or at the end of the template.
static j_node *parse_until(j_parser *p, const char *closers) {
    j_node *first = NULL, **tail = &first;
    hr_j_enter(p->job);
    while (p->token->kind != J_TOKEN_END) {
        j_node *node = hr_j_node(p, J_NODE_PRINT, NULL);
        if (p->token->kind == J_TOKEN_TEXT) {
            node->subject = hr_j_constant(p, j_string(hr_j_advance(p)->text));
        } else if (hr_j_accept(p, "{{")) {
            node->subject = hr_j_parse_tuple(p, true);
            hr_j_expect(p, "}}");
        } else {
            hr_j_expect(p, "{%");
            if (hr_j_word_index(closers, p->token->text) >= 0)
                break;
            node = parse_statement(p);
            hr_j_expect(p, "%}");
        }
        tail = hr_j_link(tail, node);
    }
    hr_j_leave(p->job);
    return first;
}

// The last of `closers` is the one that ends the whole statement.
static j_node *parse_body(j_parser *p, const char *closers) {
    int line = p->token->line;
    end_opening_tag(p);
    j_node *body = parse_until(p, closers);
    if (p->token->kind == J_TOKEN_END) {
        const char *space = strrchr(closers, ' ');
        p->job->line = line;
        hr_j_fail(p->job, "this tag has no '%s'", space ? space + 1 : closers);
    }
    return body;
}

// A body with variables of its own, and its closing word.
static j_node *parse_scope(j_parser *p, const char *closer, bool in_loop) {
    bool was_in_loop = p->in_loop;
    p->in_loop = in_loop;
    p->scopes++;
    j_node *body = parse_body(p, closer);
    p->scopes--;
    p->in_loop = was_in_loop;
    hr_j_advance(p);
    return body;
}

static j_node *parse_variable(j_parser *p) {
    j_node *node = hr_j_node(p, J_NODE_NAME, NULL);
    node->name = hr_j_intern(p, hr_j_expect_name(p));
    return node;
}

static j_node *parse_target(j_parser *p);

static j_node *parse_one_target(j_parser *p) {
    if (hr_j_accept(p, "(")) {
        hr_j_enter(p->job);
        j_node *inner = parse_target(p);
        hr_j_leave(p->job);
        hr_j_expect(p, ")");
        return inner;
    }
    j_node *node = parse_variable(p);
    if (hr_j_accept(p, ".")) {
        hr_j_mention(p, node->name, false);
        node = hr_j_node(p, J_NODE_ATTRIBUTE, node);
        node->value = j_string(hr_j_expect_name(p));
    }
    return node;
}

static j_node *parse_target(j_parser *p) {
    j_node *first = parse_one_target(p);
    if (!hr_j_token_is(p->token, ","))
        return first;
    j_node *node = hr_j_node(p, J_NODE_SEQUENCE, NULL), **tail = hr_j_link(&node->items, first);
    while (hr_j_accept(p, ",") && !hr_j_token_is(p->token, ")"))
        tail = hr_j_link(tail, parse_one_target(p));
    return node;
}

static void mention_target(j_parser *p, const j_node *target) {
    if (target->kind == J_NODE_NAME)
        hr_j_mention(p, target->name, true);
    for (const j_node *item = target->items; item; item = item->next)
        mention_target(p, item);
}

static j_node *parse_if(j_parser *p) {
    j_node *first = NULL, **tail = &first;
    p->branches++;
    do {
        j_node *node = *tail = hr_j_node(p, J_NODE_IF, NULL);
        node->condition = hr_j_parse_tuple(p, false);
        node->body = parse_body(p, "elif else endif");
        tail = &node->otherwise;
    } while (hr_j_accept(p, "elif"));
    if (hr_j_accept(p, "else"))
        *tail = parse_body(p, "endif");
    hr_j_advance(p);
    p->branches--;
    return first;
}

static j_node *parse_for(j_parser *p) {
    j_node *node = hr_j_node(p, J_NODE_FOR, NULL);
    node->target = parse_target(p);
    hr_j_expect(p, "in");
    node->subject = hr_j_parse_tuple(p, false);
    bool was_in_loop = p->in_loop;
    p->in_loop = true;
    p->scopes++;
    if (hr_j_accept(p, "if"))
        node->condition = hr_j_parse_expression(p);
    node->variant = hr_j_accept(p, "recursive");
    node->body = parse_body(p, "else endfor");
    p->scopes--;
    p->in_loop = was_in_loop;
    if (hr_j_is(hr_j_advance(p)->text, "else"))
        node->otherwise = parse_scope(p, "endfor", was_in_loop && !node->variant);
    return node;
}

// The filters that follow, applied to the output of the body after them.
static j_node *parse_capture(j_parser *p, bool starts_with_filter, const char *closer) {
    j_node *capture = hr_j_node(p, J_NODE_CAPTURE, NULL);
    j_node *node = starts_with_filter ? hr_j_parse_filter(p, capture) : capture;
    while (hr_j_accept(p, "|"))
        node = hr_j_parse_filter(p, node);
    capture->body = parse_scope(p, closer, false);
    return node;
}

static j_node *parse_set(j_parser *p) {
    j_node *node = hr_j_node(p, J_NODE_SET, NULL);
    node->target = parse_target(p);
    node->subject =
        hr_j_accept(p, "=") ? hr_j_parse_tuple(p, true) : parse_capture(p, false, "endset");
    mention_target(p, node->target);
    return node;
}

static j_node *parse_filter_block(j_parser *p) {
    return hr_j_node(p, J_NODE_PRINT, parse_capture(p, true, "endfilter"));
}

static j_node *parse_with(j_parser *p) {
    j_node *node = hr_j_node(p, J_NODE_SCOPE, NULL), **tail = &node->items;
    while (node->items ? hr_j_accept(p, ",") : !hr_j_token_is(p->token, "%}")) {
        j_node *set = hr_j_node(p, J_NODE_SET, NULL);
        set->target = parse_target(p);
        hr_j_expect(p, "=");
        set->subject = hr_j_parse_expression(p);
        tail = hr_j_link(tail, set);
    }
    node->body = parse_scope(p, "endwith", p->in_loop);
    return node;
}

// transformers marks the assistant's text with it. It prints its body.
static j_node *parse_generation(j_parser *p) {
    j_node *node = hr_j_node(p, J_NODE_SCOPE, NULL);
    node->body = parse_scope(p, "endgeneration", false);
    return node;
}

// After the opening bracket.
static j_node *parse_parameters(j_parser *p) {
    j_node *first = NULL, **tail = &first;
    p->scopes++;
    while (hr_j_another(p, !first, ")")) {
        j_node *parameter = parse_variable(p);
        parameter->kind = J_NODE_PART;
        if (hr_j_accept(p, "="))
            parameter->subject = hr_j_parse_expression(p);
        tail = hr_j_link(tail, parameter);
    }
    p->scopes--;
    return first;
}

static void parse_macro_body(j_parser *p, j_node *macro, const char *closer) {
    int outer = p->special_names;
    p->special_names = 0;
    macro->body = parse_scope(p, closer, false);
    macro->variant = p->special_names;
    p->special_names |= outer;
    for (const j_node *parameter = macro->items; parameter; parameter = parameter->next)
        if (parameter->name < J_SPECIAL_NAMES)
            macro->variant &= ~(1 << parameter->name);
}

static j_node *parse_macro(j_parser *p) {
    j_node *macro = hr_j_node(p, J_NODE_MACRO, NULL), *node = hr_j_node(p, J_NODE_SET, macro);
    macro->value = j_string(p->token->text);
    node->target = parse_variable(p);
    mention_target(p, node->target);
    hr_j_expect(p, "(");
    macro->items = parse_parameters(p);
    parse_macro_body(p, macro, "endmacro");
    return node;
}

// The body becomes a macro, passed as `caller`.
static j_node *parse_call_block(j_parser *p) {
    j_node *macro = hr_j_node(p, J_NODE_MACRO, NULL), *argument = hr_j_node(p, J_NODE_PART, macro);
    argument->variant = J_BY_NAME;
    argument->value = macro->value = j_string(J_LITERAL("caller"));
    if (hr_j_accept(p, "("))
        macro->items = parse_parameters(p);
    j_node *call = hr_j_parse_expression(p);
    if (call->kind != J_NODE_CALL)
        hr_j_fail(p->job, "'call' must be followed by a call");
    argument->next = call->items;
    call->items = argument;
    parse_macro_body(p, macro, "endcall");
    return hr_j_node(p, J_NODE_PRINT, call);
}

static j_node *parse_statement(j_parser *p) {
    static const struct {
        const char *tag;
        j_node *(*parse)(j_parser *p);
    } tags[] = {
        {"if", parse_if},       {"for", parse_for},
        {"set", parse_set},     {"filter", parse_filter_block},
        {"with", parse_with},   {"generation", parse_generation},
        {"macro", parse_macro}, {"call", parse_call_block},
    };
    j_text tag = hr_j_expect_name(p);
    for (size_t i = 0; i < HR_COUNT(tags); i++)
        if (hr_j_is(tag, tags[i].tag))
            return tags[i].parse(p);
    if (hr_j_word_index("break continue", tag) >= 0) {
        if (!p->in_loop)
            hr_j_fail(p->job, "'%.*s' is not directly inside a loop", J_SHOW(tag));
        return hr_j_node(p, hr_j_is(tag, "break") ? J_NODE_BREAK : J_NODE_CONTINUE, NULL);
    }
    if (hr_j_starts(tag, J_LITERAL("end")) || hr_j_word_index("elif else", tag) >= 0)
        hr_j_fail(p->job, "'%.*s' does not match the open tag", J_SHOW(tag));
    hr_j_refuse(p->job, "tag", tag);
}

typedef struct {
    j_text source;
    hr_jinja *jinja;
} compilation;

static void compile(j_job *job, void *context) {
    compilation *c = context;
    c->jinja = J_NEW(job, hr_jinja, .name = hr_j_copy(job, job->name, strlen(job->name) + 1));
    j_parser p = {.job = job, .token = hr_j_tokenize(job, c->source), .jinja = c->jinja};
    static const char *const special[J_SPECIAL_NAMES] = {"loop", "caller", "varargs", "kwargs"};
    for (size_t i = 0; i < J_SPECIAL_NAMES; i++)
        hr_j_intern(&p, (j_text){special[i], strlen(special[i])});
    c->jinja->body = parse_until(&p, "");
    c->jinja->arena = job->arena;
}

bool hr_jinja_compile(hr_jinja **out, const char *name, const char *source, size_t size,
                      hr_error *err) {
    *out = NULL;
    if (size > (size_t)HR_MAX_TEMPLATE_MIB << 20)
        return hr_reject(err,
                         "%s has %zu bytes, but a template may have at most %d MiB; shorten it",
                         name, size, HR_MAX_TEMPLATE_MIB);
    hr_buf scratch = {0};
    j_job job = {.name = name, .out = &scratch, .err = err};
    compilation c = {.source = {size ? source : "", size}};
    bool ok = hr_j_run(&job, compile, &c);
    if (!ok)
        hr_j_arena_free(&job.arena);
    hr_buf_free(&scratch);
    *out = ok ? c.jinja : NULL;
    return ok;
}

void hr_jinja_free(hr_jinja *jinja) {
    if (jinja)
        hr_j_arena_free(&jinja->arena);
}
