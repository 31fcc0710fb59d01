#include "product.h"

#include "base/random.h"
#include "nn/linear.h"

#include <cblas.h>

// Everyone gets huge pages, and activations in the model's padded rows.
static void lay_out(product *self) {
    hr_arena *arena = &self->arena;
    for (contender who = OURS; who < CONTENDERS; who++) {
        operands *own = &self->operands[who];
        own->in = hr_view_take(arena, self->rows, self->inputs);
        own->out = hr_view_take(arena, self->rows, self->outputs);
        own->weight = who == BLAS_TRANSPOSED
                          ? hr_view_take(arena, self->inputs, self->outputs)
                          : hr_view_take(arena, hr_round_up(self->outputs, HR_PANEL), self->inputs);
    }
    self->workers.scratch =
        hr_view_take(arena, hr_team_threads(self->workers.team), HR_MATMUL_SCRATCH);
    for (int i = 0; i < 2; i++)
        self->row_buffers[i] = hr_arena_take(arena, self->inputs, sizeof(float));
}

// No product both reads the weights and writes their gradient, so one set of tiles does for both.
static hr_matrix our_matrix(const product *self) {
    float *tiles = self->operands[OURS].weight.data;
    return (hr_matrix){HR_F32, self->outputs, self->inputs, (const uint8_t *)tiles, tiles};
}

static void run_ours(const product *self) {
    const operands *own = &self->operands[OURS];
    hr_linear linear = {.parts = {{.weight = our_matrix(self)}}, .count = 1};
    const hr_matrix *weight = &linear.parts[0].weight;
    if (self->kind == FORWARD)
        hr_linear_forward(self->workers.team, &linear,
                          &(hr_linear_io){.rows = self->rows, .in = own->in, .out = own->out});
    else if (self->kind == BACKWARD)
        hr_matmul_backward(&self->workers, weight, self->rows, own->in, own->out, false);
    else
        hr_matmul_gradient(&self->workers, weight, self->rows, own->out, own->in);
}

// c[m, n] = a[m, k] b[k, n] + keep * c, where a and b may be stored transposed.
static void sgemm(int m, int n, int k, hr_view a, bool a_transposed, hr_view b, bool b_transposed,
                  float keep, hr_view c) {
    cblas_sgemm(CblasRowMajor, a_transposed ? CblasTrans : CblasNoTrans,
                b_transposed ? CblasTrans : CblasNoTrans, m, n, k, 1, a.data, (int)a.stride, b.data,
                (int)b.stride, keep, c.data, (int)c.stride);
}

void product_run(const product *self, contender who) {
    const operands *own = &self->operands[who];
    int rows = self->rows, outputs = self->outputs, inputs = self->inputs;
    bool transposed = who == BLAS_TRANSPOSED;
    if (who == OURS)
        run_ours(self);
    else if (self->kind == FORWARD)
        sgemm(rows, outputs, inputs, own->in, false, own->weight, !transposed, 0, own->out);
    else if (self->kind == BACKWARD)
        sgemm(rows, inputs, outputs, own->out, false, own->weight, transposed, 0, own->in);
    else if (transposed)
        sgemm(inputs, outputs, rows, own->in, true, own->out, false, 1, own->weight);
    else
        sgemm(outputs, inputs, rows, own->out, true, own->in, false, 1, own->weight);
}

// Eighths from -1 to 7/8. Their products are 64ths, so MOST_TERMS of them fit a float's 24 bits.
static void draw_row(float *row, int count, hr_random *random) {
    for (int i = 0; i < count; i++)
        row[i] = (float)(hr_random_next(random) & 15) / 8 - 1;
}

static void draw_weights(const product *self, contender who, hr_random *random) {
    hr_view weight = self->operands[who].weight;
    hr_matrix tiles = our_matrix(self);
    for (int row = 0; row < self->outputs; row++) {
        float *values = who == BLAS_PLAIN ? hr_row(weight, row) : self->row_buffers[0];
        draw_row(values, self->inputs, random);
        if (who == OURS)
            hr_matrix_add_row_gradient(&tiles, row, values);
        for (int col = 0; who == BLAS_TRANSPOSED && col < self->inputs; col++)
            hr_row(weight, col)[row] = values[col];
    }
}

// The operand that the product writes stays zero.
static void draw_operands(const product *self, contender who) {
    const operands *own = &self->operands[who];
    hr_random random = {1};
    for (int row = 0; self->kind != BACKWARD && row < self->rows; row++)
        draw_row(hr_row(own->in, row), self->inputs, &random);
    for (int row = 0; self->kind != FORWARD && row < self->rows; row++)
        draw_row(hr_row(own->out, row), self->outputs, &random);
    if (self->kind != GRADIENT)
        draw_weights(self, who, &random);
}

static const float *result_row(const product *self, contender who, int row) {
    const operands *own = &self->operands[who];
    if (self->kind != GRADIENT)
        return hr_row(self->kind == FORWARD ? own->out : own->in, row);
    if (who == BLAS_PLAIN)
        return hr_row(own->weight, row);
    float *values = self->row_buffers[who == OURS];
    hr_matrix tiles = our_matrix(self);
    if (who == OURS)
        hr_matrix_read_row(&tiles, row, values);
    for (int col = 0; who == BLAS_TRANSPOSED && col < self->inputs; col++)
        values[col] = hr_row(own->weight, col)[row];
    return values;
}

static bool check_agreement(const product *self, contender who, hr_error *err) {
    int rows = self->kind == GRADIENT ? self->outputs : self->rows;
    int cols = self->kind == FORWARD ? self->outputs : self->inputs;
    for (int row = 0; row < rows; row++) {
        const float *ours = result_row(self, OURS, row), *theirs = result_row(self, who, row);
        for (int col = 0; col < cols; col++)
            if (ours[col] != theirs[col])
                return hr_fail(err, "at [%d, %d] Headrace gives %.9g and OpenBLAS %.9g", row, col,
                               ours[col], theirs[col]);
    }
    return true;
}

bool product_open(product *self, hr_error *err) {
    lay_out(self);
    size_t needed = self->arena.used, available = hr_memory_available();
    if (needed > available)
        return hr_fail(err, "it needs %.1f GiB, but only %.1f are free; lower --rows",
                       hr_gibibytes(needed), hr_gibibytes(available));
    if (!hr_arena_allocate(&self->arena, err))
        return false;
    lay_out(self);
    for (contender who = OURS; who < CONTENDERS; who++) {
        draw_operands(self, who);
        product_run(self, who);
    }
    return check_agreement(self, BLAS_PLAIN, err) && check_agreement(self, BLAS_TRANSPOSED, err);
}

void product_close(product *self) {
    hr_arena_free(&self->arena);
}
