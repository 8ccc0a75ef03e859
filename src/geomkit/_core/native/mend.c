/* Find the true boundary of edges that cross. `_polygons/mending.py` is the NumPy twin. */
#include "envelope.h"

INLINE double y_at(const Edge *edge, double x)
{
    return edge->y + edge->slope * (x - edge->left);
}

/* Writes the negated x of every end and crossing, unless `cuts` is NULL. Returns how many there
 * are, or 0 if finding them is too much work. */
static size_t find_cuts(Job *job, const Edge *edges, size_t count, double *cuts)
{
    size_t found = 0;
    size_t work = 0;
    for (size_t k = 0; k < count; k++) {
        const Edge *e = &edges[k];
        if (cuts) {
            cuts[found] = -e->left;
            cuts[found + 1] = -e->right;
        }
        found += 2;
        for (const Edge *f = e + 1; f < edges + count && f->left < e->right; f++) {
            double stop = smaller(e->right, f->right);
            double before = y_at(e, f->left) - f->y;
            double after = y_at(e, stop) - y_at(f, stop);
            if (are_opposed(before, after)) {
                if (cuts) {
                    cuts[found] =
                        -smaller(f->left + (stop - f->left) * (before / (before - after)), stop);
                }
                found++;
            }
            if (++work > MOST_PIECES || !keep_going(job, 1)) {
                return 0;
            }
        }
    }
    return found;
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

static bool sweep_slabs(Job *job, const Edge *edges, size_t count, bool either_way, EdgeList *list)
{
    size_t cut_count = count <= MOST_PIECES ? find_cuts(job, edges, count, NULL) : 0;
    double *cuts = cut_count ? allocate(job, cut_count, sizeof(double)) : NULL;
    if (!cuts || !find_cuts(job, edges, count, cuts)) {
        return false;
    }
    const Item *rising = best_first(job, cuts, NULL, cut_count);
    Sweep sweep = {.edges = edges, .count = count};
    sweep.crossers = allocate(job, count, sizeof(Crosser));
    sweep.in_order = allocate(job, count, sizeof(Row));
    sweep.top_down = allocate(job, count, sizeof(Row));
    if (!rising || !sweep.crossers || !sweep.in_order || !sweep.top_down) {
        return false;
    }
    size_t pieces = 0;
    for (size_t k = 0; k + 1 < cut_count; k++) {
        double left = -cuts[rising[k].row];
        double right = -cuts[rising[k + 1].row];
        if (left < right) {
            enter_slab(&sweep, left);
            pieces += sweep.depth;
            if (pieces > MOST_PIECES || !keep_going(job, sort_top_down(&sweep, left, right)) ||
                !add_pieces(&sweep, left, right, either_way, list)) {
                return false;
            }
        }
    }
    return true;
}

bool add_boundary(Job *job, const Edge *edges, size_t count, bool either_way, EdgeList *list)
{
    Mark mark = mark_memory(job);
    bool done = sweep_slabs(job, edges, count, either_way, list);
    release_since(job, mark);
    return done;
}
