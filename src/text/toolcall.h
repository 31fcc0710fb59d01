// Turns what a model wrote into an assistant's message:
//   {"role":"assistant","content":"...","tool_calls":[{"id":"call_0","type":"function",
//    "function":{"name":"...","arguments":{...}}}]}
// "tool_calls" is there only if there are any. A malformed call stays in the content as text.
// `tools` is the array of schemas offered, or NULL. The caller owns *message. Safe from any thread.
#ifndef HR_TEXT_TOOLCALL_H
#define HR_TEXT_TOOLCALL_H

#include "base/json.h"

// The text may be any bytes.
bool hr_message_from_text(const char *text, size_t size, const json_t *tools, json_t **message,
                          hr_error *err);

// For a turn that is still being sampled: the offset of what is a call or may yet become one, or
// `size`. The text must be valid UTF-8, with NUL after it.
size_t hr_message_call_start(const char *text, size_t size);
// Whether the message makes no call, though its content opens one outside its thoughts.
bool hr_message_has_broken_call(const json_t *message);

#endif
