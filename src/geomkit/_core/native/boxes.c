/* Axis-aligned boxes: four doubles each. An inverted box has no area. */
#include "envelope.h"

static inline bool survey_one(const Shapes *shapes, size_t row, Extent *extent)
{
    const double *box = (const double *)shapes->values + 4 * row;
    Extent found = {box[0], box[1], box[2], box[3], 0};
    found.area = larger(width_of(&found), 0) * larger(height_of(&found), 0);
    *extent = found;
    return true;
}

bool survey_boxes(Job *job, const Shapes *shapes, Extent *extents)
{
    return survey_each(job, shapes, extents, survey_one, 1);
}

void intersect_boxes(Job *job, Batch *batch)
{
    for (size_t k = 0; k < batch->count; k++) {
        const Extent *p = &batch->a->extents[batch->i[k]];
        const Extent *q = &batch->b->extents[batch->j[k]];
        batch->shared[k] = shared_envelope_area(p, q);
        batch->noise[k] = noise_between(p, q);
    }
    keep_going(job, batch->count);
}

bool box_areas(const double *boxes, size_t count, Matrix out)
{
    for (size_t row = 0; row < count; row++) {
        const double *box = boxes + 4 * row;
        double area = (box[2] - box[0]) * (box[3] - box[1]);
        if (out.element == FLOAT32 && fabs(area) > FLT_MAX) {
            return false;
        }
        set_cell(out, row, area);
    }
    return true;
}
