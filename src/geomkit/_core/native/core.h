/* The compiled core on one page. `../reference/` states the same operations in NumPy. job.c,
 * tables.c, sort.c and hilbert.c serve the others, and need no twin.
 *
 * Shapes' values, scores and lists of rows may belong to a caller whose other threads change them.
 * So no size or index is ever derived from them twice, and any double, NaN too, is harmless. */
#ifndef GEOMKIT_CORE_H
#define GEOMKIT_CORE_H

#include <stddef.h>
#include <stdint.h>

#include "platform.h"

/* ---- job.c: the memory and the pace of one call ---- */

typedef enum { RUNNING, OUT_OF_MEMORY, BAD_ROW, STOPPED } State;

/* After a failure, functions return early and what they wrote means nothing. */
typedef struct Job {
    State state;
    int64_t work_left;                 /* until the next check-in, in steps of about 10 ns */
    void (*check_in)(struct Job *job); /* refills `work_left`, and may stop the job */
    struct Allocation *allocations;
    char *scratch; /* used before the heap, from its end */
    size_t scratch_left;
    bool has_open_pairs; /* whether `measure` has left some as NaN, since they need windows */
} Job;

/* Returns memory that lives until `release`, or NULL once the job has failed. */
void *allocate(Job *job, size_t count, size_t size);
/* Sets this much aside in one piece for what follows. Allocators keep one large block for the next
 * call, but hand many smaller ones back to the system, which must then clear them again. */
void reserve(Job *job, size_t count, size_t size);
void release(struct Allocation *allocations);

/* Lets one step of a long job give back what it allocated. */
typedef struct {
    struct Allocation *allocations;
    char *scratch;
    size_t scratch_left;
} Mark;

Mark mark_memory(const Job *job);
void release_since(Job *job, Mark mark);

/* Accounts for some work, and returns whether to go on. */
INLINE bool keep_going(Job *job, size_t work)
{
    job->work_left -= (int64_t)work;
    if (job->work_left < 0 && job->state == RUNNING) {
        job->check_in(job);
    }
    return job->state == RUNNING;
}

/* ---- tables.c: a caller's array, of any layout ---- */

typedef uint32_t Row;
typedef uint32_t Key; /* only rows of one key interact */
enum { MOST_ROWS = INT32_MAX, MOST_COLUMNS = 8 };
typedef enum { FLOAT64, FLOAT32, INT64, INT32 } Element;

typedef struct {
    const char *data;
    Element element;
    size_t rows, columns;
    ptrdiff_t row_step, column_offsets[MOST_COLUMNS]; /* in bytes */
} Table;

typedef struct {
    void *cells;
    Element element; /* FLOAT64 or FLOAT32 */
} Matrix;

INLINE void set_cell(Matrix out, size_t cell, double value)
{
    if (out.element == FLOAT32) {
        ((float *)out.cells)[cell] = (float)value;
    } else {
        ((double *)out.cells)[cell] = value;
    }
}

Table packed_table(const double *cells, size_t rows, size_t columns);
Table some_columns(const Table *table, size_t first, size_t count);
/* Returns the cells row after row, and copies them only if it must. */
const double *as_doubles(Job *job, const Table *table);
/* Returns a copy of one column, or NULL if it holds anything but whole numbers below 2^31. */
Key *as_keys(Job *job, const Table *table);
/* Whether Python's checks would accept these as coordinates. All zeros are left to them. */
bool are_coordinates(Job *job, const Table *table);

/* ---- overlap.c: prepare shapes and measure pairs of them ---- */

typedef struct {
    size_t start, stop;
} Range;

typedef enum { BOXES, QUADS, BITMASKS, RUNS, POLYGONS, KIND_COUNT } Kind;
typedef enum { BY_UNION, BY_SMALLER, BY_FIRST, DIVISOR_COUNT } Divisor;

/* A shape's envelope and its own area. A shape without area overlaps nothing. */
typedef struct {
    double left, top, right, bottom, area;
} Extent;

typedef struct {
    Kind kind;
    size_t count;
    const void *values;
    const Extent *extents;
    size_t lines, words;    /* the height and width of bitmasks */
    const int64_t *heights; /* of run-length masks, while their extents are found */
    size_t records;         /* spans or edges in all, and ... */
    const int64_t *offsets; /* ... where each shape's begin */
    bool has_rings;         /* whether Python could clip these polygons to windows */
} Shapes;

/* Returns one of the ranges that offsets mark within `total`; an empty one if they are damaged. */
INLINE Range range_at(const int64_t *offsets, size_t row, size_t total)
{
    uint64_t start = (uint64_t)offsets[row];
    uint64_t stop = (uint64_t)offsets[row + 1];
    return start <= stop && stop <= total ? (Range){(size_t)start, (size_t)stop} : (Range){0, 0};
}

/* Returns the members of several neighbours together. */
INLINE Range members_of(const int64_t *starts, Range neighbours, size_t total)
{
    const int64_t ends[] = {starts[neighbours.start], starts[neighbours.stop]};
    return range_at(ends, 0, total);
}

INLINE Range records_of(const Shapes *shapes, size_t row)
{
    return range_at(shapes->offsets, row, shapes->records);
}

/* Pairs are measured this many at a time, with the pair axis last, so that loops vectorise. */
enum { BLOCK = 64 };

typedef struct {
    const Shapes *a, *b;
    Divisor divisor;
    size_t count;
    Row i[BLOCK], j[BLOCK];
    double area_a[BLOCK], area_b[BLOCK];
    double shared[BLOCK], noise[BLOCK]; /* the intersection, and a bound on its rounding */
    double overlap[BLOCK];
} Batch;

/* Writes the extents. Returns false if some shape crosses itself, which Python untangles. */
bool find_extents(Job *job, const Shapes *shapes, Extent *extents);
/* Returns a quick bound on the area in just one of two shapes, or NULL if their kind has none. */
typedef double (*UnsharedBound)(const Shapes *shapes, Row i, Row j);
UnsharedBound unshared_bound(Kind kind);
void start_batch(Batch *batch, const Shapes *a, const Shapes *b, Divisor divisor);
/* Fills `overlap`, for pairs whose envelopes meet. It is NaN for polygons that need windows. */
void measure(Job *job, Batch *batch);

/* ---- boxes.c, masks.c, polygons.c: what differs between the kinds ---- */

bool box_extents(Job *job, const Shapes *shapes, Extent *extents);
bool quad_extents(Job *job, const Shapes *shapes, Extent *extents);
bool bitmask_extents(Job *job, const Shapes *shapes, Extent *extents);
bool run_extents(Job *job, const Shapes *shapes, Extent *extents);
/* A quick upper bound on the area that lies in just one of two quads. */
double most_unshared_by_quads(const Shapes *shapes, Row i, Row j);
/* Each fills `shared` and `noise`. */
void intersect_boxes(Job *job, Batch *batch);
void intersect_quads(Job *job, Batch *batch);
void intersect_bitmasks(Job *job, Batch *batch);
void intersect_runs(Job *job, Batch *batch);
void intersect_polygons(Job *job, Batch *batch);

/* ---- counts.c, fill.c: make run-length masks. They return false for damage, or more room. ---- */

/* Pixels from `start` to below `stop`, counted down one column after another. */
typedef struct {
    uint64_t start, stop;
} Span;

typedef struct {
    Span *spans;
    size_t first, count, capacity; /* the mask being made begins at `first` */
} SpanList;

/* Appends a span, unless it is empty or only extends the last. Returns false without room. */
INLINE bool add_span(SpanList *list, uint64_t start, uint64_t stop)
{
    if (list->count > list->first && list->spans[list->count - 1].stop == start) {
        list->spans[list->count - 1].stop = stop;
    } else if (start < stop) {
        if (list->count == list->capacity) {
            return false;
        }
        list->spans[list->count++] = (Span){start, stop};
    }
    return true;
}

/* The rings of one shape, which is their union, and its canvas. */
typedef struct {
    const double *points;       /* x and y in turn */
    const int64_t *ring_starts; /* counted so that `points` begins at `first_point` */
    size_t point_count, ring_count, first_point, height, width;
} Outline;

bool decode_counts(Job *job, const char *text, Range unread, int64_t pixels, SpanList *list);
/* Writes the string of a mask's tidy spans, and returns its length. `text` has room for
 * `2 * count + 1` numbers of LONGEST_NUMBER characters. */
enum { LONGEST_NUMBER = 13 };
size_t encode_counts(Job *job, const Span *spans, size_t count, uint64_t pixels, char *text);
bool fill_as_coco(Job *job, const Outline *outline, SpanList *list);

/* ---- make_valid.c: make polygons' edges. It returns false at a limit, or for more room. ---- */

typedef struct {
    double left, right;
    double y; /* at the left, below the shape's top */
    double slope;
    double sign; /* 1 if the inside lies below, else -1 */
} Edge;

typedef struct {
    Edge *edges;
    size_t count, capacity;
    int limit_passed; /* MOST_PIECES, MOST_STACKED or 0 */
} EdgeList;

/* Shapes of parts of rings of points. A part's first ring is its outer one. */
typedef struct {
    const double *xy;
    const int64_t *ring_starts, *part_starts, *shape_starts;
    size_t points, rings, parts;
} Nested;

/* The limits of `../edges.py`, which words the refusal. */
enum { MOST_PIECES = 1 << 26, MOST_STACKED = 1 << 30 };

bool add_polygon(Job *job, const Nested *nested, size_t shape, EdgeList *list, Extent *extent);
/* In polygons.c: whether sorted edges wind once round their inside, and not at all elsewhere. */
bool shares_own_area(Job *job, const Edge *edges, size_t count, const Extent *envelope,
                     double area);

/* ---- sort.c ---- */

typedef struct {
    Key key;
    Row row;
} Item;

/* Sorts by key, and keeps the order of equals. `spare` has room for as many items. */
void sort_items(Job *job, Item *items, Item *spare, size_t count);
/* Returns the end of the run of equal keys that begins at `start`. */
size_t run_end(const Item *items, size_t start, size_t count);
/* Returns the rows by rising key, then falling score, then rising row. Without `keys`, the
 * keys of the items mean nothing. */
Item *best_first(Job *job, const double *scores, const Key *keys, size_t count);

/* ---- pixels.c: dense masks ---- */

/* A caller's mask, as lines of adjacent bytes. No line is empty, and any byte but 0 is set. */
typedef struct {
    const uint8_t *data;
    size_t lines, length;
    ptrdiff_t line_step;
    bool are_columns; /* or else rows */
} Pixels;

typedef struct {
    Range x, y;
} Window;

/* Where a dense mask lies on the canvas of its spans, and how high that is. */
typedef struct {
    uint64_t left, top, height;
} Placement;

/* Returns the window around the foreground, or zeros. */
Window bound_pixels(Job *job, const Pixels *pixels);
/* Returns the x (as the key) and y at which each span starts and stops, column after column. */
const Item *find_changes(Job *job, const Pixels *pixels, size_t *count);
/* Reads `2 * list->capacity` changes, and makes a span of each two. */
void pair_changes(const Item *changes, Placement at, SpanList *list);
/* Sets the spans in a blank mask, which lies row after row in memory. */
void paint_spans(Job *job, const Span *spans, size_t count, Placement at, uint8_t *mask,
                 size_t height, size_t width);

/* ---- hilbert.c: an order in which neighbours in space are neighbours in memory ---- */

void prepare_curve(void);
/* Sorts each long run of equal keys by position, and leaves the keys meaningless. */
void sort_runs_by_position(Job *job, const Extent *extents, Item *items, Item *spare, size_t count);

/* ---- gate.c: which envelopes meet ---- */

enum { FANOUT_BITS = 4, FANOUT = 1 << FANOUT_BITS, MOST_LEVELS = 8 };

typedef struct {
    double left[FANOUT], top[FANOUT], right[FANOUT], bottom[FANOUT];
} Node;

/* A packed Hilbert R-tree. Each shape has a place among the leaves: by key, then along the curve.
 */
typedef struct {
    size_t count;
    Row *row_at, *place_of;
    double *area_at;
    Item *key_starts; /* each key with its first place, and then an end mark */
    size_t key_count;
    unsigned top_level;
    Node *nodes[MOST_LEVELS];
    uint16_t *alive[MOST_LEVELS]; /* a bit for each entry: whether a shape below it is in play */
} Gate;

/* The answer of a query, and its working space. */
typedef struct {
    const Row *rows, *places;
    size_t count;
    size_t work; /* for `keep_going` */
    Row *queue;
} Found;

/* More shapes than this, with their part of a gate, do not stay in cache. */
enum { ROWS_IN_CACHE = 8192 };

/* Returns the rows by key and then along the curve, with room for as many and one more after them.
 * The keys of the items mean nothing. */
Item *order_by_position(Job *job, const Shapes *shapes, const Key *keys, bool along_curve);
/* About how many `queries` will follow affects speed, never a result. */
bool build_gate(Job *job, const Shapes *shapes, const Key *keys, size_t queries, Gate *gate);
bool make_room(Job *job, const Gate *gate, Found *found);
Range places_of_key(const Gate *gate, Key key);
/* Finds the rows in play, within these places, whose envelopes more than touch the probe. */
void find(const Gate *gate, const Extent *probe, Range places, Found *found);
/* Puts a row in play, with its envelope grown to hold `extent`. */
void enter(Gate *gate, Row row, const Extent *extent);
void retire_all(Gate *gate);
void prefetch_leaf(const Gate *gate, Row row);

/* Just after a query this is in cache, while the shape's own extent may be anywhere. */
INLINE Extent extent_at(const Gate *gate, size_t place)
{
    const Node *leaf = &gate->nodes[0][place / FANOUT];
    size_t k = place % FANOUT;
    return (Extent){leaf->left[k], leaf->top[k], leaf->right[k], leaf->bottom[k],
                    gate->area_at[place]};
}

/* Takes a row out of play. */
INLINE void retire(Gate *gate, Row row)
{
    size_t entry = gate->place_of[row];
    for (unsigned level = 0; level <= gate->top_level; level++, entry /= FANOUT) {
        uint16_t *alive = &gate->alive[level][entry / FANOUT];
        *alive &= (uint16_t)~(1U << entry % FANOUT);
        if (*alive) {
            return;
        }
    }
}

/* ---- matrix.c, and overlap.c again: whole sets of shapes ---- */

/* A pair counts if it overlaps by at least `floor`, and by more than 0. */
typedef struct {
    Divisor divisor;
    double floor;
} Cutoff;

typedef struct {
    Row *i, *j;
    double *overlap;
    size_t count;
} Pairs;

/* `part` says which of `a` to do. If `a == b`, each pair comes once. */
void fill_matrix(Job *job, const Shapes *a, const Shapes *b, Range part, Divisor divisor,
                 Matrix out);
/* The shapes of one set ask the gate of another, or their own. */
typedef struct {
    Gate gate;
    size_t count;      /* of those that ask */
    const Key *keys;   /* theirs, or NULL */
    const Item *order; /* in which they ask, or NULL for row by row */
} Search;

bool prepare_search(Job *job, const Shapes *a, const Key *keys_a, const Shapes *b,
                    const Key *keys_b, Search *search);
/* Lists the pairs that their envelopes do not rule out, for these turns to ask; each one's partners
 * in order. So that the list stays short it may end early, and returns the next turn. */
size_t list_pairs(Job *job, const Shapes *a, const Shapes *b, const Search *search, Range turns,
                  Cutoff cutoff, Pairs *pairs);
/* Measures the listed pairs, and keeps those that count. */
void filter_pairs(Job *job, const Shapes *a, const Shapes *b, Cutoff cutoff, Pairs *pairs);
void measure_aligned(Job *job, const Shapes *a, const int64_t *i, const Shapes *b, const int64_t *j,
                     size_t count, Divisor divisor, double *overlaps);

/* ---- similarity.c: GIoU and DIoU, of boxes and quads ---- */

/* Numbered on from the divisors, so that one argument can name either. */
typedef enum { GIOU = DIVISOR_COUNT, DIOU, MEASURE_COUNT } Similarity;

/* For quads, `out` and `values` are doubles that hold the IoUs at first. */
void fill_similarities(Job *job, const Shapes *a, const Shapes *b, Range part,
                       Similarity similarity, Matrix out);
void align_similarities(Job *job, const Shapes *a, const int64_t *i, const Shapes *b,
                        const int64_t *j, size_t count, Similarity similarity, double *values);

/* ---- rectangles.c: the smallest rectangle around points ---- */

typedef struct {
    double centre_x, centre_y, width, height, cos, sin;
} Enclosure;

void enclose_quads(Job *job, const double *xy, size_t count, Enclosure *out);
/* `offsets` mark `count` ranges of the points. An empty one gets a rectangle of zeros. */
void enclose_points(Job *job, const double *xy, size_t points, const int64_t *offsets, size_t count,
                    Enclosure *out);
/* `boxes` are rows of centre, size and an angle whose cosine and sine are given. */
void find_corners(Job *job, const double *boxes, const double *cosines, const double *sines,
                  size_t count, double *corners);

/* ---- greedy.c, fuse.c: decide ---- */

typedef struct {
    Shapes shapes;
    const double *scores;
    const Key *keys;                          /* or NULL */
    void (*complete)(Job *job, Batch *batch); /* fills in what `measure` has left open */
} Candidates;

void suppress(Job *job, const Candidates *candidates, Cutoff cutoff, bool *keep);
/* Writes every row into `members`, group after group. Returns how many `starts` it wrote. */
size_t group(Job *job, const Candidates *candidates, Cutoff cutoff, int64_t *members,
             int64_t *starts);
void decay(Job *job, const Candidates *candidates, Divisor divisor, double sigma, double *scores);

/* The terms on which each row takes part in fusion. The keys may be NULL. */
typedef struct {
    const double *weights;
    const Key *sources;
    const Key *can_seed;  /* 0 or 1 */
    const double *frames; /* for quads: the centre, cosine and sine of each one's rectangle */
    int64_t height;       /* of the canvas, for masks */
} Terms;

/* Numbers the cluster of each box, quad or run-length mask, or writes -1. Returns false if the job
 * failed, or to leave a tiny vote or a million masks to NumPy. */
bool fuse(Job *job, const Candidates *candidates, Divisor divisor, double threshold,
          const Terms *terms, int64_t *labels);
/* Accepts each pair in turn if both its ends are still free. */
void assign(Job *job, const Key *i, const Key *j, size_t count, bool *accepted);
/* Does so by falling value as a float. Returns the accepted pairs as the
 * rows of `count` items, and sets a cleared flag in `taken` for each of their ends. */
Item *match(Job *job, const Key *i, const Key *j, const double *values, size_t *count,
            bool *const taken[2]);

/* ---- yolo.c: a YOLO network's raw output ---- */

/* Rows of `count` values: 4 for the box, one for each class, and then the extras. */
typedef struct {
    const float *values;
    size_t count, classes, extras;
} Anchors;

typedef struct {
    const Row *anchors;
    const float *best;      /* of every anchor: its best score, and ... */
    const uint32_t *groups; /* ... the class from which to look for it */
    size_t count;
} Picks;

Picks pick_anchors(Job *job, const Anchors *anchors, float threshold);
/* Writes a column of box, score, class and extras for each pick. */
void write_picks(Job *job, const Anchors *anchors, const Picks *picks, double *table);

typedef struct {
    const float *values;
    size_t count, height, width;
    const double *across, *down; /* where each column and row of the image lies on them */
    size_t image_width, image_height;
} Prototypes;

/* Adds the pixels of the window whose logit is above 0. Returns false without room. */
bool draw_mask(Job *job, const Prototypes *prototypes, const double *coefficients, Window window,
               SpanList *list);

/* ---- simplify.c: the rings of one shape, of at most MOST_ROWS points in all ---- */

typedef struct {
    double budget, tolerance; /* an area and a distance; either may be infinite */
    size_t fewest;            /* vertices */
} Limits;

/* Whether no two edges share more than the vertex between them. */
bool is_simple(Job *job, const Nested *nested, size_t shape);
/* Marks the points to keep in `keep`, which is blank. */
void simplify(Job *job, const Nested *nested, size_t row, Limits limits, bool *keep);

#endif
