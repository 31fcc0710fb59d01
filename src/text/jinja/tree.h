// A compiled template.
#ifndef HR_TEXT_JINJA_TREE_H
#define HR_TEXT_JINJA_TREE_H

#include "text/jinja/builtin.h"
#include "text/jinja/jinja.h"

// Each comment lists the fields in use.
typedef enum {
    // Expressions
    J_NODE_CONSTANT,   // value
    J_NODE_NAME,       // name
    J_NODE_SEQUENCE,   // items; variant is J_LIST or J_TUPLE
    J_NODE_DICT,       // items: a key, its value, and so on
    J_NODE_ATTRIBUTE,  // subject.value
    J_NODE_ITEM,       // subject[operand]
    J_NODE_SLICE,      // subject[items], always three
    J_NODE_CALL,       // subject(items)
    J_NODE_FILTER,     // subject | value(items); builtin, which is NULL if unknown
    J_NODE_TEST,       // subject is value(items); likewise
    J_NODE_NOT,        // subject
    J_NODE_UNARY,      // subject; variant is J_ADD or J_SUBTRACT
    J_NODE_ARITHMETIC, // subject, operand; variant is a j_sign
    J_NODE_CONCAT,     // subject ~ operand
    J_NODE_AND,        // subject, operand
    J_NODE_OR,         // subject, operand
    J_NODE_COMPARE,    // subject, then items, each a J_NODE_PART whose variant is a j_comparison
    J_NODE_CHOICE,     // subject if condition else otherwise
    J_NODE_CAPTURE,    // body, whose output is the value
    J_NODE_MACRO,      // value(items) body; variant has a bit for each special name that it reads
    // An argument (variant is a j_passing, value its name), a parameter (name, with a default or
    // not) or the right side of a comparison. The expression is in subject.
    J_NODE_PART,
    // Statements
    J_NODE_PRINT, // subject
    J_NODE_IF,    // condition, body, otherwise
    J_NODE_FOR,   // target in subject if condition, body, otherwise; variant if recursive
    J_NODE_SET,   // target = subject
    J_NODE_SCOPE, // body, after items: each a J_NODE_SET whose subject is read outside
    J_NODE_BREAK,
    J_NODE_CONTINUE,
} j_node_kind;

typedef enum { J_BY_POSITION, J_BY_NAME, J_SPREAD_LIST, J_SPREAD_DICT } j_passing;

typedef struct j_node {
    j_node_kind kind;
    int line, variant;
    size_t name; // an index into the template's names
    j_value value;
    const j_builtin *builtin;
    struct j_node *subject, *operand, *items, *target, *condition, *body, *otherwise;
    struct j_node *next; // in a body or among items
} j_node;

// The first names of every template.
enum { J_NAME_LOOP, J_NAME_CALLER, J_NAME_VARARGS, J_NAME_KWARGS, J_SPECIAL_NAMES };

typedef struct {
    j_text text;
    bool mentioned; // at the top level
    // If the top level first mentions a name by setting it outside any `if`, Jinja never looks
    // it up among the variables, not even for a loop or macro that runs earlier.
    bool hides_variable;
} j_name;

struct hr_jinja {
    j_arena arena;
    const char *name;
    const j_node *body;
    j_name *names;
    size_t name_count;
};

#endif
