/* Fill a matrix of overlaps.
 *
 * A matrix has a cell for every pair anyway, so it needs no tree. Its columns are sifted 64 at a
 * time, by a range-encoded bitmap index (Chan and Ioannidis, 1998) on each side of their envelopes.
 * The bins affect speed, never a result. */
#include <string.h>

#include "envelope.h"

/* One index holds a panel of columns, and stays in cache. */
enum { WORD = 64, MOST_WORDS = 16, PANEL = WORD * MOST_WORDS, MOST_BINS = 128 };

/* One axis of the index. Each bin has a bit for each column, in two sets. */
typedef struct {
    double origin, scale, last_bin;
    uint64_t *begun;   /* the envelopes that begin in this bin or before it */
    uint64_t *unended; /* those that end in it or after it */
} Axis;

INLINE double low_side(const Extent *extent, int axis)
{
    return axis ? extent->top : extent->left;
}

INLINE double high_side(const Extent *extent, int axis)
{
    return axis ? extent->bottom : extent->right;
}

/* It never falls as `position` rises, so rounding cannot hide a pair. */
INLINE size_t bin_of(const Axis *index, double position)
{
    return (size_t)(int)smaller(larger((position - index->origin) * index->scale, 0),
                                index->last_bin);
}

/* Spreads the bins over a sample, less its extremes, so that outliers do not crowd the others. */
INLINE void lay_out_bins(Axis *index, const Extent *extents, size_t count, int axis, size_t bins)
{
    enum { SAMPLES = 24 };
    double lowest[2] = {INFINITY, INFINITY};
    double highest[2] = {-INFINITY, -INFINITY};
    for (size_t k = 0; k < count; k += count / SAMPLES + 1) {
        double low = low_side(&extents[k], axis);
        double high = high_side(&extents[k], axis);
        lowest[1] = smaller(lowest[1], larger(lowest[0], low));
        lowest[0] = smaller(lowest[0], low);
        highest[1] = larger(highest[1], smaller(highest[0], high));
        highest[0] = larger(highest[0], high);
    }
    double span = highest[1] - lowest[1];
    index->origin = span > 0 ? lowest[1] - span / 8 : 0;
    index->scale = span > 0 ? (double)bins / (span * 1.25 + 1e-300) : 0;
    index->last_bin = (double)(bins - 1);
}

INLINE void build_axis(Axis *index, const Extent *extents, size_t count, int axis, size_t bins)
{
    size_t words = (count + WORD - 1) / WORD;
    lay_out_bins(index, extents, count, axis, bins);
    uint64_t *begun = memset(index->begun, 0, bins * words * sizeof(uint64_t));
    uint64_t *unended = memset(index->unended, 0, bins * words * sizeof(uint64_t));
    for (size_t k = 0; k < count; k++) {
        uint64_t bit = UINT64_C(1) << k % WORD;
        begun[bin_of(index, low_side(&extents[k], axis)) * words + k / WORD] |= bit;
        unended[bin_of(index, high_side(&extents[k], axis)) * words + k / WORD] |= bit;
    }
    for (size_t bin = 1; bin < bins; bin++) {
        for (size_t word = 0; word < words; word++) {
            begun[bin * words + word] |= begun[(bin - 1) * words + word];
            unended[(bins - 1 - bin) * words + word] |= unended[(bins - bin) * words + word];
        }
    }
}

static void measure_into_matrix(Job *job, Batch *batch, Matrix out)
{
    size_t columns = batch->b->count;
    bool symmetric = batch->a == batch->b;
    size_t cell_size = out.element == FLOAT32 ? sizeof(float) : sizeof(double);
    for (size_t k = 0; k < batch->count; k++) { /* the cells arrive while the pairs are measured */
        PREFETCH((char *)out.cells + (batch->i[k] * columns + batch->j[k]) * cell_size);
        if (symmetric) {
            PREFETCH((char *)out.cells + (batch->j[k] * columns + batch->i[k]) * cell_size);
        }
    }
    measure(job, batch);
    for (size_t k = 0; k < batch->count; k++) {
        set_cell(out, batch->i[k] * columns + batch->j[k], batch->overlap[k]);
        if (symmetric) {
            set_cell(out, batch->j[k] * columns + batch->i[k], batch->overlap[k]);
        }
    }
    batch->count = 0;
}

/* Writes the columns from `first` on that the index does not rule out, and returns how many. */
INLINE size_t sift(const Axis *x, const Axis *y, size_t words, const Extent *own, size_t first,
                   Row *columns)
{
    const uint64_t *sets[] = {
        x->begun + bin_of(x, own->right) * words, x->unended + bin_of(x, own->left) * words,
        y->begun + bin_of(y, own->bottom) * words, y->unended + bin_of(y, own->top) * words};
    size_t count = 0;
    uint64_t wanted = ~UINT64_C(0) << first % WORD;
    for (size_t word = first / WORD; word < words; word++, wanted = ~UINT64_C(0)) {
        uint64_t bits = wanted & sets[0][word] & sets[1][word] & sets[2][word] & sets[3][word];
        /* Most words have two bits at most. Taking two regardless spares a branch on each. */
        do {
            UNROLLED
            for (int k = 0; k < 2; k++) {
                columns[count] = (Row)(word * WORD + lowest_bit(bits | UINT64_C(1) << (WORD - 1)));
                count += bits != 0;
                bits &= bits - 1;
            }
        } while (bits);
    }
    return count;
}

INLINE void fill_matrix_body(Job *job, const Shapes *a, const Shapes *b, Range part,
                             Divisor divisor, Matrix out)
{
    size_t widest = b->count < PANEL ? b->count : PANEL;
    size_t rows = part.stop - part.start;
    size_t bins = (rows < widest ? rows : widest) / 4 + 1;
    bins = bins < MOST_BINS ? bins : MOST_BINS;
    size_t set_size = bins * ((widest + WORD - 1) / WORD);
    uint64_t *sets = allocate(job, 4 * set_size, sizeof(uint64_t));
    if (!sets) {
        return;
    }
    Axis x = {.begun = sets, .unended = sets + set_size};
    Axis y = {.begun = sets + 2 * set_size, .unended = sets + 3 * set_size};
    Row columns[PANEL + 1];
    Batch batch;
    start_batch(&batch, a, b, divisor);

    /* Within one set, each row looks only at the later columns. */
    for (size_t start = a == b ? part.start : 0; start < b->count; start += PANEL) {
        const Extent *panel = b->extents + start;
        size_t width = b->count - start < PANEL ? b->count - start : PANEL;
        size_t stop = a == b && start + width < part.stop ? start + width : part.stop;
        if (!keep_going(job, width)) {
            return;
        }
        build_axis(&x, panel, width, 0, bins);
        build_axis(&y, panel, width, 1, bins);
        for (size_t i = part.start; i < stop && job->state == RUNNING; i++) {
            const Extent own = a->extents[i];
            size_t first = a == b && i >= start ? i + 1 - start : 0;
            if (first && own.area > 0) {
                set_cell(out, i * b->count + i, 1);
            }
            size_t count = sift(&x, &y, (width + WORD - 1) / WORD, &own, first, columns);
            size_t taken = batch.count;
            for (size_t k = 0; k < count; k++) {
                batch.i[taken] = (Row)i;
                batch.j[taken] = (Row)start + columns[k];
                taken += can_overlap(&own, &panel[columns[k]]);
                if (taken == BLOCK) {
                    batch.count = taken;
                    measure_into_matrix(job, &batch, out);
                    taken = 0;
                }
            }
            batch.count = taken;
            keep_going(job, 2 + count / 4);
        }
    }
    measure_into_matrix(job, &batch, out);
}

VECTORISED(fill_matrix, AVX2, fill_matrix_body,
           (Job * job, const Shapes *a, const Shapes *b, Range part, Divisor divisor, Matrix out),
           (job, a, b, part, divisor, out))
