/* Prepare shapes and measure pairs of them. The kinds differ only by their row in METHODS. */
#include "envelope.h"

/* An overlap within rounding noise of a multiple of 1 / this is that multiple. So touching gives
 * exactly 0, equal exactly 1, and 3/10 or 1/3 compares as equal to that threshold. */
#define SIMPLE_FRACTIONS (10000.0 * 9 * 7)
/* From here on doubles are whole numbers, so adding this and taking it away again rounds. */
#define ROUNDER 0x1p52

bool avx2_enabled;

static const struct {
    bool (*survey)(Job *job, const Shapes *shapes, Extent *extents);
    void (*intersect)(Job *job, Batch *batch);
} METHODS[KIND_COUNT] = {
    [BOXES] = {survey_boxes, intersect_boxes},
    [QUADS] = {survey_quads, intersect_quads},
    [BITMASKS] = {survey_bitmasks, intersect_bitmasks},
    [RUNS] = {survey_runs, intersect_runs},
    [POLYGONS] = {NULL, intersect_polygons}, /* they come with their extents */
};

bool survey(Job *job, const Shapes *shapes, Extent *extents)
{
    return METHODS[shapes->kind].survey && METHODS[shapes->kind].survey(job, shapes, extents);
}

void start_batch(Batch *batch, const Shapes *a, const Shapes *b, Divisor divisor)
{
    batch->a = a;
    batch->b = b;
    batch->divisor = divisor;
    batch->count = 0;
}

INLINE void measure_body(Job *job, Batch *batch)
{
    size_t count = batch->count;
    for (size_t k = 0; k < count; k++) {
        batch->area_a[k] = batch->a->extents[batch->i[k]].area;
        batch->area_b[k] = batch->b->extents[batch->j[k]].area;
    }
    METHODS[batch->a->kind].intersect(job, batch);

    Divisor divisor = batch->divisor;
    for (size_t k = 0; k < count; k++) {
        double area_a = batch->area_a[k];
        double area_b = batch->area_b[k];
        double shared = smaller(batch->shared[k], smaller(area_a, area_b));
        /* Adding the least double changes nothing but a 0. */
        double whole = whole_area(shared, area_a, area_b, divisor) + DBL_MIN;
        double value = shared / whole;
        double simple = (value * SIMPLE_FRACTIONS + ROUNDER - ROUNDER) / SIMPLE_FRACTIONS;
        batch->overlap[k] = fabs(value - simple) * whole <= batch->noise[k] ? simple : value;
    }
}

VECTORISED(measure, measure_body, (Job * job, Batch *batch), (job, batch))
