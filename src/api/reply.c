#include "api/reply.h"

#include "api/logprobs.h"
#include "base/clock.h"
#include "base/random.h"
#include "lm/runtime.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct hr_api_progress {
    hr_api_choice choice;
    int taken;  // tokens
    bool begun; // whether any of it was written
    size_t written, written_samples;
};

bool hr_api_reply_open(hr_api_reply *reply, const hr_api_request *request, hr_error *err) {
    int count = hr_api_choice_count(request);
    *reply = (hr_api_reply){.request = request,
                            .unfinished = count,
                            .created = (int64_t)hr_wall_time(),
                            .choices = calloc((size_t)count, sizeof *reply->choices)};
    for (int i = 0; i < request->prompt_count; i++)
        reply->prompt_tokens += (int)request->prompts[i].count;
    return reply->choices || hr_no_memory(err);
}

void hr_api_reply_close(hr_api_reply *reply) {
    for (int i = 0; reply->choices && i < hr_api_choice_count(reply->request); i++)
        hr_api_choice_free(&reply->choices[i].choice);
    free(reply->choices);
    hr_buf_free(&reply->output);
}

// Up to the first choice.
static void write_head(hr_api_reply *reply) {
    const hr_api_request *request = reply->request;
    hr_buf_printf(
        &reply->output,
        "%s{\"id\":\"%s-%016" PRIx64 "\",\"object\":\"%s\",\"created\":%" PRId64 ",\"model\":",
        request->stream ? "data: " : "", request->is_chat ? "chatcmpl" : "cmpl", request->nonce,
        !request->is_chat ? "text_completion"
        : request->stream ? "chat.completion.chunk"
                          : "chat.completion",
        reply->created);
    hr_api_append_string(&reply->output, request->model->name, strlen(request->model->name));
    hr_buf_puts(&reply->output, ",\"choices\":[");
}

static void write_calls(hr_api_reply *reply, int index, const json_t *calls) {
    hr_buf *out = &reply->output;
    hr_random ids = {hr_random_key(reply->request->nonce, (uint64_t)index)};
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = json_object_get(json_array_get(calls, i), "function");
        hr_buf_puts(out, i ? ",{" : ",\"tool_calls\":[{");
        if (reply->request->stream)
            hr_buf_printf(out, "\"index\":%zu,", i);
        hr_buf_printf(
            out, "\"id\":\"call_%016" PRIx64 "\",\"type\":\"function\",\"function\":{\"name\":",
            hr_random_next(&ids));
        hr_json_append(out, json_object_get(function, "name"));
        hr_buf_puts(out, ",\"arguments\":");
        hr_buf arguments = {0};
        hr_json_append(&arguments, json_object_get(function, "arguments"));
        hr_api_append_string(out, hr_buf_text(&arguments), arguments.size);
        out->failed |= arguments.failed;
        hr_buf_free(&arguments);
        hr_buf_puts(out, i + 1 < json_array_size(calls) ? "}}" : "}}]");
    }
}

static size_t first_unwritten(const hr_api_progress *progress) {
    return progress->written > progress->choice.start ? progress->written : progress->choice.start;
}

static void write_text(hr_api_reply *reply, int index) {
    const hr_api_request *request = reply->request;
    const hr_api_progress *progress = &reply->choices[index];
    const json_t *echo = json_array_get(request->echoes, (size_t)(index / request->n));
    size_t first = first_unwritten(progress);
    hr_buf text = {0};
    if (echo && !progress->begun)
        hr_buf_append(&text, json_string_value(echo), json_string_length(echo));
    hr_buf_append(&text, hr_buf_text(&progress->choice.text) + first,
                  progress->choice.settled - first);
    if (text.size == 0 && progress->choice.calls)
        hr_buf_puts(&reply->output, "null");
    else
        hr_api_append_string(&reply->output, hr_buf_text(&text), text.size);
    reply->output.failed |= text.failed;
    hr_buf_free(&text);
}

// Writes what is settled and new: a piece of a stream, or all of a finished choice.
static void write_choice(hr_api_reply *reply, int index) {
    const hr_api_request *request = reply->request;
    hr_api_progress *progress = &reply->choices[index];
    const hr_api_choice *choice = &progress->choice;
    hr_buf *out = &reply->output;
    hr_buf_printf(out, "{\"index\":%d,", index);
    if (request->is_chat) {
        hr_buf_printf(out, "\"%s\":{%s\"content\":", request->stream ? "delta" : "message",
                      progress->begun ? "" : "\"role\":\"assistant\",");
        write_text(reply, index);
        write_calls(reply, index, choice->calls);
        hr_buf_putc(out, '}');
    } else {
        hr_buf_puts(out, "\"text\":");
        write_text(reply, index);
    }
    hr_buf_puts(out, ",\"logprobs\":");
    hr_api_append_logprobs(out, request, choice, progress->written_samples);
    if (choice->finish_reason)
        hr_buf_printf(out, ",\"finish_reason\":\"%s\"}", choice->finish_reason);
    else
        hr_buf_puts(out, ",\"finish_reason\":null}");
    progress->begun = true;
    progress->written = choice->settled;
    progress->written_samples = choice->settled_samples;
}

static void write_chunk(hr_api_reply *reply, int index) {
    write_head(reply);
    write_choice(reply, index);
    hr_buf_puts(&reply->output, reply->request->include_usage ? "],\"usage\":null}\n\n" : "]}\n\n");
}

static void write_end(hr_api_reply *reply, int count) {
    const hr_api_request *request = reply->request;
    hr_buf *out = &reply->output;
    if (!request->stream || request->include_usage) {
        write_head(reply);
        for (int i = 0; !request->stream && i < count; i++) {
            hr_buf_puts(out, i ? "," : "");
            write_choice(reply, i);
        }
        hr_buf_printf(out,
                      "],\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d,"
                      "\"total_tokens\":%d,\"prompt_tokens_details\":{\"cached_tokens\":%d}}}%s",
                      reply->prompt_tokens, reply->completion_tokens,
                      reply->prompt_tokens + reply->completion_tokens, reply->cached_tokens,
                      request->stream ? "\n\n" : "");
    }
    if (request->stream)
        hr_buf_puts(out, "data: [DONE]\n\n");
}

bool hr_api_reply_update(hr_api_reply *reply, int choice, const hr_sequence *sequence,
                         bool *finished, hr_error *err) {
    const hr_api_request *request = reply->request;
    hr_api_progress *progress = &reply->choices[choice];
    *finished = false;
    if (sequence->state == HR_SEQUENCE_NOT_FINITE)
        return hr_fail(err, HR_NOT_FINITE);
    if (sequence->length == sequence->turn_start + progress->taken)
        return true;
    if (progress->taken++ == 0 && choice % request->n == 0)
        reply->cached_tokens += sequence->reused;
    reply->completion_tokens++;
    if (!hr_api_choice_add(&progress->choice, request, sequence, err))
        return false;
    *finished = progress->choice.finish_reason;
    if (request->stream && (*finished || progress->choice.settled > first_unwritten(progress)))
        write_chunk(reply, choice);
    if (*finished && --reply->unfinished == 0)
        write_end(reply, hr_api_choice_count(request));
    return hr_buf_check(&reply->output, err);
}

bool hr_api_reply_whole(const hr_api_request *request, const hr_api_finished_turn *turn,
                        hr_buf *out) {
    hr_api_progress progress = {0};
    hr_api_reply reply = {.request = request,
                          .prompt_tokens = turn->prompt_tokens,
                          .completion_tokens = turn->completion_tokens,
                          .created = (int64_t)hr_wall_time(),
                          .choices = &progress};
    hr_api_choice *choice = &progress.choice;
    const json_t *content = json_object_get(turn->message, "content");
    if (json_is_string(content))
        hr_buf_append(&choice->text, json_string_value(content), json_string_length(content));
    choice->settled = choice->text.size;
    choice->finish_reason = turn->finish_reason;
    choice->calls = json_copy(json_object_get(turn->message, "tool_calls"));
    while (request->single_call && json_array_size(choice->calls) > 1)
        json_array_remove(choice->calls, 1);
    if (request->stream)
        write_chunk(&reply, 0);
    write_end(&reply, 1);
    bool ok = !choice->text.failed && !reply.output.failed;
    hr_api_choice_free(choice);
    *out = reply.output;
    return ok;
}

void hr_api_append_models(hr_buf *out, const hr_api_model *model, int64_t created, bool as_list) {
    hr_buf_puts(out, as_list ? "{\"object\":\"list\",\"data\":[{\"id\":" : "{\"id\":");
    hr_api_append_string(out, model->name, strlen(model->name));
    hr_buf_printf(out, ",\"object\":\"model\",\"created\":%" PRId64 ",\"owned_by\":\"headrace\"",
                  created);
    if (model->context)
        hr_buf_printf(out, ",\"max_model_len\":%d", model->context);
    hr_buf_puts(out, as_list ? "}]}" : "}");
}
