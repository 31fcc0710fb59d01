// Source text to tokens, with Jinja's trim_blocks and lstrip_blocks applied.
#ifndef HR_TEXT_JINJA_LEXER_H
#define HR_TEXT_JINJA_LEXER_H

#include "text/jinja/value.h"

typedef enum {
    J_TOKEN_END,
    J_TOKEN_TEXT,
    J_TOKEN_NAME,
    J_TOKEN_LITERAL,
    J_TOKEN_MARK, // an operator, or one of {{ }} {% %}
} j_token_kind;

typedef struct j_token {
    j_token_kind kind;
    int line;
    j_text text;
    j_value value;        // of a literal
    struct j_token *next; // the end follows itself
} j_token;

// The tokens do not point into `source`.
const j_token *hr_j_tokenize(j_job *job, j_text source);

#endif
