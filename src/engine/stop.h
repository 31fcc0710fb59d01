#ifndef HR_ENGINE_STOP_H
#define HR_ENGINE_STOP_H

#include "lm/config.h"
#include "text/chat.h"

// The tokens that end a turn. Config, tokenizer and template each may know of one that the others
// leave out.
static inline hr_stop_set hr_stop_tokens(const hr_lm_config *config, const hr_chat *chat) {
    hr_stop_set stop = config->stop;
    hr_stop_set_add(&stop, hr_chat_named_token(chat, "eos_token"));
    hr_stop_set_add(&stop, hr_chat_turn_end(chat));
    return stop;
}

#endif
