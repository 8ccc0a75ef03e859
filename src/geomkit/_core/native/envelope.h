/* Arithmetic on envelopes and areas, in the order of `../reference/boxes.py`. */
#ifndef GEOMKIT_ENVELOPE_H
#define GEOMKIT_ENVELOPE_H

#include <math.h>

#include "core.h"

/* Rounding moves an area by less than this times the width and height that it spans. */
#define NOISE (8 * DBL_EPSILON)
/* The bound from envelopes has rounding of its own, so it must miss a floor by this share. */
#define MARGIN 1e-5
/* An overlap within rounding noise of a multiple of 1 / this is that multiple. So touching gives
 * exactly 0, equal exactly 1, and 3/10 or 1/3 compares as equal to that threshold. */
#define SIMPLE_FRACTIONS (10000.0 * 9 * 7)
/* Doubles near this are whole numbers, so adding it and taking it away again rounds. */
#define ROUNDER 0x1.8p52

/* Unlike fmin and fmax, these are one instruction. */
INLINE double smaller(double a, double b)
{
    return a < b ? a : b;
}

INLINE double larger(double a, double b)
{
    return a > b ? a : b;
}

INLINE bool are_opposed(double one, double other)
{
    return smaller(one, other) < 0 && larger(one, other) > 0;
}

/* Truncates a count of steps, whatever it is. */
INLINE uint64_t whole_steps(double steps)
{
    return (uint64_t)(int64_t)smaller(larger(steps, 0), 0x1p62);
}

INLINE double width_of(const Extent *extent)
{
    return extent->right - extent->left;
}

INLINE double height_of(const Extent *extent)
{
    return extent->bottom - extent->top;
}

INLINE bool fills_envelope(const Extent *extent)
{
    return extent->area == width_of(extent) * height_of(extent);
}

INLINE double shared_envelope_area(const Extent *p, const Extent *q)
{
    double width = smaller(p->right, q->right) - larger(p->left, q->left);
    double height = smaller(p->bottom, q->bottom) - larger(p->top, q->top);
    return larger(width, 0) * larger(height, 0);
}

/* The test that the gate makes. */
INLINE bool can_overlap(const Extent *p, const Extent *q)
{
    double width = smaller(p->right, q->right) - larger(p->left, q->left);
    double height = smaller(p->bottom, q->bottom) - larger(p->top, q->top);
    return smaller(smaller(width, height), smaller(p->area, q->area)) > 0;
}

/* A bound on the rounding error of the area that two shapes share. */
INLINE double noise_between(const Extent *p, const Extent *q)
{
    return smaller(width_of(p), width_of(q)) * (height_of(p) + height_of(q)) * NOISE;
}

/* The denominator of an overlap. */
INLINE double whole_area(double shared, double area_a, double area_b, Divisor divisor)
{
    if (divisor == BY_UNION) {
        return area_a + area_b - shared;
    }
    return divisor == BY_SMALLER ? smaller(area_a, area_b) : area_a;
}

INLINE double simple_fraction_near(double value)
{
    return (value * SIMPLE_FRACTIONS + ROUNDER - ROUNDER) / SIMPLE_FRACTIONS;
}

INLINE double overlap_from(double shared, double area_a, double area_b, Divisor divisor,
                           double noise)
{
    double part = smaller(smaller(area_a, area_b), shared); /* this order passes NaN on */
    double whole = whole_area(part, area_a, area_b, divisor) + DBL_MIN; /* so that it is never 0 */
    double value = part / whole;
    double simple = simple_fraction_near(value);
    return fabs(value - simple) * whole <= noise ? simple : value;
}

/* A pair that is still open, as NaN, may yet count. */
INLINE bool counts(double overlap, Cutoff cutoff)
{
    return !(overlap < cutoff.floor) && overlap != 0;
}

/* Whether two shapes would overlap by `least` if they shared all that their envelopes do. */
INLINE bool envelopes_reach(const Extent *p, const Extent *q, Divisor divisor, double least)
{
    double most = smaller(shared_envelope_area(p, q), smaller(p->area, q->area));
    return most >= least * whole_area(most, p->area, q->area, divisor);
}

/* Shapes share no more than their envelopes do, so this rules out most pairs cheaply. */
INLINE bool may_count(const Extent *p, const Extent *q, Cutoff cutoff)
{
    return envelopes_reach(p, q, cutoff.divisor, cutoff.floor * (1 - MARGIN));
}

/* The part of an envelope that another must reach for `may_count` to hold. It may be inside out,
 * and then the other must span it. */
INLINE Extent probe_for(const Extent *extent, Cutoff cutoff)
{
    /* By IoS, the smallest speck on the edge would count. */
    double least =
        cutoff.divisor == BY_SMALLER ? 0 : cutoff.floor * (1 - 2 * MARGIN) * extent->area;
    double x_rounding = (fabs(extent->left) + fabs(extent->right)) * DBL_EPSILON + DBL_MIN;
    double y_rounding = (fabs(extent->top) + fabs(extent->bottom)) * DBL_EPSILON + DBL_MIN;
    double x_inset = larger(least / height_of(extent) - x_rounding, 0);
    double y_inset = larger(least / width_of(extent) - y_rounding, 0);
    return (Extent){extent->left + x_inset, extent->top + y_inset, extent->right - x_inset,
                    extent->bottom - y_inset, extent->area};
}

/* The loop that finds extents, with that kind's own step inlined. */
INLINE bool each_extent(Job *job, const Shapes *shapes, Extent *extents,
                        bool (*find_one)(const Shapes *, size_t, Extent *), size_t work_each)
{
    const Shapes local = *shapes;
    bool are_valid = true;
    size_t rows_at_once = 1 + BLOCK / work_each;
    for (size_t row = 0; row < local.count && keep_going(job, rows_at_once * work_each);) {
        size_t stop = local.count - row < rows_at_once ? local.count : row + rows_at_once;
        for (; row < stop; row++) {
            are_valid &= find_one(&local, row, &extents[row]);
        }
    }
    return are_valid;
}

/* Shapes come from all over memory, so they are fetched this many turns ahead. */
enum { LOOKAHEAD = 16 };

INLINE void prefetch_shape(const Shapes *shapes, Row row)
{
    PREFETCH(&shapes->extents[row].left);
    PREFETCH(&shapes->extents[row].area);
    if (shapes->kind == QUADS) {
        const double *corners = (const double *)shapes->values + 8 * (size_t)row;
        PREFETCH(corners);
        PREFETCH(corners + 7);
    }
}

/* Adds a pair, and returns whether the batch is now full. */
INLINE bool add_pair(Batch *batch, Row i, Row j)
{
    batch->i[batch->count] = i;
    batch->j[batch->count] = j;
    return ++batch->count == BLOCK;
}

/* Within one set the lower row goes first, since the order can change the last bit. */
INLINE bool add_unordered_pair(Batch *batch, Row one, Row other)
{
    return add_pair(batch, one < other ? one : other, one < other ? other : one);
}

#endif
