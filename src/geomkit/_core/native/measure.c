/* Prepare shapes and measure pairs of them. The kinds differ only by their row in METHODS. */
#include "envelope.h"

InstructionSet instruction_set;

static const struct {
    bool (*survey)(Job *job, const Shapes *shapes, Extent *extents);
    void (*intersect)(Job *job, Batch *batch);
    UnsharedBound most_unshared;
} METHODS[KIND_COUNT] = {
    [BOXES] = {survey_boxes, intersect_boxes, NULL},
    [QUADS] = {survey_quads, intersect_quads, most_unshared_by_quads},
    [BITMASKS] = {survey_bitmasks, intersect_bitmasks, NULL},
    [RUNS] = {survey_runs, intersect_runs, NULL},
    [POLYGONS] = {NULL, intersect_polygons, NULL}, /* they come with their extents */
};

bool survey(Job *job, const Shapes *shapes, Extent *extents)
{
    return METHODS[shapes->kind].survey && METHODS[shapes->kind].survey(job, shapes, extents);
}

UnsharedBound unshared_bound(Kind kind)
{
    return METHODS[kind].most_unshared;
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
        batch->overlap[k] = overlap_from(batch->shared[k], batch->area_a[k], batch->area_b[k],
                                         divisor, batch->noise[k]);
    }
}

VECTORISED(measure, AVX512, measure_body, (Job * job, Batch *batch), (job, batch))
