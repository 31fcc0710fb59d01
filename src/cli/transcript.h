// The episodes of `headrace env check`, as conversations for people to read.
#ifndef HR_CLI_TRANSCRIPT_H
#define HR_CLI_TRANSCRIPT_H

#include "base/json.h"

// Appends a label and the text beside it, which cannot steer a terminal or pass for a label.
void hr_transcript_entry(hr_buf *out, const char *label, const char *text, size_t size);
// A prompt that an episode shares with the one before it is shown once.
void hr_transcript_append(hr_buf *out, const json_t *episodes);

#endif
