// The output head and the value head, which run only on the rows that are asked for.
#include "lm/pass_state.h"
#include "lm/targets.h"
#include "nn/softmax.h"

static const float *final_row(const hr_pass *pass, int row) {
    return hr_row(pass->layers[pass->model->config.layers - 1].output, row);
}

hr_view hr_pass_logits(hr_pass *pass, const int32_t *rows, int count) {
    hr_outer_blocks blocks = hr_pass_acquire_outer(pass);
    for (int i = 0; i < count; i++) {
        float *input = hr_row(pass->head_input, i);
        hr_norm_row(&blocks.norm, input, final_row(pass, rows[i]));
        hr_scale(input, pass->model->config.scales.logits, blocks.norm.width);
    }
    hr_linear_forward(pass->workers.team, &blocks.head,
                      &(hr_linear_io){.rows = count,
                                      .in = pass->head_input,
                                      .out = pass->logits,
                                      .quantized = pass->quantized});
    hr_pass_release(pass, HR_OUTER_STAGE, false);
    return pass->logits;
}

// From the gradient of the final norm's output, which it spoils, into the stream.
static void final_row_backward(const hr_pass *pass, const hr_norm *norm, int row, float *gradient) {
    hr_norm_row_gradient(norm, gradient, final_row(pass, row));
    hr_norm_row_backward(norm, gradient, final_row(pass, row));
    hr_add_scaled(hr_row(pass->d_stream, row), gradient, 1, norm->width);
}

void hr_pass_logits_backward(hr_pass *pass, const int32_t *rows, int count) {
    hr_outer_blocks blocks = hr_pass_acquire_outer(pass);
    hr_linear_backward(
        &pass->workers, &blocks.head,
        &(hr_linear_gradients){
            .rows = count, .in = pass->head_input, .d_out = pass->logits, .d_in = pass->d_normed});
    for (int i = 0; i < count; i++) {
        float *gradient = hr_row(pass->d_normed, i);
        hr_scale(gradient, pass->model->config.scales.logits, blocks.norm.width);
        final_row_backward(pass, &blocks.norm, rows[i], gradient);
    }
    hr_pass_release(pass, HR_OUTER_STAGE, false);
}

typedef struct {
    const hr_pass *pass;
    hr_target *targets;
    const hr_target_loss *loss;
} target_job;

// For one target, d loss / d logits = slope * (onehot - probabilities) / temperature. Episodes
// that share a row add their targets to the same logits, and each counts the row's entropy.
static void target_row(const void *context, int index) {
    const target_job *job = context;
    const hr_pass *pass = job->pass;
    const hr_target_loss *loss = job->loss;
    hr_target *first = job->targets + pass->first_target[index];
    hr_target *end = job->targets + pass->first_target[index + 1];
    float *logits = hr_row(pass->logits, index), entropy = 0;
    // The entropy's gradient needs the logits themselves; any other, only the softmax's terms.
    float *terms = loss->entropy_slope == 0 ? logits : NULL;
    int vocab = pass->model->config.vocab;

    for (hr_target *target = first; target < end; target++)
        target->logprob = logits[target->token];
    hr_softmax softmax =
        loss->entropies
            ? hr_softmax_with_entropy(logits, vocab, first->temperature, terms, &entropy)
            : hr_softmax_of(logits, vocab, first->temperature, terms);
    for (hr_target *target = first; target < end; target++) {
        target->logprob = hr_softmax_logprob(softmax, target->logprob);
        if (loss->entropies)
            loss->entropies[target - job->targets] = entropy;
    }
    if (!loss->slope)
        return;
    double slopes = 0;
    for (const hr_target *target = first; target < end; target++)
        slopes += loss->slope(loss->context, target);
    if (terms)
        hr_scale(terms, (float)(-slopes * softmax.scale / softmax.sum), vocab);
    else
        hr_softmax_backward(softmax, logits, vocab, (float)slopes, entropy,
                            (float)(end - first) * loss->entropy_slope);
    for (const hr_target *target = first; target < end; target++)
        logits[target->token] += loss->slope(loss->context, target) * softmax.scale;
}

static int count_rows(const hr_target *targets, size_t count) {
    int rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += i == 0 || targets[i].row != targets[i - 1].row;
    return rows;
}

void hr_pass_target_loss(hr_pass *pass, hr_target *targets, size_t count,
                         const hr_target_loss *loss) {
    int rows_left = count_rows(targets, count);
    hr_team_enter(pass->workers.team);
    for (size_t next = 0; rows_left > 0;) {
        // Even chunks, since each reads the whole head however few rows it has.
        int rows = hr_ceil_div(rows_left, hr_ceil_div(rows_left, pass->plan.logit_rows));
        for (int i = 0; i < rows; i++) {
            pass->first_target[i] = next;
            pass->logit_rows[i] = targets[next].row;
            while (next < count && targets[next].row == pass->logit_rows[i])
                next++;
        }
        pass->first_target[rows] = next;
        hr_pass_logits(pass, pass->logit_rows, rows);
        hr_for_rows(pass->workers.team, rows, pass->model->config.vocab, target_row,
                    &(target_job){pass, targets, loss});
        if (loss->slope)
            hr_pass_logits_backward(pass, pass->logit_rows, rows);
        rows_left -= rows;
    }
    hr_team_leave(pass->workers.team);
}

void hr_pass_targets(hr_pass *pass, hr_target *targets, size_t count, hr_loss_slope *slope,
                     const void *context) {
    hr_pass_target_loss(pass, targets, count,
                        &(hr_target_loss){.slope = slope, .context = context});
}

void hr_pass_values(hr_pass *pass, const hr_value_head *head, const hr_target *targets,
                    size_t count, float *values) {
    hr_norm norm = hr_pass_acquire_outer(pass).norm;
    float *input = pass->head_input.data;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || targets[i].row != targets[i - 1].row)
            hr_norm_row(&norm, input, final_row(pass, targets[i].row));
        values[i] = hr_kernels.dot(input, head->weight.data, norm.width) + *head->bias.data;
    }
    hr_pass_release(pass, HR_OUTER_STAGE, false);
}

void hr_pass_values_backward(hr_pass *pass, const hr_value_head *head, const hr_target *targets,
                             size_t count, const float *slopes) {
    hr_norm norm = hr_pass_acquire_outer(pass).norm;
    float *input = pass->head_input.data, *gradient = pass->d_normed.data;
    for (size_t next = 0; next < count;) {
        int row = targets[next].row;
        double slope = 0;
        while (next < count && targets[next].row == row)
            slope += slopes[next++];
        hr_norm_row(&norm, input, final_row(pass, row));
        hr_add_scaled(head->weight.gradient, input, (float)slope, norm.width);
        *head->bias.gradient += (float)slope;
        memcpy(gradient, head->weight.data, norm.width * sizeof *gradient);
        hr_scale(gradient, (float)slope, norm.width);
        final_row_backward(pass, &norm, row, gradient);
    }
    hr_pass_release(pass, HR_OUTER_STAGE, false);
}
