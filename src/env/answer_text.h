// Finding the part of a reply that is its answer. All text is valid UTF-8.
#ifndef HR_ENV_ANSWER_TEXT_H
#define HR_ENV_ANSWER_TEXT_H

#include "base/json.h"
#include "env/pattern.h"

hr_span hr_span_trimmed(hr_span text);
// What follows the last </think>, up to a <think> that is never closed.
hr_span hr_span_after_thoughts(hr_span text);
// The inside of the last \boxed{…}, or else the text.
hr_span hr_span_unboxed(hr_span text);

// Whether two texts are the same but for case, spacing, Unicode's forms of one character, a final
// full stop, and quotes or Markdown's emphasis around the whole.
bool hr_text_reads_same(hr_span a, hr_span b);

// The JSON value that the text gives, which the caller owns, or NULL. If `like` is an object or
// an array, this is the last one of that type, whatever is written around it. Otherwise it is all
// of the text, or of its last code fence.
json_t *hr_json_within(hr_span text, const json_t *like);

#endif
