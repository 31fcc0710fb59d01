#include "mlcc/lab/picture.h"

#include <math.h>

enum { START_COLUMNS = 56, END_COLUMNS = 32, SHOWN_ITERATIONS = 5 };

static void draw_stretch(hr_buf *out, const hr_iteration *job, int count, double from, double step,
                         int columns) {
    for (int column = 0, i = 0; column < columns; column++) {
        double time = from + (column + 0.5) * step;
        while (i < count && job[i].sent < time)
            i++;
        hr_buf_putc(out, i < count && job[i].start <= time ? '#' : '.');
    }
}

void hr_draw_senders(hr_buf *out, const hr_iteration *iterations, int jobs, int count) {
    double first = INFINITY, last = INFINITY, period = 0;
    for (const hr_iteration *job = iterations; job < iterations + (size_t)jobs * count;
         job += count) {
        first = fmin(first, job[0].start);
        last = fmin(last, job[count - 1].end);
        period = fmax(period, job[0].alone);
    }
    double step = period * SHOWN_ITERATIONS / (START_COLUMNS + END_COLUMNS);
    hr_buf_printf(out, "    %-*s   its end, at %.0f ms a column\n", START_COLUMNS, "The start, and",
                  1e3 * step);
    for (int i = 0; i < jobs; i++) {
        const hr_iteration *job = iterations + (size_t)i * count;
        hr_buf_printf(out, "  %c ", 'A' + i);
        draw_stretch(out, job, count, first, step, START_COLUMNS);
        hr_buf_puts(out, "   ");
        draw_stretch(out, job, count, last - END_COLUMNS * step, step, END_COLUMNS);
        hr_buf_putc(out, '\n');
    }
}
