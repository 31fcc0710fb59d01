// A choice's log-probabilities as JSON. It is written as text, since a tree of so many small
// values would take ten times the memory.
#ifndef HR_API_LOGPROBS_H
#define HR_API_LOGPROBS_H

#include "api/choice.h"

// Appends the route's object for the settled samples from `first` on, or null if none was asked
// for.
void hr_api_append_logprobs(hr_buf *out, const hr_api_request *request, const hr_api_choice *choice,
                            size_t first);

#endif
