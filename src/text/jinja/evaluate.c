// Expressions and calls.
#include "text/jinja/interpreter.h"

static void add_named(j_job *job, j_dict *named, j_value name, j_value value) {
    j_text text = hr_j_as_text(job, name);
    if (hr_j_lookup(job, named, name))
        hr_j_fail(job, "the argument '%.*s' is given twice", J_SHOW(text));
    hr_j_store(job, named, name, value);
}

static j_arguments evaluate_arguments(j_scope *scope, const j_node *part) {
    j_job *job = scope->render->job;
    j_arguments all = {0};
    for (; part; part = part->next) {
        j_value value = hr_j_evaluate(scope, part->subject);
        if (part->variant == J_BY_POSITION) {
            hr_j_push(job, &all.positional, value);
        } else if (part->variant == J_BY_NAME) {
            add_named(job, &all.named, part->value, value);
        } else if (part->variant == J_SPREAD_LIST) {
            const j_list *items = hr_j_items(job, value);
            for (size_t i = 0; i < items->count; i++)
                hr_j_push(job, &all.positional, items->items[i]);
        } else {
            if (value.kind != J_DICT)
                hr_j_fail_type(job, value, "a dict after **");
            for (size_t i = 0; i < value.dict->keys.count; i++)
                add_named(job, &all.named, value.dict->keys.items[i], value.dict->values.items[i]);
        }
    }
    return all;
}

// Returns J_ABSENT if there is none, and leaves J_ABSENT in its place.
static j_value take_named(j_job *job, const j_arguments *all, j_text name) {
    j_value *slot = hr_j_lookup(job, &all->named, j_string(name)), value = {0};
    if (slot) {
        value = *slot;
        slot->kind = J_ABSENT;
    }
    return value;
}

// A macro takes further arguments only if it reads `caller`, `varargs` or `kwargs`.
static void bind_surplus(j_scope *scope, const j_node *macro, const j_arguments *all, size_t used) {
    j_job *job = scope->render->job;
    if (macro->variant & 1 << J_NAME_CALLER) {
        j_value caller = take_named(job, all, J_LITERAL("caller"));
        hr_j_set(scope, J_NAME_CALLER,
                 hr_j_given(caller) ? caller : j_undefined(J_LITERAL("caller")));
    }
    if (macro->variant & 1 << J_NAME_VARARGS) {
        j_list *rest = hr_j_list(job, 0);
        while (used < all->positional.count)
            hr_j_push(job, rest, all->positional.items[used++]);
        hr_j_set(scope, J_NAME_VARARGS, j_sequence(J_TUPLE, rest));
    }
    if (used < all->positional.count)
        hr_j_fail(job, "'%.*s' takes at most %zu arguments, not %zu", J_SHOW(macro->value.text),
                  used, all->positional.count);
    j_dict *rest = NULL;
    if (macro->variant & 1 << J_NAME_KWARGS) {
        j_value kwargs = hr_j_dict(job);
        hr_j_set(scope, J_NAME_KWARGS, kwargs);
        rest = kwargs.dict;
    }
    for (size_t i = 0; i < all->named.keys.count; i++) {
        j_value name = all->named.keys.items[i], value = all->named.values.items[i];
        if (value.kind == J_ABSENT)
            continue;
        if (!rest)
            hr_j_fail(job, "'%.*s' got an unknown or repeated argument '%.*s'",
                      J_SHOW(macro->value.text), J_SHOW(name.text));
        hr_j_store(job, rest, name, value);
    }
}

static j_value call_macro(const j_macro *macro, const j_arguments *all) {
    j_scope *scope = hr_j_inner_scope(macro->scope);
    const j_render *render = scope->render;
    size_t used = 0;
    for (const j_node *parameter = macro->node->items; parameter; parameter = parameter->next) {
        j_text name = render->jinja->names[parameter->name].text;
        j_value value = used < all->positional.count ? all->positional.items[used++]
                                                     : take_named(render->job, all, name);
        if (value.kind == J_ABSENT) {
            hr_j_set(scope, parameter->name, j_undefined(name));
            if (!parameter->subject)
                continue;
            value = hr_j_evaluate(scope, parameter->subject);
        }
        hr_j_set(scope, parameter->name, value);
    }
    bind_surplus(scope, macro->node, all, used);
    return hr_j_capture(scope, macro->node->body);
}

// A call, a filter or a test.
static j_value apply(j_scope *scope, const j_node *node, j_value subject) {
    j_job *job = scope->render->job;
    j_arguments all = evaluate_arguments(scope, node->items);
    job->line = node->line;
    if (node->kind != J_NODE_CALL) {
        if (!node->builtin)
            hr_j_refuse(job, node->kind == J_NODE_FILTER ? "filter" : "test", node->value.text);
        return hr_j_invoke(job, node->builtin, subject, &all);
    }
    if (subject.kind == J_FUNCTION)
        return hr_j_invoke(job, subject.function->builtin, subject.function->self, &all);
    if (subject.kind == J_MACRO)
        return call_macro(subject.macro, &all);
    if (subject.kind != J_LOOP)
        hr_j_fail_type(job, subject, "something to call");
    if (!subject.loop->node->variant || all.positional.count != 1)
        hr_j_fail(job, "loop() takes one argument, in a loop that is marked 'recursive'");
    return hr_j_recurse(subject.loop, all.positional.items[0]);
}

static j_value make_sequence(j_scope *scope, const j_node *node) {
    j_list *list = hr_j_list(scope->render->job, 0);
    for (const j_node *item = node->items; item; item = item->next)
        hr_j_push(scope->render->job, list, hr_j_evaluate(scope, item));
    return j_sequence(node->variant, list);
}

static j_value make_dict(j_scope *scope, const j_node *node) {
    j_value result = hr_j_dict(scope->render->job);
    for (const j_node *item = node->items; item; item = item->next->next) {
        j_value key = hr_j_evaluate(scope, item);
        hr_j_store(scope->render->job, result.dict, key, hr_j_evaluate(scope, item->next));
    }
    return result;
}

static j_value slice(j_scope *scope, const j_node *bounds, j_value subject) {
    j_value start = hr_j_evaluate(scope, bounds), stop = hr_j_evaluate(scope, bounds->next);
    j_value step = hr_j_evaluate(scope, bounds->next->next);
    return hr_j_slice(scope->render->job, subject, start, stop, step);
}

static bool compare_chain(j_scope *scope, const j_node *part, j_value left) {
    for (; part; part = part->next) {
        j_value right = hr_j_evaluate(scope, part->subject);
        if (!hr_j_compare(scope->render->job, part->variant, left, right))
            return false;
        left = right;
    }
    return true;
}

static j_value operate(j_scope *scope, const j_node *node, j_value subject) {
    j_job *job = scope->render->job;
    job->line = node->line;
    switch (node->kind) {
    case J_NODE_ATTRIBUTE:
        return hr_j_attribute(job, subject, node->value.text);
    case J_NODE_ITEM:
        return hr_j_item(job, subject, hr_j_evaluate(scope, node->operand));
    case J_NODE_SLICE:
        return slice(scope, node->items, subject);
    case J_NODE_NOT:
        return j_bool(!hr_j_truth(subject));
    case J_NODE_UNARY:
        if (node->variant == J_SUBTRACT)
            return hr_j_negate(job, subject);
        return hr_j_is_integer(subject) ? j_int(subject.integer)
                                        : j_float(hr_j_as_float(job, subject));
    case J_NODE_ARITHMETIC:
        return hr_j_arithmetic(job, node->variant, subject, hr_j_evaluate(scope, node->operand));
    case J_NODE_CONCAT:
        return hr_j_concat(job, subject, hr_j_evaluate(scope, node->operand));
    case J_NODE_AND:
        return hr_j_truth(subject) ? hr_j_evaluate(scope, node->operand) : subject;
    case J_NODE_OR:
        return hr_j_truth(subject) ? subject : hr_j_evaluate(scope, node->operand);
    case J_NODE_COMPARE:
        return j_bool(compare_chain(scope, node->items, subject));
    default:
        return apply(scope, node, subject);
    }
}

static j_value evaluate_leniently(j_scope *scope, const j_node *node);

static j_value evaluate_subject(j_scope *scope, const j_node *node) {
    bool lenient = scope->render->strict &&
                   (node->kind == J_NODE_FILTER || node->kind == J_NODE_TEST) &&
                   hr_j_word_index("default d defined undefined", node->value.text) >= 0;
    return lenient ? evaluate_leniently(scope, node->subject) : hr_j_evaluate(scope, node->subject);
}

static j_value evaluate_compound(j_scope *scope, const j_node *node) {
    switch (node->kind) {
    case J_NODE_SEQUENCE:
        return make_sequence(scope, node);
    case J_NODE_DICT:
        return make_dict(scope, node);
    case J_NODE_CHOICE:
        return hr_j_evaluate(scope, hr_j_truth(hr_j_evaluate(scope, node->condition))
                                        ? node->subject
                                        : node->otherwise);
    case J_NODE_CAPTURE:
        return hr_j_capture(hr_j_inner_scope(scope), node->body);
    case J_NODE_MACRO:
        return (j_value){.kind = J_MACRO, .macro = J_NEW(scope->render->job, j_macro, node, scope)};
    default:
        return operate(scope, node, evaluate_subject(scope, node));
    }
}

static j_value evaluate_leniently(j_scope *scope, const j_node *node) {
    hr_j_spend(scope->render->job, 1);
    if (node->kind == J_NODE_CONSTANT)
        return node->value;
    if (node->kind == J_NODE_NAME)
        return hr_j_get(scope, node->name);
    hr_j_enter(scope->render->job);
    j_value value = evaluate_compound(scope, node);
    hr_j_leave(scope->render->job);
    return value;
}

j_value hr_j_evaluate(j_scope *scope, const j_node *node) {
    j_value value = evaluate_leniently(scope, node);
    if (scope->render->strict && value.kind == J_UNDEFINED &&
        (node->kind == J_NODE_NAME || node->kind == J_NODE_ATTRIBUTE || node->kind == J_NODE_ITEM))
        hr_j_fail(scope->render->job, "'%.*s' is undefined", J_SHOW(value.text));
    return value;
}
