/* Dense masks: lines of words, 64 pixels to a word, with the leftmost in the lowest bit. */
#include "envelope.h"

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

static inline bool survey_one(const Shapes *shapes, size_t row, Extent *extent)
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

bool survey_bitmasks(Job *job, const Shapes *shapes, Extent *extents)
{
    return survey_each(job, shapes, extents, survey_one, 1 + shapes->lines * shapes->words / 16);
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
