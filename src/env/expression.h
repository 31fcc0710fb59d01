#ifndef HR_ENV_EXPRESSION_H
#define HR_ENV_EXPRESSION_H

#include <stdbool.h>

// Decimal numbers with + - * / and brackets. False for anything else, or a result not finite.
bool hr_expression_value(const char *text, double *value);

#endif
