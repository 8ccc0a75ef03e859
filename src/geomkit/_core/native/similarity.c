/* GIoU (Rezatofighi et al., 2019) and DIoU (Zheng et al., 2020), of boxes and of quads.
 *
 * `../reference/boxes.py` explains them. This is the same arithmetic in the same order, for
 * one pair; the compiler runs it on several cells of a row side by side. */
#include "quad.h"

enum { POINTS = 2 * CORNERS };
/* A row is padded to a multiple of this, so that no scalar tail runs. */
enum { LANES = 8 };
/* A matrix is filled this many columns at a time, so that their figures stay in cache. */
enum { PANEL = 64 * BLOCK };

/* All that a similarity needs of one shape. */
typedef struct {
    Extent extent;
    double centre_x, centre_y; /* from the envelope's left and top */
    Quad quad;                 /* unused for a box */
} Figure;

/* The same of several, with the shape axis last. */
typedef struct {
    double left[BLOCK], top[BLOCK], right[BLOCK], bottom[BLOCK], area[BLOCK];
    double centre_x[BLOCK], centre_y[BLOCK];
    double corners[POINTS * BLOCK];
} Figures;

/* One coordinate of a quad's centroid. `share` of its area lies in the triangle 0, 1, 2. */
INLINE double centroid_along(const double *values, double share, double low, double high)
{
    double sum = (values[2] - values[0]) + share * (values[1] - values[0]) +
                 (1 - share) * (values[3] - values[0]);
    return smaller(larger(sum / 3 + (values[0] - low), 0), high - low);
}

INLINE Figure figure_of(const Shapes *shapes, size_t row, Kind kind)
{
    Extent extent = shapes->extents[row];
    extent.right = larger(extent.right, extent.left); /* an inverted box is flat */
    extent.bottom = larger(extent.bottom, extent.top);
    Figure figure = {extent, width_of(&extent) * 0.5, height_of(&extent) * 0.5, {{0}, {0}}};
    if (kind == QUADS) {
        Quad quad = figure.quad = read_quad((const double *)shapes->values + POINTS * row, 1);
        if (extent.area > 0 && !fills_envelope(&extent)) {
            double share = turn(&quad, 0) / (turn(&quad, 0) + turn(&quad, 2));
            figure.centre_x = centroid_along(quad.x, share, extent.left, extent.right);
            figure.centre_y = centroid_along(quad.y, share, extent.top, extent.bottom);
        }
    }
    return figure;
}

INLINE void set_figure(Figures *figures, size_t k, const Figure *figure, Kind kind)
{
    figures->left[k] = figure->extent.left;
    figures->top[k] = figure->extent.top;
    figures->right[k] = figure->extent.right;
    figures->bottom[k] = figure->extent.bottom;
    figures->area[k] = figure->extent.area;
    figures->centre_x[k] = figure->centre_x;
    figures->centre_y[k] = figure->centre_y;
    for (size_t corner = 0; kind == QUADS && corner < CORNERS; corner++) {
        figures->corners[2 * corner * BLOCK + k] = figure->quad.x[corner];
        figures->corners[(2 * corner + 1) * BLOCK + k] = figure->quad.y[corner];
    }
}

INLINE Figure figure_at(const Figures *figures, size_t k, Kind kind)
{
    Extent extent = {figures->left[k], figures->top[k], figures->right[k], figures->bottom[k],
                     figures->area[k]};
    Figure figure = {extent, figures->centre_x[k], figures->centre_y[k], {{0}, {0}}};
    if (kind == QUADS) {
        figure.quad = read_quad(figures->corners + k, BLOCK);
    }
    return figure;
}

/* ---- One pair ---- */

INLINE void order_points(double *x, double *y, int first, int second)
{
    double x1 = x[first];
    double y1 = y[first];
    double x2 = x[second];
    double y2 = y[second];
    double key1 = x1 == x2 ? y1 : x1;
    double key2 = x1 == x2 ? y2 : x2;
    x[first] = smaller(x1, x2);
    x[second] = larger(x1, x2);
    y[first] = key2 < key1 ? y2 : y1;
    y[second] = key2 < key1 ? y1 : y2;
}

/* Sorts by x and then y, with the 19 comparisons of Batcher's odd-even merge sort. */
INLINE void sort_points(double *x, double *y)
{
    static const int NETWORK[19][2] = {{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {1, 3}, {4, 6},
                                       {5, 7}, {1, 2}, {5, 6}, {0, 4}, {1, 5}, {2, 6}, {3, 7},
                                       {2, 4}, {3, 5}, {1, 2}, {3, 4}, {5, 6}};
    FULLY_UNROLLED
    for (int step = 0; step < 19; step++) {
        order_points(x, y, NETWORK[step][0], NETWORK[step][1]);
    }
}

INLINE double hull_area(const Quad *p, const Quad *q, const Extent *both)
{
    double x[POINTS], y[POINTS], top[POINTS], bottom[POINTS];
    UNROLLED
    for (int k = 0; k < POINTS; k++) {
        x[k] = (k < CORNERS ? p : q)->x[k % CORNERS] - both->left;
        y[k] = (k < CORNERS ? p : q)->y[k % CORNERS] - both->top;
    }
    sort_points(x, y);
    UNROLLED
    for (int k = 0; k < POINTS; k++) {
        top[k] = bottom[k] = y[k];
    }
    double least_run = height_of(both) * 1e-100 + DBL_MIN;
    UNROLLED
    for (int from = 0; from < POINTS; from++) {
        UNROLLED
        for (int to = 0; to < POINTS; to++) {
            double slope = (y[to] - y[from]) / (x[to] - x[from] + least_run);
            UNROLLED
            for (int k = 0; k < POINTS; k++) {
                if (from < k && k < to) {
                    double chord = y[from] + (x[k] - x[from]) * slope;
                    top[k] = smaller(top[k], chord);
                    bottom[k] = larger(bottom[k], chord);
                }
            }
        }
    }
    double doubled = 0;
    UNROLLED
    for (int k = 1; k < POINTS; k++) {
        doubled += (x[k] - x[k - 1]) * ((bottom[k] - top[k]) + (bottom[k - 1] - top[k - 1]));
    }
    return doubled * 0.5;
}

INLINE double giou(double iou, const Figure *p, const Figure *q, const Extent *both, Kind kind)
{
    double envelope = width_of(both) * height_of(both);
    double noise = envelope * NOISE;
    double hull = kind == QUADS ? hull_area(&p->quad, &q->quad, both) : envelope;
    double areas = p->extent.area + q->extent.area;
    double enclosing = larger(hull, noise) + DBL_MIN;
    double filled = areas / larger(enclosing * (1 + iou), areas);
    double value = iou - (larger(areas, hull - noise) > 0 ? 1 - filled : 0);
    double simple = simple_fraction_near(value);
    return fabs(value - simple) * enclosing <= noise * filled + enclosing * NOISE ? simple : value;
}

INLINE double diou(double iou, const Figure *p, const Figure *q, const Extent *both)
{
    double dx = (p->extent.left - q->extent.left) + (p->centre_x - q->centre_x);
    double dy = (p->extent.top - q->extent.top) + (p->centre_y - q->centre_y);
    double squared_diagonal = width_of(both) * width_of(both) + height_of(both) * height_of(both);
    double value = iou - smaller((dx * dx + dy * dy) / (squared_diagonal + DBL_MIN), 1);
    double simple = simple_fraction_near(value);
    return fabs(value - simple) <= NOISE ? simple : value;
}

/* The `iou` of boxes is found here, whatever is passed. */
INLINE double similarity_of(double iou, const Figure *p, const Figure *q, Kind kind,
                            Similarity similarity)
{
    const Extent *a = &p->extent;
    const Extent *b = &q->extent;
    if (kind == BOXES) {
        double shared = shared_envelope_area(a, b);
        iou = shared / (whole_area(shared, a->area, b->area, BY_UNION) + DBL_MIN);
    }
    Extent both = {smaller(a->left, b->left), smaller(a->top, b->top), larger(a->right, b->right),
                   larger(a->bottom, b->bottom), 0};
    return similarity == GIOU ? giou(iou, p, q, &both, kind) : diou(iou, p, q, &both);
}

/* ---- Whole sets of shapes ---- */

INLINE void fill_row(const Figure *own, const Figures *others, size_t columns, Kind kind,
                     Similarity similarity, Matrix out, size_t cell)
{
    for (size_t done = 0; done < columns; done += BLOCK, cell += BLOCK, others++) {
        size_t count = columns - done < BLOCK ? columns - done : BLOCK;
        size_t padded = (count + LANES - 1) / LANES * LANES;
        _Alignas(CACHE_LINE) double values[BLOCK];
        for (size_t k = 0; kind == QUADS && k < padded; k++) {
            values[k] = k < count ? ((const double *)out.cells)[cell + k] : 0;
        }
        for (size_t k = 0; k < padded; k++) {
            Figure other = figure_at(others, k, kind);
            values[k] = similarity_of(kind == QUADS ? values[k] : 0, own, &other, kind, similarity);
        }
        for (size_t k = 0; k < count; k++) {
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): `padded` is at least `count`
            set_cell(out, cell + k, values[k]);
        }
    }
}

INLINE void fill_rows(Job *job, const Shapes *a, const Shapes *b, Range part, Kind kind,
                      Similarity similarity, Matrix out)
{
    size_t widest = b->count < PANEL ? b->count : PANEL;
    Figures *others = allocate(job, (widest + BLOCK - 1) / BLOCK, sizeof(Figures));
    for (size_t first = 0; others && first < b->count && keep_going(job, widest); first += PANEL) {
        size_t columns = b->count - first < PANEL ? b->count - first : PANEL;
        for (size_t j = 0; j < (columns + LANES - 1) / LANES * LANES; j++) {
            Figure figure = figure_of(b, first + (j < columns ? j : 0), kind);
            set_figure(&others[j / BLOCK], j % BLOCK, &figure, kind);
        }
        size_t work = 1 + (kind == QUADS ? columns : columns / 8);
        for (size_t i = part.start; i < part.stop && keep_going(job, work); i++) {
            Figure own = figure_of(a, i, kind);
            if (similarity == GIOU) {
                fill_row(&own, others, columns, kind, GIOU, out, i * b->count + first);
            } else {
                fill_row(&own, others, columns, kind, DIOU, out, i * b->count + first);
            }
        }
    }
}

/* Naming each case lets the compiler make a loop for it. */
INLINE void fill_similarities_body(Job *job, const Shapes *a, const Shapes *b, Range part,
                                   Similarity similarity, Matrix out)
{
    if (a->kind == BOXES) {
        fill_rows(job, a, b, part, BOXES, similarity, out);
    } else {
        fill_rows(job, a, b, part, QUADS, similarity, out);
    }
}

VECTORISED(fill_similarities, AVX512, fill_similarities_body,
           (Job * job, const Shapes *a, const Shapes *b, Range part, Similarity similarity,
            Matrix out),
           (job, a, b, part, similarity, out))

INLINE void align_block(const Figures *sides, size_t count, Kind kind, Similarity similarity,
                        double *restrict values)
{
    for (size_t k = 0; k < count; k++) {
        Figure p = figure_at(&sides[0], k, kind);
        Figure q = figure_at(&sides[1], k, kind);
        values[k] = similarity_of(values[k], &p, &q, kind, similarity);
    }
}

INLINE void align_similarities_body(Job *job, const Shapes *a, const int64_t *i, const Shapes *b,
                                    const int64_t *j, size_t count, Similarity similarity,
                                    double *values)
{
    Figures sides[2];
    for (size_t done = 0; done < count && keep_going(job, 4 * (size_t)BLOCK); done += BLOCK) {
        size_t taken = count - done < BLOCK ? count - done : BLOCK;
        for (size_t k = 0; k < taken; k++) {
            uint64_t row_a = (uint64_t)i[done + k];
            uint64_t row_b = (uint64_t)j[done + k];
            if (row_a >= a->count || row_b >= b->count) {
                job->state = BAD_ROW;
                return;
            }
            Figure p = figure_of(a, (size_t)row_a, a->kind);
            Figure q = figure_of(b, (size_t)row_b, a->kind);
            set_figure(&sides[0], k, &p, a->kind);
            set_figure(&sides[1], k, &q, a->kind);
        }
        if (a->kind == QUADS && similarity == GIOU) { /* only hulls need a loop of their own */
            align_block(sides, taken, QUADS, GIOU, values + done);
        } else {
            align_block(sides, taken, a->kind, similarity, values + done);
        }
    }
}

VECTORISED(align_similarities, AVX512, align_similarities_body,
           (Job * job, const Shapes *a, const int64_t *i, const Shapes *b, const int64_t *j,
            size_t count, Similarity similarity, double *values),
           (job, a, i, b, j, count, similarity, values))
