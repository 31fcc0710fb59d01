// One conversation of an episode in play. A rewritten history adds another.
#ifndef HR_TASK_AGENT_BRANCH_H
#define HR_TASK_AGENT_BRANCH_H

#include "base/json.h"
#include "engine/engine.h"
#include "store/episode.h"

// Owns its members.
typedef struct {
    json_t *messages, *tools;
    int prompt_length;
    int32_t stop; // the token that ended its last turn, or -1
    // Its trace, as far as it was saved from the engine.
    hr_tokens tokens;
    hr_buf mask, logprobs, versions;
    hr_buf transcript;
} hr_live_branch;

void hr_branch_free(hr_live_branch *branch);
// Copies what the sequence has beyond the tokens saved so far. False without memory.
bool hr_branch_save(hr_live_branch *branch, const hr_sequence *sequence);
// Once, at the end. The record points into the branch. False without memory.
bool hr_branch_record(hr_live_branch *branch, hr_branch *record);
// Whether the conversation starts with the branch's, and has its tools. An assistant's message
// is recognised despite the ids of its calls, other members, and spaces around its content.
bool hr_branch_leads_to(const hr_live_branch *branch, const json_t *messages, const json_t *tools);

#endif
