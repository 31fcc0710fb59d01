#include "run/gate.h"

#include "base/log.h"
#include "run/formats.h"
#include "run/place.h"

#include <inttypes.h>
#include <xxhash.h>

// Little-endian. The weights follow.
typedef struct {
    char magic[8];
    uint64_t format;
    int64_t step;
    uint64_t checksum;
} file_header;

static hr_path file_of(const char *run) {
    return hr_path_join(run, "gate.bin");
}

static file_header header_for(int64_t step, const void *weights, size_t size) {
    return (file_header){HR_GATE_MAGIC, HR_GATE_FORMAT, step,
                         XXH3_64bits_withSeed(weights, size, (uint64_t)step)};
}

static bool crown(hr_gate *gate, int64_t step, hr_error *err) {
    const hr_buf *weights = &gate->holder;
    file_header header = header_for(step, weights->data, weights->size);
    hr_file_writer writer;
    if (!hr_file_begin(&writer, file_of(gate->config->run).text, err))
        return false;
    hr_file_append(&writer, &header, sizeof header);
    hr_file_append(&writer, weights->data, weights->size);
    if (!hr_file_finish(&writer, err) ||
        !hr_store_publish_as(gate->store, step, weights->data, weights->size, err))
        return false;
    gate->holder_step = step;
    return true;
}

// A winner from after the checkpoint stays, under the checkpoint's step.
static bool recall_holder(hr_gate *gate, int64_t *step, hr_error *err) {
    hr_path path = file_of(gate->config->run);
    hr_mapping file;
    if (!hr_file_exists(path.text))
        return true;
    if (!hr_file_map(path.text, &file, err))
        return false;
    file_header header = {0}, expected = {.format = HR_GATE_FORMAT};
    if (file.size > sizeof header) {
        memcpy(&header, file.data, sizeof header);
        expected = header_for(header.step, file.data + sizeof header, file.size - sizeof header);
    }
    if (memcmp(&header, &expected, sizeof header) == 0) {
        hr_buf_append(&gate->holder, file.data + sizeof header, file.size - sizeof header);
        *step = header.step < *step ? header.step : *step;
    } else {
        hr_log("%s is damaged, so actors start from the checkpoint", path.text);
    }
    hr_file_unmap(&file);
    return true;
}

static void swap(hr_buf *a, hr_buf *b) {
    hr_buf first = *a;
    *a = *b;
    *b = first;
}

static bool hold_match(void *context, hr_error *err) {
    hr_gate *gate = context;
    hr_challenge challenge = {&gate->challenger,
                              &gate->holder,
                              gate->challenger_step,
                              gate->evaluator->identity,
                              hr_evaluator_borrow_team(gate->evaluator),
                              &gate->stop};
    double share = 0;
    bool ok = gate->config->task->window->challenge(gate->config, &challenge, &share, err);
    hr_evaluator_return_team(gate->evaluator);
    if (!ok || atomic_load(&gate->stop))
        return ok;
    bool wins = share >= gate->config->window.gate_share;
    hr_log("gate: step %" PRId64 " won %.0f%% against step %" PRId64 ", and %s",
           gate->challenger_step, 100 * share, (int64_t)gate->holder_step,
           wins ? "takes its place" : "is held back");
    if (wins)
        swap(&gate->holder, &gate->challenger);
    return !wins || crown(gate, gate->challenger_step, err);
}

bool hr_gate_start(hr_gate *gate, int64_t epoch, const hr_buf *weights, int64_t step,
                   hr_error *err) {
    if (!hr_run_open_store(&gate->store, gate->config, HR_STORE_READ_WRITE, err) ||
        !recall_holder(gate, &step, err))
        return false;
    hr_store_join_epoch(gate->store, epoch);
    if (gate->holder.size == 0)
        hr_buf_append(&gate->holder, weights->data, weights->size);
    return hr_buf_check(&gate->holder, err) && crown(gate, step, err) &&
           hr_chore_start(&gate->chore, hold_match, gate, err);
}

void hr_gate_offer(hr_gate *gate, hr_buf *weights, int64_t step) {
    if (hr_chore_is_busy(&gate->chore))
        return;
    swap(&gate->challenger, weights);
    gate->challenger_step = step;
    hr_chore_ask(&gate->chore);
}

void hr_gate_stop(hr_gate *gate) {
    atomic_store(&gate->stop, true);
    hr_chore_close(&gate->chore);
}

void hr_gate_close(hr_gate *gate) {
    hr_gate_stop(gate);
    hr_store_close(gate->store);
    hr_buf_free(&gate->holder);
    hr_buf_free(&gate->challenger);
}

bool hr_gate_forget(const char *run, hr_error *err) {
    return hr_remove_tree(file_of(run).text, err);
}
