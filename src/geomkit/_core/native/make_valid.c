/* Make polygons valid by the nonzero winding rule, and turn them into signed edges.
 * `../reference/polygons.py` explains the method. */
#include <string.h>

#include "envelope.h"

/* ---- Slab decomposition (Dobkin and Lipton, 1976): the true boundary of edges that cross ---- */

INLINE double y_at(const Edge *edge, double x)
{
    return edge->y + edge->slope * (x - edge->left);
}

/* Whether sorted edges have more pairs whose x ranges overlap, counting each edge with itself. */
static bool has_more_stacked(const Edge *edges, size_t count, uint64_t most)
{
    if ((uint64_t)count * (count + 1) / 2 <= most) {
        return false;
    }
    uint64_t stacked = 0;
    for (size_t k = 0; k < count; k++) {
        /* Most edges end within a few places, so gallop before halving. */
        size_t low = k;
        size_t step = 1;
        for (; step < count - low && edges[low + step].left < edges[k].right; step *= 2) {
            low += step;
        }
        for (; step > 0; step /= 2) {
            low += step < count - low && edges[low + step].left < edges[k].right ? step : 0;
        }
        stacked += low + 1 - k;
    }
    return stacked > most;
}

static bool pass_limit(EdgeList *list, int limit)
{
    list->limit_passed = limit;
    return false;
}

/* Where the slabs begin and end. */
typedef struct {
    double *negated_x; /* both ends of each edge in turn, and then the crossings */
    const Item *rising;
    size_t count;
} Cuts;

/* Finds the ends, and as many crossings as there is room for. Returns false if the job failed. */
static bool find_cuts(Job *job, const Edge *edges, size_t count, size_t room, Cuts *cuts)
{
    double *x = allocate(job, room, sizeof(double));
    size_t found = 2 * count;
    for (size_t k = 0; x && k < count; k++) {
        const Edge *e = &edges[k];
        x[2 * k] = -e->left;
        x[2 * k + 1] = -e->right;
        const Edge *f = e + 1;
        for (; f < edges + count && f->left < e->right && found < room; f++) {
            double stop = smaller(e->right, f->right);
            double before = y_at(e, f->left) - f->y;
            double after = y_at(e, stop) - y_at(f, stop);
            if (are_opposed(before, after)) {
                x[found++] =
                    -smaller(f->left + (stop - f->left) * (before / (before - after)), stop);
            }
        }
        if (!keep_going(job, (size_t)(f - e))) {
            return false;
        }
    }
    *cuts = (Cuts){x, x ? best_first(job, x, NULL, found) : NULL, found};
    return cuts->rising != NULL;
}

INLINE double cut_at(const Cuts *cuts, size_t place)
{
    return -cuts->negated_x[cuts->rising[place].row];
}

/* Into how many pieces the cuts divide the edges. */
static int64_t count_pieces(const Cuts *cuts, size_t edge_count)
{
    int64_t pieces = 0;
    int64_t depth = 0;
    for (size_t k = 0; k + 1 < cuts->count; k++) {
        int64_t row = cuts->rising[k].row;
        depth += row < 2 * (int64_t)edge_count ? 1 - 2 * (row % 2) : 0;
        pieces += cut_at(cuts, k) < cut_at(cuts, k + 1) ? depth : 0;
    }
    return pieces;
}

/* What is known of an edge while the sweep is within its x range. */
typedef struct {
    double middle; /* its y halfway across the slab */
    int change;    /* 1 if the inside begins below it, -1 if it ends there, else 0 */
    Edge *piece;   /* its piece of the boundary in the slab before, or NULL */
} Crosser;

typedef struct {
    const Edge *edges;
    Crosser *crossers;
    Row *in_order, *top_down; /* the edges within the slab, twice */
    size_t depth, begun, count;
} Sweep;

static void enter_slab(Sweep *sweep, double left)
{
    size_t kept = 0;
    size_t kept_top_down = 0;
    for (size_t k = 0; k < sweep->depth; k++) {
        sweep->in_order[kept] = sweep->in_order[k];
        kept += sweep->edges[sweep->in_order[k]].right > left;
        sweep->top_down[kept_top_down] = sweep->top_down[k];
        kept_top_down += sweep->edges[sweep->top_down[k]].right > left;
    }
    for (; sweep->begun < sweep->count && sweep->edges[sweep->begun].left <= left; kept++) {
        sweep->crossers[sweep->begun].piece = NULL;
        sweep->in_order[kept] = sweep->top_down[kept] = (Row)sweep->begun++;
    }
    sweep->depth = kept;
}

/* An insertion sort, since the order changes little from slab to slab. Returns the work done. */
static size_t sort_top_down(Sweep *sweep, double left, double right)
{
    size_t work = sweep->depth;
    for (size_t k = 0; k < sweep->depth; k++) {
        Row row = sweep->top_down[k];
        const Edge *edge = &sweep->edges[row];
        double middle = sweep->crossers[row].middle =
            y_at(edge, left) + edge->slope * (right - left) * 0.5;
        size_t place = k;
        for (; place > 0; place--, work++) {
            Row above = sweep->top_down[place - 1];
            double other = sweep->crossers[above].middle;
            if (other < middle || (other == middle && above < row)) {
                break;
            }
            sweep->top_down[place] = above;
        }
        sweep->top_down[place] = row;
    }
    return work;
}

static bool add_pieces(Sweep *sweep, double left, double right, bool either_way, EdgeList *list)
{
    int64_t winding = 0;
    int was_inside = 0;
    for (size_t k = 0; k < sweep->depth; k++) {
        winding += sweep->edges[sweep->top_down[k]].sign > 0 ? 1 : -1;
        int is_inside = either_way ? winding != 0 : winding > 0;
        sweep->crossers[sweep->top_down[k]].change = is_inside - was_inside;
        was_inside = is_inside;
    }
    for (size_t k = 0; k < sweep->depth; k++) {
        const Edge *edge = &sweep->edges[sweep->in_order[k]];
        Crosser *crosser = &sweep->crossers[sweep->in_order[k]];
        if (!crosser->change) {
            crosser->piece = NULL;
        } else if (crosser->piece && crosser->piece->sign == crosser->change) {
            crosser->piece->right = right;
        } else if (list->count < list->capacity) {
            crosser->piece = &list->edges[list->count++];
            *crosser->piece = (Edge){left, right, y_at(edge, left), edge->slope, crosser->change};
        } else {
            return false;
        }
    }
    return true;
}

/* Adds, sorted, the edges that wind once round what these sorted ones wind round. */
static bool add_boundary(Job *job, const Edge *edges, size_t count, bool either_way, EdgeList *list)
{
    if (count > MOST_PIECES || has_more_stacked(edges, count, MOST_PIECES + count)) {
        return pass_limit(list, MOST_PIECES);
    }
    /* The first crossings of a scribble show that it is past the limit, so look at those first. */
    Cuts cuts = {0};
    for (size_t room = 0; cuts.count == room;) {
        room = 4 * (room ? room : count);
        if (!find_cuts(job, edges, count, room, &cuts)) {
            return false;
        }
        if (count_pieces(&cuts, count) > MOST_PIECES) {
            return pass_limit(list, MOST_PIECES);
        }
    }
    Sweep sweep = {.edges = edges, .count = count};
    sweep.crossers = allocate(job, count, sizeof(Crosser));
    sweep.in_order = allocate(job, count, sizeof(Row));
    sweep.top_down = allocate(job, count, sizeof(Row));
    if (!sweep.crossers || !sweep.in_order || !sweep.top_down) {
        return false;
    }
    for (size_t k = 0; k + 1 < cuts.count; k++) {
        double left = cut_at(&cuts, k);
        double right = cut_at(&cuts, k + 1);
        if (left < right) {
            enter_slab(&sweep, left);
            if (!keep_going(job, sort_top_down(&sweep, left, right)) ||
                !add_pieces(&sweep, left, right, either_way, list)) {
                return false;
            }
        }
    }
    return true;
}

/* ---- Rings, parts and shapes. The one at hand is always the tail of the list. ---- */

/* An x nearer to 0 than this is 0, so that no run is too short to divide by. */
#define LEAST_X 1e-140
enum { UNITED_AT_ONCE = 4, AREA_BITS = 58, LEAST_EXPONENT = -900 };

typedef struct {
    Job *job;
    const Nested *nested;
    EdgeList *list;
    Extent envelope;
    double area_scale; /* a power of two that turns areas into integers */
    double area;       /* of the tail, as last settled */
} Builder;

static Extent envelope_of(const double *points, Range own)
{
    Extent all = {INFINITY, INFINITY, -INFINITY, -INFINITY, 0};
    for (size_t k = own.start; k < own.stop; k++) {
        all.left = smaller(all.left, points[2 * k]);
        all.right = larger(all.right, points[2 * k]);
        all.top = smaller(all.top, points[2 * k + 1]);
        all.bottom = larger(all.bottom, points[2 * k + 1]);
    }
    return own.start < own.stop ? all : (Extent){0, 0, 0, 0, 0};
}

static double tail_area(const Builder *builder, size_t first)
{
    uint64_t total = 0;
    for (size_t k = first; k < builder->list->count; k++) {
        const Edge *edge = &builder->list->edges[k];
        double width = edge->right - edge->left;
        double above = (edge->y + edge->slope * width * 0.5) * width;
        uint64_t steps = whole_steps(above * builder->area_scale + 0.5);
        total += edge->sign > 0 ? 0 - steps : steps;
    }
    return (total <= INT64_MAX ? (double)total : -(double)(0 - total)) / builder->area_scale;
}

static void flip_tail(EdgeList *list, size_t first)
{
    for (size_t k = first; k < list->count; k++) {
        list->edges[k].sign = -list->edges[k].sign;
    }
}

static size_t rising_end(const Edge *edges, size_t start, size_t count)
{
    size_t end = start < count ? start + 1 : count;
    while (end < count && !(edges[end].left < edges[end - 1].left)) {
        end++;
    }
    return end;
}

static void reverse_falling_runs(Edge *edges, size_t count)
{
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && edges[end].left < edges[end - 1].left;) {
            end++;
        }
        for (size_t low = start, high = end - 1; low < high; low++, high--) {
            Edge edge = edges[low];
            edges[low] = edges[high];
            edges[high] = edge;
        }
    }
}

/* Merges a run into the one that follows it. */
static void merge_runs(Edge *edges, size_t middle, size_t end, Edge *spare)
{
    const Edge *first = memcpy(spare, edges, middle * sizeof(Edge));
    const Edge *second = edges + middle;
    for (Edge *out = edges; first < spare + middle; out++) {
        *out = second < edges + end && second->left < first->left ? *second++ : *first++;
    }
}

/* Up to here, counting the edges that begin before each is quicker: it has no branch to miss. */
enum { FEW_EDGES = 192, LANES = 8 };

INLINE void rank_edges_body(Edge *edges, size_t count, Edge *spare)
{
    double lefts[FEW_EDGES];
    uint8_t equals_placed[FEW_EDGES] = {0};
    size_t padded = (count + LANES - 1) / LANES * LANES;
    for (size_t k = 0; k < padded; k++) {
        lefts[k] = k < count ? edges[k].left : INFINITY;
    }
    memcpy(spare, edges, count * sizeof(Edge));
    for (size_t k = 0; k < count; k++) {
        double left = spare[k].left;
        size_t before = 0;
        for (size_t other = 0; other < padded; other++) {
            before += lefts[other] < left;
        }
        edges[before + equals_placed[before]++] = spare[k];
    }
}

static void rank_edges(Edge *edges, size_t count, Edge *spare);
VECTORISED(rank_edges, AVX2, rank_edges_body, (Edge * edges, size_t count, Edge *spare),
           (edges, count, spare))

/* A stable sort by left x. A long outline goes left and right in long runs, so it merges those. */
static void sort_edges(Job *job, Edge *edges, size_t count, Edge *spare)
{
    if (count <= FEW_EDGES) {
        rank_edges(edges, count, spare);
        return;
    }
    reverse_falling_runs(edges, count);
    for (size_t merges = 2; merges > 1 && keep_going(job, count);) {
        merges = 0;
        for (size_t start = 0, end; start < count; start = end, merges++) {
            size_t middle = rising_end(edges, start, count);
            end = rising_end(edges, middle, count);
            if (middle < end) {
                merge_runs(edges + start, middle - start, end - start, spare);
            }
        }
    }
}

static bool settle_with(Builder *builder, size_t first, double area, bool either_way, Edge *spare)
{
    EdgeList *list = builder->list;
    Edge *tail = list->edges + first;
    size_t count = list->count - first;
    sort_edges(builder->job, tail, count, spare);
    if (builder->job->state != RUNNING) {
        return false;
    }
    if (has_more_stacked(tail, count, MOST_STACKED)) {
        return pass_limit(list, MOST_STACKED);
    }
    if (count == 0 ||
        (area > 0 && shares_own_area(builder->job, tail, count, &builder->envelope, area))) {
        builder->area = area;
        return true;
    }
    memcpy(spare, tail, count * sizeof(Edge));
    list->count = first;
    bool is_done = add_boundary(builder->job, spare, count, either_way, list);
    builder->area = tail_area(builder, first);
    return is_done;
}

/* Sorts the tail, and makes it valid unless it shares exactly its own area with itself. */
static bool settle(Builder *builder, size_t first, double area, bool either_way)
{
    Mark mark = mark_memory(builder->job);
    Edge *spare = allocate(builder->job, builder->list->count - first, sizeof(Edge));
    bool is_done = spare && settle_with(builder, first, area, either_way, spare);
    release_since(builder->job, mark);
    return is_done;
}

static bool add_ring(Builder *builder, size_t ring)
{
    const Nested *nested = builder->nested;
    Range own = range_at(nested->ring_starts, ring, nested->points);
    EdgeList *list = builder->list;
    if (own.stop - own.start > list->capacity - list->count) {
        return false;
    }
    size_t first = list->count;
    Edge *out = list->edges + first;
    double top = builder->envelope.top;
    for (size_t k = own.start; k < own.stop; k++) {
        const double *from = nested->xy + 2 * k;
        const double *to = nested->xy + 2 * (k + 1 < own.stop ? k + 1 : own.start);
        double from_x = fabs(from[0]) < LEAST_X ? 0 : from[0];
        double to_x = fabs(to[0]) < LEAST_X ? 0 : to[0];
        double slope = ((to[1] - top) - (from[1] - top)) / (to_x - from_x);
        const double *leftmost = from_x < to_x ? from : to;
        *out = (Edge){smaller(from_x, to_x), larger(from_x, to_x), leftmost[1] - top, slope,
                      copysign(1, to_x - from_x)};
        out += out->left < out->right; /* a vertical edge has no part in any sum */
    }
    list->count = (size_t)(out - list->edges);
    double area = tail_area(builder, first);
    if (area < 0) {
        flip_tail(list, first);
    }
    return settle(builder, first, fabs(area), true);
}

static bool add_part(Builder *builder, size_t part)
{
    Range rings = range_at(builder->nested->part_starts, part, builder->nested->rings);
    size_t first = builder->list->count;
    for (size_t ring = rings.start; ring < rings.stop; ring++) {
        size_t first_of_ring = builder->list->count;
        if (!add_ring(builder, ring)) {
            return false;
        }
        if (ring > rings.start) {
            flip_tail(builder->list, first_of_ring);
        }
    }
    return rings.stop - rings.start < 2 || settle(builder, first, tail_area(builder, first), false);
}

// NOLINTNEXTLINE(misc-no-recursion): each level has a quarter of the parts
static bool add_union(Builder *builder, Range parts)
{
    size_t count = parts.stop - parts.start;
    if (count < 2) {
        return count == 0 || add_part(builder, parts.start);
    }
    size_t step = 1;
    while (step * UNITED_AT_ONCE < count) {
        step *= UNITED_AT_ONCE;
    }
    size_t first = builder->list->count;
    for (size_t start = parts.start; start < parts.stop; start += step) {
        if (!add_union(builder,
                       (Range){start, parts.stop - start < step ? parts.stop : start + step})) {
            return false;
        }
    }
    return settle(builder, first, tail_area(builder, first), false);
}

bool add_polygon(Job *job, const Nested *nested, size_t shape, EdgeList *list, Extent *extent)
{
    Range parts = range_at(nested->shape_starts, shape, nested->parts);
    Range rings = members_of(nested->part_starts, parts, nested->rings);
    *extent = envelope_of(nested->xy, members_of(nested->ring_starts, rings, nested->points));
    double room = width_of(extent) * height_of(extent);
    int exponent = 0;
    (void)frexp(smaller(room, DBL_MAX), &exponent);
    exponent = exponent > LEAST_EXPONENT ? exponent : LEAST_EXPONENT;
    Builder builder = {job, nested, list, *extent, ldexp(1, AREA_BITS - exponent), 0};

    if (!add_union(&builder, parts)) {
        return false;
    }
    extent->area = builder.area <= room * NOISE ? 0 : builder.area; /* flat, but for rounding */
    return keep_going(job, 16);
}
