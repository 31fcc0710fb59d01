// Word problems with one operation on two numbers.
#ifndef HR_ENV_CALCULATOR_PROBLEMS_H
#define HR_ENV_CALCULATOR_PROBLEMS_H

#include "env/env.h"

typedef struct {
    char operation; // + - * /
    int64_t left, right, answer;
} hr_problem;

// Appends the question to `text`. The two splits share no wording. Both numbers have the same
// range whatever the operation, so only the words tell which it is.
hr_problem hr_problem_make(uint32_t seed, hr_split split, hr_buf *text);

#endif
