/* Any polygons, as signed edges that are sorted by their left x.
 *
 * `../reference/polygons.py` explains the method. Its terms are added as integers, so the order in
 * which this sweep meets them does not matter. */
#include "envelope.h"

#define STEPS 0x1p29
#define THINNEST 1e-290

typedef struct {
    double left, right;
    double y; /* at the left, below the shape's top */
    double slope;
    double sign; /* 1 if the inside lies below, else -1 */
} Edge;

typedef struct {
    double drop; /* from the second shape's top to the first's */
    double x_scale, y_scale;
    uint64_t total, widths; /* they may wrap round on the way */
} Sum;

INLINE uint64_t truncated(double steps)
{
    return (uint64_t)(int64_t)smaller(larger(steps, 0), 0x1p62);
}

INLINE void add_term(Sum *sum, const Edge *e, const Edge *f)
{
    double start = larger(e->left, f->left);
    double width = smaller(e->right, f->right) - start;
    double swing = (e->slope * width - f->slope * width) * 0.5;
    double rises = e->slope * (start - e->left) - f->slope * (start - f->left);
    double gap = fabs(sum->drop + (e->y - f->y) + rises + swing);
    double reach = larger(fabs(swing), gap) + DBL_MIN;
    double doubled_gap = gap * (gap / reach) + reach;

    double steps = width * sum->x_scale;
    uint64_t term = truncated(doubled_gap * sum->y_scale * steps + 0.5);
    sum->total += e->sign == f->sign ? 0 - term : term;
    sum->widths += truncated(steps);
}

/* Whichever edge begins first meets the other shape's edges that begin before it ends. */
static void sweep(Job *job, const Edge *p, Range in_p, const Edge *q, Range in_q, Sum *result)
{
    Sum sum = *result;
    size_t e = in_p.start;
    size_t f = in_q.start;
    size_t terms = 0;
    while (e < in_p.stop && f < in_q.stop && keep_going(job, 1 + terms)) {
        terms = 0;
        if (p[e].left <= q[f].left) {
            for (; f + terms < in_q.stop && q[f + terms].left < p[e].right; terms++) {
                add_term(&sum, &p[e], &q[f + terms]);
            }
            e++;
        } else {
            for (; e + terms < in_p.stop && p[e + terms].left < q[f].right; terms++) {
                add_term(&sum, &p[e + terms], &q[f]);
            }
            f++;
        }
    }
    *result = sum;
}

void intersect_polygons(Job *job, Batch *batch)
{
    const Shapes *a = batch->a;
    const Shapes *b = batch->b;
    for (size_t k = 0; k < batch->count; k++) {
        const Extent *p = &a->extents[batch->i[k]];
        const Extent *q = &b->extents[batch->j[k]];
        double width = smaller(p->right, q->right) - larger(p->left, q->left);
        double height = height_of(p) + height_of(q);
        Sum sum = {p->top - q->top, STEPS / (width + THINNEST), STEPS / (height + THINNEST), 0, 0};
        sweep(job, a->values, records_of(a, batch->i[k]), b->values, records_of(b, batch->j[k]),
              &sum);
        double total = sum.total <= INT64_MAX ? (double)sum.total : 0;
        batch->shared[k] = total * 0.25 / sum.x_scale / sum.y_scale;
        batch->noise[k] = (double)sum.widths / sum.x_scale * height * NOISE;
    }
}
