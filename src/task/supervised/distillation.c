// The KL divergence between a teacher's distribution and the student's, at each trained position.
// It is scaled by the temperature squared, which keeps the size of the gradient.
#include "task/supervised/logits.h"

#include <math.h>

enum { PIECE = 512 };

static void probabilities(float *out, const float *logits, int count, hr_softmax softmax) {
    hr_kernels.exp_sum(out, logits, count, softmax.top, softmax.scale);
    hr_scale(out, (float)(1 / softmax.sum), count);
}

// Leaves in the teacher's row what the gradient needs: its probabilities, or in reverse the log of
// the student's over them.
static double divergence(const hr_position *position, int vocab, hr_softmax student,
                         hr_softmax teacher, bool reverse) {
    float weights[PIECE], log_ratios[PIECE], offset = (float)log(teacher.sum / student.sum);
    double sum = 0;
    for (int first = 0; first < vocab; first += PIECE) {
        int count = hr_min(PIECE, vocab - first);
        float *own = position->logits + first, *taught = position->teacher + first;
        probabilities(weights, reverse ? own : taught, count, reverse ? student : teacher);
        for (int i = 0; i < count; i++)
            log_ratios[i] =
                ((own[i] - student.top) - (taught[i] - teacher.top)) * student.scale + offset;
        for (int i = 0; i < count; i++)
            sum += weights[i] * log_ratios[i];
        memcpy(taught, reverse ? log_ratios : weights, count * sizeof(float));
    }
    return reverse ? sum : -sum;
}

// Replaces the teacher's row by the gradient of the divergence by the student's scaled logits.
static void differentiate(const hr_position *position, int vocab, hr_softmax student, float kl,
                          bool reverse) {
    float own[PIECE];
    for (int first = 0; first < vocab; first += PIECE) {
        int count = hr_min(PIECE, vocab - first);
        float *kept = position->teacher + first;
        probabilities(own, position->logits + first, count, student);
        for (int i = 0; i < count; i++)
            kept[i] = reverse ? own[i] * (kept[i] - kl) : own[i] - kept[i];
    }
}

// Replaces the logits by the gradient of the targets' cross-entropy, each times `weight`.
static void differentiate_labels(const hr_position *position, int vocab, float weight) {
    if (weight == 0) {
        memset(position->logits, 0, vocab * sizeof(float));
        return;
    }
    hr_softmax softmax = hr_softmax_of(position->logits, vocab, 1, position->logits);
    hr_scale(position->logits, (float)(weight * (double)position->count / softmax.sum), vocab);
    for (int i = 0; i < position->count; i++)
        position->logits[position->targets[i].token] -= weight;
}

// Ids that only one of the two has are padding, and take no part in the divergence.
static void position_loss(hr_position *position) {
    const hr_trainee *trainee = position->lesson->trainee;
    const hr_supervised_settings *settings = hr_supervised_settings_of(trainee->config);
    int own_vocab = trainee->model->config.vocab;
    int vocab = hr_min(own_vocab, trainee->frozen.model->config.vocab);
    double temperature = settings->temperature, labels = settings->label_weight;
    bool reverse = settings->divergence == HR_REVERSE_KL;
    hr_softmax student = hr_softmax_of(position->logits, vocab, (float)temperature, NULL);
    hr_softmax teacher = hr_softmax_of(position->teacher, vocab, (float)temperature, NULL);
    double kl = divergence(position, vocab, student, teacher, reverse);
    position->loss = position->count * kl;
    if (!position->lesson->training)
        return;
    double share = 1 / (double)position->lesson->sums.trained_tokens;
    differentiate(position, vocab, student, (float)kl, reverse);
    differentiate_labels(position, own_vocab, (float)(labels * share));
    hr_add_scaled(position->logits, position->teacher,
                  (float)((1 - labels) * temperature * position->count * share), vocab);
}

static bool score_batch(hr_lesson *lesson, hr_error *err) {
    return hr_lesson_positions(lesson, position_loss, err);
}

static bool run(hr_lesson *lesson, hr_error *err) {
    return hr_lesson_batches(lesson, score_batch, err);
}

static void need(const hr_run_config *config, hr_trainee_needs *needs) {
    const hr_supervised_settings *settings = hr_supervised_settings_of(config);
    needs->teacher = settings->teacher;
    needs->teacher_type = hr_quant_type(settings->teacher_quant, HR_AS_STORED);
}

// Releases of one tokenizer give new names to spare special tokens.
static bool is_same_tokenizer(const hr_tokenizer *a, const hr_tokenizer *b) {
    hr_buf first = {0}, second = {0};
    bool same = hr_tokenizer_size(a) == hr_tokenizer_size(b);
    for (int32_t id = 0; same && id < hr_tokenizer_size(a); id++) {
        hr_buf_truncate(&first, 0);
        hr_buf_truncate(&second, 0);
        hr_tokenizer_decode(a, &id, 1, 0, &first);
        hr_tokenizer_decode(b, &id, 1, 0, &second);
        same = (hr_tokenizer_is_special(a, id) && hr_tokenizer_is_special(b, id)) ||
               (first.size == second.size &&
                memcmp(hr_buf_text(&first), hr_buf_text(&second), first.size) == 0);
    }
    hr_buf_free(&first);
    hr_buf_free(&second);
    return same;
}

static bool check(const hr_trainee *trainee, hr_error *err) {
    const hr_supervised_settings *settings = hr_supervised_settings_of(trainee->config);
    const hr_model *teacher = trainee->frozen.model;
    if (trainee->max_length > teacher->config.context)
        return hr_reject(err,
                         "rollout.max_length is %d, but the context of the teacher, %s, is %d "
                         "tokens; lower it",
                         trainee->max_length, settings->teacher, teacher->config.context);
    hr_chat *own = NULL, *other = NULL;
    bool ok =
        hr_package_chat(&trainee->model->package, &own, NULL, err) &&
        (hr_package_chat(&teacher->package, &other, NULL, err) || hr_fail_in(err, "teacher")) &&
        (is_same_tokenizer(hr_chat_tokenizer(own), hr_chat_tokenizer(other)) ||
         hr_reject(err,
                   "the teacher, %s, has another tokenizer than %s, so their logits do not "
                   "match; choose a teacher of the same family, or run `task: sft` on its "
                   "answers",
                   settings->teacher, settings->lm.model));
    hr_chat_close(own);
    hr_chat_close(other);
    return ok;
}

static void report(const hr_lesson *lesson, json_t *metrics) {
    const hr_supervised_settings *settings = hr_supervised_settings_of(lesson->trainee->config);
    const hr_lesson_sums *sums = &lesson->sums;
    double labels = settings->label_weight, squared = settings->temperature * settings->temperature;
    hr_set_mean(metrics, "loss", (1 - labels) * squared * sums->loss + labels * sums->cross_entropy,
                sums->trained_tokens);
    hr_set_mean(metrics, "kl", sums->loss, sums->trained_tokens);
    hr_report_predictions(lesson, metrics);
}

const hr_objective hr_distillation = {
    .form = HR_ONE_SEQUENCE, .need = need, .check = check, .run = run, .report = report};
