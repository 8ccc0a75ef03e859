/* The bounds, area and intersection of masks, in both of their forms. */
#include "envelope.h"

/* ---- Bitmasks: lines of words, 64 pixels to a word, the leftmost in the lowest bit ---- */

enum { WORD = 64 };

/* Adds up neighbouring bits in ever wider fields. Compilers turn this into one instruction where
 * there is one. */
INLINE uint64_t count_bits(uint64_t word)
{
    word -= word >> 1 & UINT64_C(0x5555555555555555);
    word = (word & UINT64_C(0x3333333333333333)) + (word >> 2 & UINT64_C(0x3333333333333333));
    word = (word + (word >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    return word * UINT64_C(0x0101010101010101) >> 56;
}

static uint64_t first_pixel(uint64_t word)
{
    return count_bits((word - 1) & ~word);
}

static uint64_t past_last_pixel(uint64_t word)
{
    for (unsigned shift = 1; shift < WORD; shift *= 2) {
        word |= word >> shift;
    }
    return count_bits(word);
}

INLINE const uint64_t *line_of(const Shapes *shapes, size_t row, size_t line)
{
    return (const uint64_t *)shapes->values + (row * shapes->lines + line) * shapes->words;
}

static inline bool bitmask_extent(const Shapes *shapes, size_t row, Extent *extent)
{
    Extent found = {INFINITY, INFINITY, 0, 0, 0};
    const uint64_t *words = line_of(shapes, row, 0);
    for (size_t k = 0; k < shapes->lines * shapes->words; k++) {
        uint64_t word = words[k];
        if (word) {
            size_t x = k % shapes->words * WORD;
            size_t y = k / shapes->words;
            found.left = smaller(found.left, (double)(x + first_pixel(word)));
            found.right = larger(found.right, (double)(x + past_last_pixel(word)));
            found.top = smaller(found.top, (double)y);
            found.bottom = (double)(y + 1);
            found.area += (double)count_bits(word);
        }
    }
    *extent = found.area > 0 ? found : (Extent){0, 0, 0, 0, 0};
    return true;
}

bool bitmask_extents(Job *job, const Shapes *shapes, Extent *extents)
{
    return each_extent(job, shapes, extents, bitmask_extent,
                       1 + shapes->lines * shapes->words / 16);
}

INLINE size_t clamped(double position, size_t limit)
{
    return (size_t)smaller(larger(position, 0), (double)limit);
}

INLINE void intersect_bitmasks_body(Job *job, Batch *batch)
{
    const Shapes *a = batch->a;
    const Shapes *b = batch->b;
    size_t lines = a->lines < b->lines ? a->lines : b->lines;
    size_t words = a->words < b->words ? a->words : b->words;
    for (size_t k = 0; k < batch->count; k++) {
        /* Only the words within both envelopes can hold shared pixels. */
        const Extent *p = &a->extents[batch->i[k]];
        const Extent *q = &b->extents[batch->j[k]];
        size_t left = clamped(larger(p->left, q->left), words * WORD);
        size_t right = clamped(smaller(p->right, q->right), words * WORD);
        size_t end_line = clamped(smaller(p->bottom, q->bottom), lines);
        uint64_t pixels = 0;
        for (size_t line = clamped(larger(p->top, q->top), lines); line < end_line; line++) {
            const uint64_t *one = line_of(a, batch->i[k], line);
            const uint64_t *other = line_of(b, batch->j[k], line);
            for (size_t word = left / WORD; word * WORD < right; word++) {
                pixels += count_bits(one[word] & other[word]);
            }
            if (!keep_going(job, 1 + words / 16)) {
                break;
            }
        }
        batch->shared[k] = (double)pixels;
        batch->noise[k] = 0;
    }
}

VECTORISED(intersect_bitmasks, AVX2, intersect_bitmasks_body, (Job * job, Batch *batch),
           (job, batch))

/* ---- Run-length masks: rising spans of pixels, counted down one column after another ---- */

INLINE uint64_t lower(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

INLINE uint64_t higher(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline bool run_extent(const Shapes *shapes, size_t row, Extent *extent)
{
    const Span *spans = shapes->values;
    Range own = records_of(shapes, row);
    uint64_t height = (uint64_t)shapes->heights[row];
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

bool run_extents(Job *job, const Shapes *shapes, Extent *extents)
{
    return each_extent(job, shapes, extents, run_extent,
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
        /* Most masks have one span in a column, so both move on. Predicting that is what pays. */
        if (e + 1 < in_p.stop && f + 1 < in_q.stop && p[e + 1].start >= q[f].stop &&
            q[f + 1].start >= p[e].stop) {
            e++;
            f++;
            continue;
        }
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
