// Another program that plays Go, driven over GTP. One thread uses it.
#ifndef HR_TASK_GO_MATCH_ENGINE_H
#define HR_TASK_GO_MATCH_ENGINE_H

#include "base/buf.h"

typedef struct hr_gtp_program hr_gtp_program;

// `timeout` is in seconds for each answer. Close it even after a failure.
bool hr_gtp_program_open(hr_gtp_program **out, const char *const *arguments, double timeout,
                         hr_error *err);
// Ends the program. Accepts NULL.
void hr_gtp_program_close(hr_gtp_program *engine);

// *answer is without its mark and outer blanks, and lasts until the next call. If `refused` is
// NULL, a GTP error is a failure.
bool hr_gtp_program_ask(hr_gtp_program *engine, const char *command, const char **answer,
                        bool *refused, hr_error *err);

// The first whole answer from its mark on, which is cut off there, or NULL. Lines before the mark,
// such as a greeting, are passed over.
char *hr_gtp_find_answer(hr_buf *received);

#endif
