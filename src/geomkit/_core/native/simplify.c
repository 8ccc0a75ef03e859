/* Simplify rings without making them meet, and find the shapes whose rings meet already.
 * `../reference/simplify.py` explains both methods. */
#include <string.h>

#include "envelope.h"

static const double ROUNDING = 0x1p-49;
static const double UNSURE_SIGN = 1e-14;
static const double COST_UNIT = 3.141592653589793;
static const double FREE_SKEW = 16, ERROR_SHARE = 64;
enum { WORTH_A_PASS = 32 };

typedef struct {
    double x, y;
    double error;      /* of the edge that leaves it */
    double offered;    /* ... and of the edge that would skip it */
    Row point, next;   /* its row in the input, and the next vertex there */
    Row before, after; /* its neighbours among those that are kept */
    Row span;          /* how many edges its own replaces, or 0 once it is removed */
} Vertex;

/* ---- A binary heap ---- */

typedef struct {
    double first, second;
    Row row;
} Entry;

typedef struct {
    Entry *entries;
    size_t count;
} Heap;

INLINE bool precedes(const Entry *a, const Entry *b)
{
    /* Branches would be mispredicted half the time. */
    bool wins_tie = (a->second < b->second) | ((a->second == b->second) & (a->row < b->row));
    return (a->first < b->first) | ((a->first == b->first) & wins_tie);
}

static void lift(Heap *heap, size_t place, Entry entry)
{
    for (; place && precedes(&entry, &heap->entries[(place - 1) / 2]); place = (place - 1) / 2) {
        heap->entries[place] = heap->entries[(place - 1) / 2];
    }
    heap->entries[place] = entry;
}

static Entry pop(Heap *heap)
{
    Entry *entries = heap->entries;
    Entry least = entries[0];
    size_t place = 0;
    heap->count--;
    for (size_t child = 1; child < heap->count; place = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && precedes(&entries[child + 1], &entries[child]);
        entries[place] = entries[child];
    }
    lift(heap, place, entries[heap->count]);
    return least;
}

/* ---- The vertices of one shape ---- */

INLINE bool coincide(const Vertex *a, const Vertex *b)
{
    return a->x == b->x && a->y == b->y;
}

/* Returns them linked in rings, without those that repeat the one before. */
static Vertex *link_rings(Job *job, const Nested *nested, size_t shape, Row *count)
{
    Range parts = range_at(nested->shape_starts, shape, nested->parts);
    Range rings = members_of(nested->part_starts, parts, nested->rings);
    Range points = members_of(nested->ring_starts, rings, nested->points);
    size_t room = points.stop - points.start;
    Vertex *all = allocate(job, room, sizeof(Vertex));
    Row end = 0;
    for (size_t ring = rings.start; all && ring < rings.stop; ring++) {
        Range own = range_at(nested->ring_starts, ring, nested->points);
        Row first = end;
        for (Row k = (Row)own.start; k < own.stop && end < room; k++) {
            const double *xy = nested->xy + 2 * (size_t)k;
            all[end] = (Vertex){xy[0], xy[1], 0, 0, k, end + 1, end - 1, end + 1, 1};
            end += end == first || !coincide(&all[end], &all[end - 1]);
        }
        end -= end > first + 1 && coincide(&all[end - 1], &all[first]);
        if (end > first) {
            all[first].before = end - 1;
            all[end - 1].next = all[end - 1].after = first;
        }
    }
    *count = end;
    return all;
}

/* ---- Whether edges meet, by the sweep of Shamos and Hoey ---- */

typedef struct {
    const Vertex *left, *right;
} Segment;

static int side(Segment line, const Vertex *point)
{
    double first = (line.right->x - line.left->x) * (point->y - line.left->y);
    double second = (line.right->y - line.left->y) * (point->x - line.left->x);
    double doubt = UNSURE_SIGN * (fabs(first) + fabs(second));
    return (first - second > doubt) - (second - first > doubt);
}

static bool segments_meet(Segment a, Segment b)
{
    return a.left != b.left && a.right != b.right && side(a, b.left) * side(a, b.right) <= 0 &&
           side(b, a.left) * side(b, a.right) <= 0;
}

/* The segments that the sweep line crosses, in order. Spikes make them many, so they lie in a
 * tiered vector (Goodrich and Kloss, 1999): blocks of 2^bits, each a ring that can turn. */
typedef struct {
    Segment *slots;
    size_t *turns; /* of each block */
    size_t count, bits;
} Active;

INLINE Segment *at(const Active *active, size_t place)
{
    size_t mask = ((size_t)1 << active->bits) - 1;
    return &active
                ->slots[(place & ~mask) + ((active->turns[place >> active->bits] + place) & mask)];
}

static void open_slot(Active *active, size_t place)
{
    size_t bits = active->bits, hole = active->count++;
    for (size_t block = hole >> bits; block > place >> bits; block--) {
        active->turns[block]--;
        hole = (block << bits) - 1;
        *at(active, hole + 1) = *at(active, hole);
    }
    for (; hole > place; hole--) {
        *at(active, hole) = *at(active, hole - 1);
    }
}

static void close_slot(Active *active, size_t place)
{
    size_t bits = active->bits, last = --active->count;
    for (; place < last && (place + 1) >> bits == place >> bits; place++) {
        *at(active, place) = *at(active, place + 1);
    }
    for (; place < last; place += (size_t)1 << bits) {
        *at(active, place) = *at(active, place + 1);
        active->turns[(place + 1) >> bits]++;
    }
}

/* Moves the sweep past one vertex. Returns false if that shows edges that meet. */
static bool sweep_past(const Vertex *all, const Vertex *vertex, Active *active)
{
    Segment beginning[2];
    size_t added = 0;
    for (int k = 0; k < 2; k++) {
        const Vertex *end = &all[k ? vertex->after : vertex->before];
        if (end->x > vertex->x || (end->x == vertex->x && end->y > vertex->y)) {
            beginning[added++] = (Segment){vertex, end};
        }
    }
    size_t start = 0;
    for (size_t high = active->count; start < high;) {
        size_t middle = (start + high) / 2;
        if (side(*at(active, middle), vertex) > 0) {
            start = middle + 1;
        } else {
            high = middle;
        }
    }
    size_t stop = start;
    while (stop < active->count && side(*at(active, stop), vertex) == 0) {
        stop++;
    }
    int turn = added == 2 ? side(beginning[0], beginning[1].right) : 1;
    if (stop - start != 2 - added || turn == 0) {
        return false;
    }
    /* Two segments begin here, or two end, or one takes the place of another. */
    for (int k = 0; k < 2 && added != 1; k++) {
        (added ? open_slot : close_slot)(active, start);
    }
    for (size_t k = 0; k < added; k++) {
        *at(active, start + k) = beginning[turn > 0 ? k : 1 - k];
    }
    for (size_t k = start ? start : 1; k <= start + added && k < active->count; k++) {
        if (segments_meet(*at(active, k - 1), *at(active, k))) {
            return false;
        }
    }
    return true;
}

bool is_simple(Job *job, const Nested *nested, size_t shape)
{
    Row count;
    const Vertex *all = link_rings(job, nested, shape, &count);
    Heap events = {allocate(job, count, sizeof(Entry)), 0};
    Active active = {0};
    while (count >> active.bits >> active.bits) {
        active.bits++;
    }
    size_t blocks = (count >> active.bits) + 1;
    active.slots = allocate(job, blocks, sizeof(Segment) << active.bits);
    active.turns = allocate(job, blocks, sizeof(size_t));
    if (!active.turns) {
        return false;
    }
    memset(active.turns, 0, blocks * sizeof(size_t));
    for (Row k = 0; k < count && keep_going(job, 2); k++) {
        lift(&events, events.count++, (Entry){all[k].x, all[k].y, k});
    }
    for (const Vertex *last = NULL;
         events.count && keep_going(job, 10 + (active.count >> active.bits));) {
        const Vertex *vertex = &all[pop(&events).row];
        if ((last && coincide(last, vertex)) || !sweep_past(all, vertex, &active)) {
            return false;
        }
        last = vertex;
    }
    return true;
}

/* ---- Simplifying, by the method of Visvalingam and Whyatt ---- */

typedef struct {
    Job *job;
    Vertex *all;
    Row count;
    /* A tree of envelopes: node k holds 2 k and 2 k + 1, and node `leaves + k` is `order[k]`. */
    Extent *nodes;
    Item *order;
    size_t leaves, top; /* a search begins with the `top` nodes of one level, at most 8 */
    Heap heap;
    double size, noise, budget, tolerance;
} Shape;

static bool build_tree(Shape *shape)
{
    for (shape->leaves = shape->top = 1; shape->leaves < shape->count;) {
        shape->leaves *= 2;
        shape->top = shape->top < 8 ? 2 * shape->top : 2;
    }
    Extent *nodes = shape->nodes = allocate(shape->job, shape->leaves, 2 * sizeof(Extent));
    Item *order = shape->order = allocate(shape->job, shape->count, 2 * sizeof(Item));
    if (!order) {
        return false;
    }
    /* The inner nodes serve as the points to sort, until they are filled. */
    for (Row k = 0; k < shape->count; k++) {
        const Vertex *vertex = &shape->all[k];
        nodes[k] = (Extent){vertex->x, vertex->y, vertex->x, vertex->y, 0};
        order[k] = (Item){0, k};
    }
    sort_runs_by_position(shape->job, nodes, order, order + shape->count, shape->count);
    const Extent nothing = {INFINITY, INFINITY, -INFINITY, -INFINITY, 0};
    for (size_t k = 0; k < shape->leaves && shape->job->state == RUNNING; k++) {
        nodes[shape->leaves + k] = k < shape->count ? nodes[order[k].row] : nothing;
    }
    for (size_t k = shape->leaves - 1; k > 0 && shape->job->state == RUNNING; k--) {
        const Extent *a = &nodes[2 * k], *b = a + 1;
        nodes[k] = (Extent){smaller(a->left, b->left), smaller(a->top, b->top),
                            larger(a->right, b->right), larger(a->bottom, b->bottom), 0};
    }
    return shape->job->state == RUNNING;
}

typedef struct {
    const Vertex *corner[3];
    Extent envelope;
} Triangle;

/* Whether a box may hold a point of the triangle, which may wind either way or be flat. */
static bool may_touch(const Extent *box, const Triangle *triangle, double noise)
{
    bool is_left = false, is_right = false;
    for (int k = 0; k < 3; k++) {
        const Vertex *from = triangle->corner[k], *to = triangle->corner[(k + 1) % 3];
        double dx = to->x - from->x, dy = to->y - from->y;
        double top = dx * (box->top - from->y), bottom = dx * (box->bottom - from->y);
        double left = dy * (box->left - from->x), right = dy * (box->right - from->x);
        double margin = noise * (fabs(dx) + fabs(dy));
        is_right |= smaller(top, bottom) - larger(left, right) > margin;
        is_left |= larger(top, bottom) - smaller(left, right) < -margin;
    }
    return !(is_left && is_right);
}

/* Whether a vertex in the triangle a, b, c forbids the edge from a to c. */
static bool forbids(const Vertex *all, Row row, const Triangle *triangle)
{
    const Vertex *other = &all[row], *a = triangle->corner[0], *c = triangle->corner[2];
    if (!other->span || other == triangle->corner[1]) {
        return false;
    }
    const Vertex *far = coincide(other, a) ? c : coincide(other, c) ? a : NULL;
    return !far || coincide(&all[other->before], far) || coincide(&all[other->after], far);
}

/* Searches `count` nodes of one level, and then three levels further down at a time. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool is_blocked(const Shape *shape, const Triangle *triangle, size_t first, size_t count)
{
    const Extent *around = &triangle->envelope;
    unsigned near = 0;
    for (size_t k = 0; k < count; k++) {
        const Extent *box = &shape->nodes[first + k];
        double across = smaller(around->right - box->left, box->right - around->left);
        double down = smaller(around->bottom - box->top, box->bottom - around->top);
        near |= (unsigned)(smaller(across, down) >= 0) << k;
    }
    for (; near && keep_going(shape->job, 1); near &= near - 1) {
        size_t node = first + lowest_bit(near), leaf = node - shape->leaves;
        const Extent *box = &shape->nodes[node];
        if (node >= shape->leaves) {
            if (leaf < shape->count && forbids(shape->all, shape->order[leaf].row, triangle) &&
                may_touch(box, triangle, shape->noise)) {
                return true;
            }
        } else if ((width_of(box) > width_of(around) || may_touch(box, triangle, shape->noise)) &&
                   is_blocked(shape, triangle, 8 * node, 8)) {
            return true;
        }
    }
    return false;
}

static bool can_remove(const Shape *shape, const Vertex *a, const Vertex *b, const Vertex *c)
{
    Extent envelope = {smaller(smaller(a->x, b->x), c->x), smaller(smaller(a->y, b->y), c->y),
                       larger(larger(a->x, b->x), c->x), larger(larger(a->y, b->y), c->y), 0};
    return !is_blocked(shape, &(Triangle){{a, b, c}, envelope}, shape->top, shape->top);
}

/* Returns the area between a chord and the edges that it replaces, and their `distance` from it. */
static double chord_error(const Shape *shape, const Vertex *a, const Vertex *c, double *distance)
{
    double dx = c->x - a->x, dy = c->y - a->y, length = sqrt(dx * dx + dy * dy);
    double scale = length > 0 ? 1 / length : 1;
    dx = length > 0 ? dx : 1;
    double error = 0, farthest = 0, last_along = 0, last_across = 0;
    for (const Vertex *vertex = a; vertex != c;) {
        vertex = &shape->all[vertex->next];
        double x = vertex->x - a->x, y = vertex->y - a->y;
        double along = (x * dx + y * dy) * scale, across = (y * dx - x * dy) * scale;
        double height = fabs(across) + fabs(last_across);
        if (across * last_across < 0) {
            height = (across * across + last_across * last_across) / height;
        }
        error += fabs(along - last_along) * height / 2;
        double beyond = larger(larger(-along, along - length), 0);
        farthest = larger(farthest, vertex == c ? 0 : beyond * beyond + across * across);
        last_along = along;
        last_across = across;
    }
    *distance = sqrt(farthest);
    return error;
}

/* Puts a vertex on the heap, if the tolerance allows its removal. */
static void offer(Shape *shape, Row row)
{
    Vertex *b = &shape->all[row], *a = &shape->all[b->before], *c = &shape->all[b->after];
    if (!b->span || a == c || !keep_going(shape->job, 10 + a->span + b->span)) {
        return;
    }
    double distance, error = b->offered = chord_error(shape, a, c, &distance);
    if (distance <= shape->tolerance + (shape->tolerance > 0 ? shape->noise : 0)) {
        double growth = larger(error - a->error - b->error, error / ERROR_SHARE);
        double cost = shape->budget < INFINITY ? growth / shape->size : distance;
        double skew = larger(a->span, b->span) / smaller(a->span, b->span) / FREE_SKEW;
        double relative = cost * larger(skew, 1) / (shape->size * COST_UNIT);
        uint64_t bits; /* they rise with the value, and the first 7 of the fraction are its step */
        memcpy(&bits, &relative, sizeof bits);
        double key = (int32_t)(bits >> 45);
        Entry entry = {cost > shape->noise ? key : -INFINITY, a->span + b->span, row};
        lift(&shape->heap, shape->heap.count++, entry);
    }
}

void simplify(Job *job, const Nested *nested, size_t row, Limits limits, bool *keep)
{
    Shape shape = {.job = job, .budget = limits.budget, .tolerance = limits.tolerance};
    Vertex *all = shape.all = link_rings(job, nested, row, &shape.count);
    /* Each vertex is offered once in a pass, and each removal offers two more. */
    shape.heap.entries = allocate(job, shape.count, 3 * sizeof(Entry));
    if (!build_tree(&shape)) {
        return;
    }
    const Extent *box = &shape.nodes[1];
    shape.size = larger(width_of(box), height_of(box));
    shape.noise = ROUNDING * larger(larger(-box->left, box->right), larger(-box->top, box->bottom));

    size_t left = shape.count;
    for (bool is_due = true; is_due && left > limits.fewest;) {
        size_t left_before = left;
        bool was_blocked = false;
        for (Row k = 0; k < shape.count; k++) {
            offer(&shape, k);
        }
        while (shape.heap.count && left > limits.fewest && keep_going(job, 10)) {
            Entry entry = pop(&shape.heap);
            Vertex *b = &all[entry.row], *a = &all[b->before], *c = &all[b->after];
            if (!b->span || entry.second != a->span + b->span || c->after == b->before) {
                continue; /* the entry is out of date, or the ring is a triangle */
            }
            double growth = b->offered - a->error - b->error;
            if (growth > shape.budget) {
                continue;
            }
            if (!can_remove(&shape, a, b, c)) {
                was_blocked = true;
                continue;
            }
            shape.budget -= growth;
            a->error = b->offered;
            a->span += b->span;
            a->after = b->after;
            c->before = b->before;
            b->span = 0;
            left--;
            offer(&shape, b->before);
            offer(&shape, b->after);
        }
        is_due = was_blocked && left_before - left > (limits.fewest ? 0 : left / WORTH_A_PASS);
    }
    for (Row k = 0; k < shape.count; k++) {
        keep[all[k].point] = all[k].span > 0;
    }
}
