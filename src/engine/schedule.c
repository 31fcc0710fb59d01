// Sequences are served strictly by age. They evict paused ones first, and then only younger ones,
// so the oldest that wants tokens always advances.
#include "engine/engine_state.h"

static void evict(hr_engine *engine, hr_sequence *sequence) {
    hr_cache_release(&engine->cache, &sequence->tip);
    sequence->cached = 0;
    engine->counters.evictions++;
}

static bool evict_paused(hr_engine *engine) {
    for (hr_sequence *victim = engine->youngest; victim; victim = victim->older) {
        if (victim->cached > 0 && victim->state != HR_SEQUENCE_GENERATING) {
            evict(engine, victim);
            return true;
        }
    }
    return false;
}

static bool evict_younger_than(hr_engine *engine, const hr_sequence *needy) {
    for (hr_sequence *victim = engine->youngest; victim != needy; victim = victim->older) {
        if (victim->cached > 0) {
            evict(engine, victim);
            return true;
        }
    }
    return false;
}

static bool end_segment(hr_engine *engine, const hr_sequence *sequence, int first_row) {
    hr_key_run *runs = hr_batch_end_segment(&engine->batch, first_row,
                                            hr_cache_run_count(&engine->cache, sequence->tip));
    if (runs)
        hr_cache_runs(&engine->cache, sequence->tip, runs);
    return runs != NULL;
}

static void add_tip_row(hr_engine *engine, hr_sequence *sequence) {
    int position = sequence->cached - 1;
    sequence->reused = hr_min(sequence->reused, position);
    engine->row_of_slot[sequence->tip] =
        1 + hr_batch_add_row(&engine->batch, sequence->tokens[position], position, sequence->tip);
}

// A long stretch that does not fit would be evicted again before it bore fruit.
static bool worth_starting(hr_engine *engine, const hr_sequence *sequence) {
    int missing = sequence->length - sequence->cached;
    if (engine->batch.rows == 0 || sequence->turn_start < sequence->cached || missing == 1)
        return true;
    while (missing / HR_PAGE_SLOTS >= engine->cache.page_count - engine->cache.held_pages)
        if (!evict_paused(engine))
            return false;
    return true;
}

// Adds rows for tokens that the cache lacks. Returns whether cache was to be had without a fight.
static bool add_missing_rows(hr_engine *engine, hr_sequence *sequence) {
    bool plenty = true;
    while (sequence->cached < sequence->length && engine->batch.rows < engine->batch.capacity) {
        if (hr_cache_extend(&engine->cache, &sequence->tip, sequence->tokens[sequence->cached])) {
            sequence->cached++;
            add_tip_row(engine, sequence);
            continue;
        }
        if (evict_paused(engine))
            continue;
        plenty = false;
        if (evict_younger_than(engine, sequence))
            continue;
        if (engine->batch.rows > 0)
            break;
        // Its own path, through the half-used pages of many branches, fills the cache.
        // Computed afresh it lies in whole pages, and fits.
        evict(engine, sequence);
        hr_cache_forget(&engine->cache);
    }
    return plenty;
}

static void add_draw(hr_engine *engine, hr_sequence *sequence) {
    int row = engine->row_of_slot[sequence->tip] - 1;
    if (row < 0 || engine->draw_count == engine->draw_capacity)
        return;
    if (!engine->logit_row_of_row[row]) {
        if (engine->logit_count == engine->pass_plan.logit_rows)
            return;
        engine->logit_rows[engine->logit_count] = row;
        engine->logit_row_of_row[row] = ++engine->logit_count;
    }
    engine->draws[engine->draw_count++] =
        (hr_draw){.sequence = sequence, .logit_row = engine->logit_row_of_row[row] - 1};
}

static bool has_room(const hr_engine *engine) {
    return engine->batch.rows < engine->batch.capacity &&
           engine->logit_count < engine->pass_plan.logit_rows &&
           engine->draw_count < engine->draw_capacity;
}

bool hr_engine_schedule(hr_engine *engine, hr_error *err) {
    hr_batch *batch = &engine->batch;
    hr_batch_clear(batch);
    engine->logit_count = engine->draw_count = 0;
    bool plenty = true, ok = true;
    for (hr_sequence *sequence = engine->oldest; ok && plenty && sequence;
         sequence = sequence->younger) {
        if (sequence->state != HR_SEQUENCE_GENERATING)
            continue;
        // Following costs no row, even onto slots that this very step computes. That is how a
        // group's prompt, and any answer that episodes agree on, is computed once.
        while (sequence->cached < sequence->length &&
               hr_cache_follow(&engine->cache, &sequence->tip, sequence->tokens[sequence->cached]))
            sequence->cached++;
        int first_row = batch->rows;
        if (has_room(engine) && sequence->cached < sequence->length)
            plenty = worth_starting(engine, sequence) && add_missing_rows(engine, sequence);
        else if (has_room(engine) && !engine->row_of_slot[sequence->tip])
            add_tip_row(engine, sequence); // logits are not cached
        ok = batch->rows == first_row || end_segment(engine, sequence, first_row);
        if (sequence->cached == sequence->length)
            add_draw(engine, sequence);
    }
    for (int row = 0; row < batch->rows; row++)
        engine->row_of_slot[batch->slots[row]] = engine->logit_row_of_row[row] = 0;
    return ok || hr_no_memory(err);
}
