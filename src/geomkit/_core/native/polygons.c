/* The intersection of any polygons, by the trapezoid formula for pairs of signed edges.
 *
 * `../reference/polygons.py` explains the method. Its terms are added as integers, so the order in
 * which this sweep meets them does not matter. */
#include "envelope.h"

#define STEPS 0x1p29
#define THINNEST 1e-290
/* `../edges.py` explains these. */
#define WORST_CONDITION 0x1p20
enum { MANY_EDGES = 1 << 13, LOPSIDED = 64, MANY_SHAPES = 256 };

typedef struct {
    double drop;   /* from the second shape's top to the first's */
    double height; /* of both together */
    double x_scale, y_scale;
    uint64_t total, widths; /* they may wrap round on the way */
} Sum;

/* `f` begins within `e`, and `drop` leads from the top of `f`'s shape to that of `e`'s. */
INLINE void add_term(Sum *sum, const Edge *e, const Edge *f, double drop)
{
    double width = smaller(e->right, f->right) - f->left;
    double swing = (e->slope * width - f->slope * width) * 0.5;
    double gap = fabs(drop + (e->y - f->y) + e->slope * (f->left - e->left) + swing);
    double reach = larger(fabs(swing), gap) + DBL_MIN;
    /* Few edges cross, and for the others the division would give 1. */
    double doubled_gap = reach == gap ? gap + gap : gap * (gap / reach) + reach;

    double steps = width * sum->x_scale;
    double term = smaller(fabs(doubled_gap * sum->y_scale * steps + 0.5), 0x1p62);
    sum->total -= (uint64_t)(int64_t)copysign(term, e->sign * f->sign);
    sum->widths += (uint64_t)(int64_t)smaller(fabs(steps), 0x1p62);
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
                add_term(&sum, &p[e], &q[f + terms], sum.drop);
            }
            e++;
        } else {
            for (; e + terms < in_p.stop && p[e + terms].left < q[f].right; terms++) {
                add_term(&sum, &q[f], &p[e + terms], -sum.drop);
            }
            f++;
        }
    }
    *result = sum;
}

static Sum start_sum(const Extent *p, const Extent *q)
{
    double width = smaller(p->right, q->right) - larger(p->left, q->left);
    double height = height_of(p) + height_of(q);
    return (Sum){
        p->top - q->top, height, STEPS / (width + THINNEST), STEPS / (height + THINNEST), 0, 0};
}

static double shared_area(const Sum *sum)
{
    return (sum->total <= INT64_MAX ? (double)sum->total : 0) * 0.25 / sum->x_scale / sum->y_scale;
}

static double noise(const Sum *sum)
{
    return larger((double)sum->widths, STEPS) / sum->x_scale * sum->height * NOISE;
}

static bool is_small_in_zone(const Extent *small, Range few, const Extent *zone, Range many)
{
    size_t edges = many.stop - many.start;
    return edges >= MANY_EDGES && edges / LOPSIDED >= few.stop - few.start &&
           width_of(zone) * height_of(zone) >
               (double)LOPSIDED * (width_of(small) * height_of(small));
}

/* Whether the sum would be too coarse or too slow for a pair, so that it must be clipped first. */
static bool needs_windows(const Shapes *a, Row i, const Shapes *b, Row j)
{
    const Extent *p = &a->extents[i];
    const Extent *q = &b->extents[j];
    double width = smaller(p->right, q->right) - larger(p->left, q->left);
    if (width * (height_of(p) + height_of(q)) > WORST_CONDITION * smaller(p->area, q->area)) {
        return p->area <= q->area ? b->has_rings : a->has_rings;
    }
    return a->count + b->count >= MANY_SHAPES &&
           ((b->has_rings && is_small_in_zone(p, records_of(a, i), q, records_of(b, j))) ||
            (a->has_rings && is_small_in_zone(q, records_of(b, j), p, records_of(a, i))));
}

void intersect_polygons(Job *job, Batch *batch)
{
    const Shapes *a = batch->a;
    const Shapes *b = batch->b;
    for (size_t k = 0; k < batch->count; k++) {
        Row i = batch->i[k];
        Row j = batch->j[k];
        if (needs_windows(a, i, b, j)) {
            batch->shared[k] = batch->noise[k] = NAN;
            job->has_open_pairs = true;
            continue;
        }
        Sum sum = start_sum(&a->extents[i], &b->extents[j]);
        sweep(job, a->values, records_of(a, i), b->values, records_of(b, j), &sum);
        batch->shared[k] = shared_area(&sum);
        batch->noise[k] = noise(&sum);
    }
}

bool shares_own_area(Job *job, const Edge *edges, size_t count, const Extent *envelope, double area)
{
    /* Two edges give the same term either way round, and one edge with itself gives only width. */
    Sum sum = start_sum(envelope, envelope);
    uint64_t own_widths = 0;
    for (size_t e = 0, f = 0; e < count && keep_going(job, f - e + 1); e++) {
        own_widths += whole_steps((edges[e].right - edges[e].left) * sum.x_scale);
        for (f = e + 1; f < count && edges[f].left < edges[e].right; f++) {
            add_term(&sum, &edges[e], &edges[f], 0);
        }
    }
    sum.total *= 2;
    sum.widths = 2 * sum.widths + own_widths;
    /* An overlap never comes out above 1, so claim twice the area and look for exactly a half. */
    return overlap_from(shared_area(&sum), 2 * area, 2 * area, BY_FIRST, noise(&sum)) == 0.5;
}
