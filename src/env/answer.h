// Picks an answer out of a row and out of a reply, and compares the two (docs/tasks/check.md).
#ifndef HR_ENV_ANSWER_H
#define HR_ENV_ANSWER_H

#include "env/env.h"
#include "env/options.h"

typedef enum {
    HR_MATCH_AUTO,  // number, json or text, by what the expected answer is
    HR_MATCH_EXACT, // but for the white space around it
    HR_MATCH_TEXT,  // but for case, spacing, quotes and a full stop
    HR_MATCH_NUMBER,
    HR_MATCH_REGEX, // the expected answer is a pattern to find in the reply
    HR_MATCH_JSON,
} hr_match;

extern const char *const hr_match_names[];

// {0} gives the defaults.
typedef struct {
    hr_match match;
    const char *column; // "answer" if NULL; a.b reaches into an object
    const char *answer_pattern, *reply_pattern;
    double tolerance, relative_tolerance;
    bool score_cut; // a reply that the length limit cut short may still be right
} hr_answer_options;

#define HR_ANSWER_OPTION(type, name, kind, member, ...)                                            \
    { name, kind, offsetof(type, answer.member), __VA_ARGS__ }

// The rows of an options table for a struct with the member `hr_answer_options answer`.
#define HR_ANSWER_OPTIONS(type)                                                                    \
    HR_ANSWER_OPTION(type, "answer", HR_OPTION_TEXT, column, .min = 0),                            \
        HR_ANSWER_OPTION(type, "match", HR_OPTION_CHOICE, match, .choices = hr_match_names),       \
        HR_ANSWER_OPTION(type, "answer_pattern", HR_OPTION_TEXT, answer_pattern, .min = 0),        \
        HR_ANSWER_OPTION(type, "reply_pattern", HR_OPTION_TEXT, reply_pattern, .min = 0),          \
        HR_ANSWER_OPTION(type, "tolerance", HR_OPTION_NUMBER, tolerance, .max = 1e15),             \
        HR_ANSWER_OPTION(type, "relative_tolerance", HR_OPTION_NUMBER, relative_tolerance,         \
                         .max = 1),                                                                \
        HR_ANSWER_OPTION(type, "score_cut", HR_OPTION_FLAG, score_cut, .min = 0)

// Safe from any thread.
typedef struct hr_matcher hr_matcher;

// The options' texts must outlive the matcher.
bool hr_matcher_open(hr_matcher **out, const hr_answer_options *options, hr_error *err);
// Accepts NULL.
void hr_matcher_close(hr_matcher *matcher);

// Gives a new array of the row's acceptable answers, which shares nothing with the row. Refuses an
// answer that no reply could match. If the column is missing, the error lists those there are.
bool hr_matcher_expect_row(const hr_matcher *matcher, const json_t *row, json_t **expected,
                           hr_error *err);

// Whether the text, which must be valid UTF-8, gives one of the expected answers.
bool hr_matcher_accepts(const hr_matcher *matcher, const json_t *expected, const char *text,
                        size_t size);
// The same for what `reply_pattern` picks out of a turn, after its thoughts. One that calls a tool
// gives no answer, nor does one that was cut short.
bool hr_matcher_accepts_turn(const hr_matcher *matcher, const json_t *expected,
                             const hr_env_turn *turn);

#endif
