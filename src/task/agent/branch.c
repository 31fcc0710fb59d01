#include "task/agent/branch.h"

#include "env/tools.h"
#include "text/chat_turns.h"

#include <ctype.h>
#include <string.h>

void hr_branch_free(hr_live_branch *branch) {
    json_decref(branch->messages);
    json_decref(branch->tools);
    hr_tokens_free(&branch->tokens);
    hr_buf_free(&branch->mask);
    hr_buf_free(&branch->logprobs);
    hr_buf_free(&branch->versions);
    hr_buf_free(&branch->transcript);
}

bool hr_branch_save(hr_live_branch *branch, const hr_sequence *sequence) {
    size_t saved = branch->tokens.count;
    if ((size_t)sequence->length <= saved)
        return true;
    size_t count = (size_t)sequence->length - saved;
    hr_tokens_append(&branch->tokens, sequence->tokens + saved, count);
    hr_buf_append(&branch->mask, sequence->sampled + saved, count);
    hr_buf_append(&branch->logprobs, sequence->logprobs + saved, count * sizeof(float));
    hr_buf_append(&branch->versions, sequence->versions + saved, count * sizeof(int32_t));
    return !branch->tokens.failed && !branch->mask.failed && !branch->logprobs.failed &&
           !branch->versions.failed;
}

bool hr_branch_record(hr_live_branch *branch, hr_branch *record) {
    hr_json_append(&branch->transcript, branch->messages);
    *record = (hr_branch){.trace = {.length = branch->tokens.count,
                                    .tokens = branch->tokens.ids,
                                    .mask = (const uint8_t *)branch->mask.data,
                                    .logprobs = (const float *)branch->logprobs.data,
                                    .versions = (const int32_t *)branch->versions.data},
                          .messages = branch->transcript.data};
    return !branch->transcript.failed;
}

static const char *stripped(const json_t *content, size_t *size) {
    const char *text = json_is_string(content) ? json_string_value(content) : "";
    *size = json_string_length(content);
    while (*size > 0 && isspace((unsigned char)text[*size - 1]))
        --*size;
    for (; *size > 0 && isspace((unsigned char)*text); --*size)
        text++;
    return text;
}

static bool same_content(const json_t *a, const json_t *b) {
    if (json_is_array(a) || json_is_array(b))
        return json_equal(a, b);
    size_t a_size, b_size;
    const char *a_text = stripped(a, &a_size), *b_text = stripped(b, &b_size);
    return a_size == b_size && memcmp(a_text, b_text, a_size) == 0;
}

static bool same_calls(const json_t *a, const json_t *b) {
    bool same = json_array_size(a) == json_array_size(b);
    for (size_t i = 0; same && i < json_array_size(a); i++) {
        const json_t *ours = json_array_get(a, i), *theirs = json_array_get(b, i);
        same = strcmp(hr_tool_name(ours), hr_tool_name(theirs)) == 0 &&
               json_equal(hr_tool_arguments(ours), hr_tool_arguments(theirs));
    }
    return same;
}

static bool same_message(const json_t *a, const json_t *b) {
    if (!hr_message_is_from(a, "assistant") || !hr_message_is_from(b, "assistant"))
        return json_equal(a, b);
    return same_content(json_object_get(a, "content"), json_object_get(b, "content")) &&
           same_calls(json_object_get(a, "tool_calls"), json_object_get(b, "tool_calls"));
}

bool hr_branch_leads_to(const hr_live_branch *branch, const json_t *messages, const json_t *tools) {
    size_t count = json_array_size(branch->messages);
    bool same = count <= json_array_size(messages) &&
                (branch->tools == tools || json_equal(branch->tools, tools));
    // Conversations differ at their ends sooner than at their starts.
    for (size_t i = count; same && i-- > 0;)
        same = same_message(json_array_get(branch->messages, i), json_array_get(messages, i));
    return same;
}
