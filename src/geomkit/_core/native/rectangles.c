/* The minimum-area rectangle around points, by rotating calipers (Toussaint, 1983), and the corners
 * of rectangles.
 *
 * `../reference/rectangles.py` explains the methods. This is the same arithmetic in the same order,
 * for one shape at a time. */
#include "quad.h"

/* Areas this close count as equal, so that rounding does not choose between them. */
#define TIE 1e-12

typedef struct {
    double x, y;
} Point;

/* A direction, and the bounds of some points along it (u) and across it (v). */
typedef struct {
    double cos, sin, u0, u1, v0, v1;
} Frame;

INLINE Point step_between(Point from, Point to)
{
    return (Point){to.x - from.x, to.y - from.y};
}

INLINE Frame frame_along(Point step)
{
    step.x = step.x == 0 && step.y == 0 ? 1 : step.x; /* a repeated point */
    double length = hypot(step.x, step.y);
    return (Frame){step.x / length, step.y / length, 0, 0, 0, 0};
}

INLINE double along(const Frame *frame, Point point)
{
    return point.x * frame->cos + point.y * frame->sin;
}

INLINE double across(const Frame *frame, Point point)
{
    return point.y * frame->cos - point.x * frame->sin;
}

INLINE double area_of(const Frame *frame)
{
    return (frame->u1 - frame->u0) * (frame->v1 - frame->v0);
}

/* Returns the first of the frames that tie for the least area. There is at least one. */
static Enclosure smallest(const Frame *frames, size_t count, Point origin)
{
    double least = INFINITY;
    for (size_t k = 0; k < count; k++) {
        least = smaller(area_of(&frames[k]), least);
    }
    const Frame *best = frames;
    while (best + 1 < frames + count && area_of(best) > least * (1 + TIE)) {
        best++;
    }
    double u = (best->u0 + best->u1) / 2;
    double v = (best->v0 + best->v1) / 2;
    /* Adding 0 makes every zero positive. */
    return (Enclosure){origin.x + (u * best->cos - v * best->sin) + 0.0,
                       origin.y + (u * best->sin + v * best->cos) + 0.0,
                       best->u1 - best->u0 + 0.0,
                       best->v1 - best->v0 + 0.0,
                       best->cos,
                       best->sin};
}

void enclose_quads(Job *job, const double *xy, size_t count, Enclosure *out)
{
    /* Every side of a quad's convex hull is among these, whatever the order of its corners. */
    enum { SIDES = 6 };
    static const int FROM[SIDES] = {0, 1, 2, 3, 0, 1};
    static const int TO[SIDES] = {1, 2, 3, 0, 2, 3};
    for (size_t row = 0; row < count && keep_going(job, 16); row++) {
        Quad quad = read_quad(xy + 8 * row, 1);
        Point origin = {quad.x[0], quad.y[0]};
        Point corners[CORNERS];
        for (int k = 0; k < CORNERS; k++) {
            corners[k] = step_between(origin, (Point){quad.x[k], quad.y[k]});
        }
        Frame frames[SIDES];
        for (int side = 0; side < SIDES; side++) {
            Frame frame = frame_along(step_between(corners[FROM[side]], corners[TO[side]]));
            for (int k = 1; k < CORNERS; k++) { /* the first is at 0, where the bounds begin */
                frame.u0 = smaller(frame.u0, along(&frame, corners[k]));
                frame.u1 = larger(frame.u1, along(&frame, corners[k]));
                frame.v0 = smaller(frame.v0, across(&frame, corners[k]));
                frame.v1 = larger(frame.v1, across(&frame, corners[k]));
            }
            frames[side] = frame;
        }
        out[row] = smallest(frames, SIDES, origin);
    }
}

/* ---- Quickhull (Barber et al., 1996) ---- */

/* A vertex that the hull has yet to reach, and the end of the candidates that lie before it. */
typedef struct {
    Point vertex;
    size_t stop;
} Goal;

typedef struct {
    Point *vertices;
    size_t count;
    Point *candidates;
    Goal *goals;
} Hull;

/* Whether `a` comes before `b` by x and then y, if `heading` is 1; or after it, if that is -1. */
INLINE bool precedes(Point a, Point b, double heading)
{
    return (a.x == b.x ? b.y - a.y : b.x - a.x) * heading > 0;
}

/* Keeps the candidates that are outside a side, at the end of their range. Returns the farthest. */
INLINE Point keep_outside(Point *candidates, Range *range, Point from, Point to, double heading)
{
    Point side = step_between(from, to);
    Point farthest = from;
    double most = 0;
    size_t kept = range->stop;
    for (size_t k = range->stop; k-- > range->start;) {
        Point point = candidates[k];
        double outside = (point.x - from.x) * side.y - (point.y - from.y) * side.x;
        candidates[kept - 1] = point;
        kept -= outside > 0;
        if (outside > most || (outside == most && precedes(point, farthest, heading))) {
            most = outside;
            farthest = point;
        }
    }
    range->start = kept;
    return farthest;
}

/* Rounding can take the inner of two near copies for the farthest. That leaves a dent, whose short
 * side may point anywhere. Returns how many vertices stay of a chain that leads on to `end`. */
static size_t drop_dents(Job *job, Point *chain, size_t count, Point end)
{
    for (size_t before = 0; count != before && keep_going(job, 1 + count / 4);) {
        before = count;
        count = 1;
        Point previous = chain[0];
        for (size_t k = 1; k < before; k++) {
            Point in = step_between(previous, chain[k]);
            Point out = step_between(chain[k], k + 1 < before ? chain[k + 1] : end);
            previous = chain[count] = chain[k];
            count += !(in.x * out.y < in.y * out.x);
        }
    }
    return count;
}

/* Adds `from` and the vertices after it, up to but without `to`. It uses up the candidates. */
static void add_chain(Job *job, Hull *hull, size_t count, Point from, Point to, double heading)
{
    Point *candidates = hull->candidates;
    size_t first = hull->count;
    size_t start = 0;
    size_t goals = 0;
    hull->goals[goals++] = (Goal){to, count};
    while (goals && keep_going(job, 1 + (hull->goals[goals - 1].stop - start) / 4)) {
        const Goal goal = hull->goals[goals - 1];
        Range range = {start, goal.stop};
        Point farthest = keep_outside(candidates, &range, from, goal.vertex, heading);
        start = range.start;
        if (start == goal.stop) {
            hull->vertices[hull->count++] = from;
            from = goal.vertex;
            goals--;
            continue;
        }
        /* The farthest stays in the first part, and is dropped there since it is on the side. That
         * bounds the goals, and holds exactly because the build forbids fused multiply-adds. */
        size_t middle = start;
        for (size_t k = start; k < goal.stop; k++) {
            Point point = candidates[k];
            candidates[k] = candidates[middle];
            candidates[middle] = point;
            middle += !precedes(farthest, point, heading);
        }
        hull->goals[goals++] = (Goal){farthest, middle};
    }
    hull->count = first + drop_dents(job, hull->vertices + first, hull->count - first, to);
}

INLINE Point seen_from(Point origin, const double *xy)
{
    return (Point){xy[0] - origin.x + 0.0, xy[1] - origin.y + 0.0}; /* every zero is positive */
}

/* Finds the hull, clockwise on screen from its leftmost point. Returns that, as the origin. */
static Point find_hull(Job *job, const double *xy, size_t count, Hull *hull)
{
    Point origin = {xy[0], xy[1]};
    for (size_t k = 1; k < count; k++) {
        Point point = {xy[2 * k], xy[2 * k + 1]};
        origin = precedes(point, origin, 1) ? point : origin;
    }
    const Point first = {0, 0};
    Point last = first;
    for (size_t k = 0; k < count; k++) {
        Point point = hull->candidates[k] = seen_from(origin, xy + 2 * k);
        last = precedes(last, point, 1) ? point : last;
    }
    add_chain(job, hull, count, first, last, 1);
    for (size_t k = 0; k < count; k++) {
        hull->candidates[k] = seen_from(origin, xy + 2 * k);
    }
    add_chain(job, hull, count, last, first, -1);
    return origin;
}

/* ---- Rotating calipers (Toussaint, 1983) ---- */

/* Returns the vertex at which the hull has turned this far. `caliper` is where it last was. */
INLINE size_t vertex_at(const double *turned, size_t count, double quarters, size_t *caliper)
{
    double wanted = quarters < 4 ? quarters : quarters - 4;
    size_t at = *caliper > 0 && turned[*caliper - 1] >= wanted ? 0 : *caliper;
    while (at < count && turned[at] < wanted) {
        at++;
    }
    *caliper = at;
    return at < count ? at : 0;
}

/* `turned` runs from 0 to 4. It is no angle, but rises with it, and by 1 in a quarter turn. */
static void measure_sides(const Hull *hull, Frame *frames, double *turned)
{
    const Point *vertices = hull->vertices;
    size_t count = hull->count;
    for (size_t k = 0; k < count; k++) {
        Frame frame = frame_along(step_between(vertices[k], vertices[k + 1 < count ? k + 1 : 0]));
        double lean = frame.sin / (fabs(frame.sin) + fabs(frame.cos));
        turned[k] = k ? larger(frame.cos > 0 ? 1 + lean : 3 - lean, turned[k - 1]) : 1 + lean;
        frames[k] = frame;
    }
    size_t calipers[3] = {0, 0, 0};
    for (size_t k = 0; k < count; k++) {
        Frame *frame = &frames[k];
        Point ahead = vertices[vertex_at(turned, count, turned[k] + 1, &calipers[0])];
        Point opposite = vertices[vertex_at(turned, count, turned[k] + 2, &calipers[1])];
        Point behind = vertices[vertex_at(turned, count, turned[k] + 3, &calipers[2])];
        /* Rounding can turn a flat hull inside out. */
        frame->u0 = along(frame, behind);
        frame->u1 = larger(frame->u0, along(frame, ahead));
        frame->v0 = across(frame, vertices[k]);
        frame->v1 = larger(frame->v0, across(frame, opposite));
    }
}

void enclose_points(Job *job, const double *xy, size_t points, const int64_t *offsets, size_t count,
                    Enclosure *out)
{
    for (size_t row = 0; row < count && keep_going(job, 16); row++) {
        Range range = range_at(offsets, row, points);
        size_t length = range.stop - range.start;
        out[row] = (Enclosure){0, 0, 0, 0, 1, 0};
        Mark mark = mark_memory(job);
        /* Rounding can put a point on both chains. */
        Hull hull = {allocate(job, length + 1, 2 * sizeof(Point)), 0,
                     allocate(job, length, sizeof(Point)), allocate(job, length + 1, sizeof(Goal))};
        if (length && job->state == RUNNING) {
            Point origin = find_hull(job, xy + 2 * range.start, length, &hull);
            Frame *frames = allocate(job, hull.count, sizeof(Frame));
            double *turned = allocate(job, hull.count, sizeof(double));
            if (frames && turned && keep_going(job, 4 * hull.count)) {
                measure_sides(&hull, frames, turned);
                out[row] = smallest(frames, hull.count, origin);
            }
        }
        release_since(job, mark);
    }
}

void find_corners(Job *job, const double *boxes, const double *cosines, const double *sines,
                  size_t count, double *corners)
{
    for (size_t row = 0; row < count && keep_going(job, 1); row++) {
        const double *box = boxes + 5 * row;
        double half_cos = cosines[row] / 2;
        double half_sin = sines[row] / 2;
        const double half_width[] = {box[2] * half_cos, box[2] * half_sin};
        const double half_height[] = {-box[3] * half_sin, box[3] * half_cos};
        for (size_t axis = 0; axis < 2; axis++) {
            double falling = half_width[axis] + half_height[axis];
            double rising = half_width[axis] - half_height[axis];
            double *values = corners + 8 * row + axis;
            values[0] = box[axis] - falling;
            values[2] = box[axis] + rising;
            values[4] = box[axis] + falling;
            values[6] = box[axis] - rising;
        }
    }
}
