#include "cli/sampling.h"

#include "base/utf8.h"
#include "lm/runtime.h"

#include <stdio.h>

bool hr_args_sampling(const hr_args *args, hr_sampling *sampling, hr_error *err) {
    int64_t top_k = 0;
    double top_p = 1;
    bool ok = hr_args_integer(args, "max-tokens", 1, 1 << 24, &sampling->max_tokens, err) &&
              hr_args_integer(args, "seed", 0, INT64_MAX, &sampling->seed, err) &&
              hr_args_real(args, "temperature", 0, 100, &sampling->temperature, err) &&
              hr_args_real(args, "top-p", 0, 1, &top_p, err) &&
              hr_args_integer(args, "top-k", 0, INT32_MAX, &top_k, err);
    sampling->cutoff = hr_cutoff_of((int)top_k, top_p);
    return ok;
}

bool hr_sampling_add(const hr_sampling *sampling, hr_engine *engine, hr_sequence **out,
                     hr_error *err) {
    if (!hr_engine_add(engine, (uint64_t)sampling->seed, (float)sampling->temperature, NULL, out,
                       err))
        return false;
    hr_sequence_set_options(*out, (hr_sequence_options){.cutoff = sampling->cutoff});
    return true;
}

// Prints the text from *printed on, but holds back half a character until its rest is sampled.
static void show(const hr_sampled_turn *turn, const hr_buf *text, size_t *printed) {
    size_t end = text->size;
    if (turn->sequence->state == HR_SEQUENCE_GENERATING)
        end -= hr_utf8_unfinished(hr_buf_text(text), end);
    hr_buf whole = {0};
    const char *rest = hr_buf_text(text) + *printed;
    if (turn->show == HR_SHOW_PRINTABLE)
        hr_utf8_append_printable(&whole, rest, end - *printed, "\n\t");
    else
        hr_utf8_append_repaired(&whole, rest, end - *printed);
    fwrite(hr_buf_text(&whole), 1, whole.size, stdout);
    fflush(stdout);
    hr_buf_free(&whole);
    *printed = end;
}

bool hr_sample_turn(const hr_sampled_turn *turn, hr_buf *text, hr_error *err) {
    hr_sequence *sequence = turn->sequence;
    size_t printed = 0;
    while (sequence->state == HR_SEQUENCE_GENERATING) {
        int before = sequence->length;
        hr_step_result step;
        if (!hr_engine_step(turn->engine, &step, err))
            return false;
        if (sequence->state != HR_SEQUENCE_STOPPED)
            hr_tokenizer_decode(turn->tokenizer, sequence->tokens + before,
                                (size_t)(sequence->length - before),
                                before == sequence->turn_start ? turn->first_decode : 0, text);
        if (!hr_buf_check(text, err))
            return false;
        if (turn->cut && *turn->cut)
            hr_engine_end_turn(turn->engine, sequence);
        if (turn->show != HR_SHOW_NOTHING)
            show(turn, text, &printed);
    }
    return sequence->state != HR_SEQUENCE_NOT_FINITE || hr_reject(err, HR_NOT_FINITE);
}
