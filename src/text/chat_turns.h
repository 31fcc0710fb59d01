// Which tokens of a rendered conversation are the assistant's, with any template.
#ifndef HR_TEXT_CHAT_TURNS_H
#define HR_TEXT_CHAT_TURNS_H

#include "text/chat.h"

// Fills the empty `tokens` as hr_chat_render does, guarded, and the empty `mask` with a byte for
// each. It is 1 in the assistant's turns from message `first` on: from where the model would begin
// to write, through the token that ends the turn.
bool hr_chat_mask_turns(const hr_chat *chat, const json_t *messages, const json_t *tools,
                        size_t first, hr_tokens *tokens, hr_buf *mask, hr_error *err);

// How many tokens of a text lie within its start, given as `head`, tokenised by itself. *split
// tells whether the next one lies across the seam.
size_t hr_tokens_within(const hr_tokenizer *tokenizer, const hr_tokens *whole,
                        const hr_tokens *head, bool *split);

bool hr_message_is_from(const json_t *message, const char *role);
// Appends the parts of a content, a line each. False if one is not of the type "text".
bool hr_message_join_parts(const json_t *parts, hr_buf *joined);

#endif
