/* Upright boxes, of four doubles each, and oriented boxes or any other quads, of eight.
 *
 * `../reference/boxes.py` explains the trapezoid formula for quads. This is the same arithmetic in
 * the same order, for one pair; the compiler runs it on several pairs side by side. */
#include "quad.h"

/* ---- Upright boxes. An inverted one has no area. ---- */

static inline bool box_extent(const Shapes *shapes, size_t row, Extent *extent)
{
    const double *box = (const double *)shapes->values + 4 * row;
    Extent found = {box[0], box[1], box[2], box[3], 0};
    found.area = larger(width_of(&found), 0) * larger(height_of(&found), 0);
    *extent = found;
    return true;
}

bool box_extents(Job *job, const Shapes *shapes, Extent *extents)
{
    return each_extent(job, shapes, extents, box_extent, 1);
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

/* ---- Quads ---- */

/* A batch is padded to a multiple of this. AVX-512 takes two such groups at once, where it can. */
enum { LANES = 4 };

/* The straight lines through a quad's edges. */
typedef struct {
    double sign[CORNERS]; /* of the step in x */
    double half_slope[CORNERS];
    double intercept[CORNERS]; /* y at x = 0 */
} Lines;

INLINE double least_of(const double *values)
{
    return smaller(smaller(values[0], values[2]), smaller(values[1], values[3]));
}

INLINE double most_of(const double *values)
{
    return larger(larger(values[0], values[2]), larger(values[1], values[3]));
}

INLINE double sum_of(const double *terms)
{
    return (terms[0] + terms[2]) + (terms[1] + terms[3]);
}

INLINE Extent envelope_of(const Quad *quad, double area)
{
    return (Extent){least_of(quad->x), least_of(quad->y), most_of(quad->x), most_of(quad->y), area};
}

static inline bool quad_extent(const Shapes *shapes, size_t row, Extent *extent)
{
    Quad quad = read_quad((const double *)shapes->values + 8 * row, 1);
    Extent found = envelope_of(&quad, fabs(turn(&quad, 0) + turn(&quad, 2)) * 0.5);
    if (found.area <= width_of(&found) * height_of(&found) * NOISE) {
        found.area = 0; /* flat, but for rounding */
    }
    *extent = found;
    /* A quad whose edges cross turns twice each way. */
    return !(are_opposed(turn(&quad, 0), turn(&quad, 2)) &&
             are_opposed(turn(&quad, 1), turn(&quad, 3)));
}

bool quad_extents(Job *job, const Shapes *shapes, Extent *extents)
{
    return each_extent(job, shapes, extents, quad_extent, 1);
}

/* Slide each corner of p straight to that of q. The two differ by no more than the edges sweep,
 * which is little if they are near copies that start at the same corner, as duplicates are. */
double most_unshared_by_quads(const Shapes *shapes, Row i, Row j)
{
    Quad p = read_quad((const double *)shapes->values + 8 * (size_t)i, 1);
    Quad slide = read_quad((const double *)shapes->values + 8 * (size_t)j, 1);
    UNROLLED
    for (int corner = 0; corner < CORNERS; corner++) {
        slide.x[corner] -= p.x[corner];
        slide.y[corner] -= p.y[corner];
    }
    double swept[CORNERS];
    UNROLLED
    for (int a = 0; a < CORNERS; a++) {
        int b = next(a);
        double run = p.x[b] - p.x[a];
        double rise = p.y[b] - p.y[a];
        swept[a] = fabs(run * slide.y[a] - rise * slide.x[a]) +
                   fabs(run * slide.y[b] - rise * slide.x[b]) +
                   fabs(slide.x[a] * slide.y[b] - slide.y[a] * slide.x[b]);
    }
    return sum_of(swept) * 0.5;
}

INLINE void move_origin(Quad *quad, double x, double y)
{
    UNROLLED
    for (int corner = 0; corner < CORNERS; corner++) {
        quad->x[corner] -= x;
        quad->y[corner] -= y;
    }
}

INLINE Lines lines_of(const Quad *quad, double height)
{
    Lines lines;
    UNROLLED
    for (int edge = 0; edge < CORNERS; edge++) {
        double run = quad->x[next(edge)] - quad->x[edge];
        double rise = quad->y[next(edge)] - quad->y[edge];
        /* A vertical edge has no x range, so any finite slope will do. */
        double slope = rise / (run + copysign(height * 1e-100 + DBL_MIN, run));
        lines.sign[edge] = copysign(1, run);
        lines.half_slope[edge] = slope * 0.5;
        lines.intercept[edge] = quad->y[edge] - slope * quad->x[edge];
    }
    return lines;
}

/* Twice the area between two lines from x = start to x = end, signed like that step. */
INLINE double doubled_area_between(double start, double end, double swing, double intercept_gap)
{
    double width = end - start;
    double gap = fabs((start + end) * swing + intercept_gap);
    double reach = larger(fabs(swing * width), gap) + DBL_MIN;
    return (gap * (gap / reach) + reach) * width;
}

INLINE double shared_area(const Quad *p, const Quad *q, double height)
{
    Lines lines_p = lines_of(p, height);
    Lines lines_q = lines_of(q, height);
    double sums[CORNERS];
    UNROLLED
    for (int f = 0; f < CORNERS; f++) {
        /* Clamped to the x range of edge f of q, the corners of p bound the shared ranges. */
        double left = smaller(q->x[f], q->x[next(f)]);
        double right = larger(q->x[f], q->x[next(f)]);
        double bounds[CORNERS];
        UNROLLED
        for (int corner = 0; corner < CORNERS; corner++) {
            bounds[corner] = smaller(larger(p->x[corner], left), right);
        }
        double terms[CORNERS];
        UNROLLED
        for (int e = 0; e < CORNERS; e++) {
            terms[e] = doubled_area_between(bounds[e], bounds[next(e)],
                                            lines_p.half_slope[e] - lines_q.half_slope[f],
                                            lines_p.intercept[e] - lines_q.intercept[f]);
        }
        sums[f] = sum_of(terms) * lines_q.sign[f];
    }
    return fabs(sum_of(sums)) * 0.25;
}

/* Lays corners out with the pair axis last. */
INLINE void gather(const Shapes *shapes, const Row *rows, size_t count, double *lanes)
{
    for (size_t k = 0; k < count; k++) {
        const double *values = (const double *)shapes->values + 8 * (size_t)rows[k];
        UNROLLED
        for (size_t value = 0; value < 8; value++) {
            lanes[value * BLOCK + k] = values[value];
        }
    }
}

INLINE void intersect_quads_body(Job *job, Batch *batch)
{
    /* Repeats of the first pair fill the last vector, so that no scalar tail runs. */
    size_t count = batch->count;
    size_t padded = (count + LANES - 1) / LANES * LANES;
    for (size_t k = count; k < padded; k++) {
        batch->i[k] = batch->i[0];
        batch->j[k] = batch->j[0];
        batch->area_a[k] = batch->area_a[0];
        batch->area_b[k] = batch->area_b[0];
    }
    _Alignas(CACHE_LINE) double first[8 * BLOCK];
    _Alignas(CACHE_LINE) double second[8 * BLOCK];
    gather(batch->a, batch->i, padded, first);
    gather(batch->b, batch->j, padded, second);

    for (size_t k = 0; k < padded; k++) {
        Quad p = read_quad(first + k, BLOCK);
        Quad q = read_quad(second + k, BLOCK);
        Extent around_p = envelope_of(&p, batch->area_a[k]);
        Extent around_q = envelope_of(&q, batch->area_b[k]);
        /* An origin inside the shared envelope makes map coordinates as accurate as pixels. */
        double origin_x = larger(around_p.left, around_q.left);
        double origin_y = larger(around_p.top, around_q.top);
        move_origin(&p, origin_x, origin_y);
        move_origin(&q, origin_x, origin_y);
        double shared = shared_area(&p, &q, height_of(&around_p) + height_of(&around_q));
        /* Two upright rectangles are measured as boxes are, to get the very same decisions. */
        double if_q_is_upright =
            fills_envelope(&around_q) ? shared_envelope_area(&around_p, &around_q) : shared;
        batch->shared[k] = fills_envelope(&around_p) ? if_q_is_upright : shared;
        batch->noise[k] = noise_between(&around_p, &around_q);
    }
    keep_going(job, 3 * count);
}

VECTORISED(intersect_quads, AVX512, intersect_quads_body, (Job * job, Batch *batch), (job, batch))
