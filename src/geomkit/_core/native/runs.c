/* Run-length masks: rising spans of pixels, counted down one column after another. */
#include "envelope.h"

INLINE uint64_t lower(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

INLINE uint64_t higher(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline bool survey_one(const Shapes *shapes, size_t row, Extent *extent)
{
    const Span *spans = shapes->values;
    Range own = records_of(shapes, row);
    uint64_t height = shapes->lines;
    if (own.start == own.stop || height == 0) {
        *extent = (Extent){0, 0, 0, 0, 0};
        return true;
    }
    uint64_t top = height;
    uint64_t bottom = 0;
    uint64_t pixels = 0;
    uint64_t column_start = 0;
    for (size_t k = own.start; k < own.stop; k++) {
        Span span = spans[k];
        /* Nearly every span is in the same column as the last, or the next. That spares a division.
         */
        column_start += span.start - column_start >= height ? height : 0;
        if (span.start - column_start >= height) {
            column_start = span.start - span.start % height;
        }
        top = lower(top, span.start - column_start);
        bottom = higher(bottom, span.stop - column_start);
        pixels += span.stop - span.start;
    }
    uint64_t left = spans[own.start].start / height;
    uint64_t right = (spans[own.stop - 1].stop - 1) / height + 1;
    /* A span that goes on into the next column touches both the top and the bottom. */
    *extent = (Extent){(double)left, bottom > height ? 0 : (double)top, (double)right,
                       (double)lower(bottom, height), (double)pixels};
    return true;
}

bool survey_runs(Job *job, const Shapes *shapes, Extent *extents)
{
    return survey_each(job, shapes, extents, survey_one,
                       1 + shapes->records / (shapes->count + 1) / 4);
}

/* Returns the first of these spans that ends after `position`. */
static size_t first_past(const Span *spans, Range range, uint64_t position)
{
    while (range.start < range.stop) {
        size_t middle = range.start + (range.stop - range.start) / 2;
        if (spans[middle].stop <= position) {
            range.start = middle + 1;
        } else {
            range.stop = middle;
        }
    }
    return range.start;
}

static uint64_t shared_pixels(Job *job, const Span *p, Range in_p, const Span *q, Range in_q)
{
    if (in_p.start == in_p.stop || in_q.start == in_q.stop) {
        return 0;
    }
    size_t e = first_past(p, in_p, q[in_q.start].start);
    size_t f = first_past(q, in_q, p[in_p.start].start);
    uint64_t pixels = 0;
    while (e < in_p.stop && f < in_q.stop) {
        uint64_t start = higher(p[e].start, q[f].start);
        uint64_t stop = lower(p[e].stop, q[f].stop);
        pixels += higher(start, stop) - start;
        bool p_ends_first = p[e].stop <= q[f].stop;
        e += p_ends_first;
        f += !p_ends_first;
    }
    keep_going(job, 1 + (e - in_p.start + f - in_q.start) / 4);
    return pixels;
}

void intersect_runs(Job *job, Batch *batch)
{
    const Shapes *a = batch->a;
    const Shapes *b = batch->b;
    for (size_t k = 0; k < batch->count; k++) {
        Range in_a = records_of(a, batch->i[k]);
        Range in_b = records_of(b, batch->j[k]);
        batch->shared[k] = (double)shared_pixels(job, a->values, in_a, b->values, in_b);
        batch->noise[k] = 0;
    }
}
