/* The clustering loop of weighted box fusion (Solovyev et al., 2021), one row at a time. `cluster`
 * in `../reference/greedy.py` has the same arithmetic for means, and the same exact votes. */
#include <string.h>

#include "quad.h"

/* ---- The vote of masks, which is kept up to date as each joins ---- */

/* Weights add up exactly, as two digits of this size after the point, for this many rows. */
#define DIGIT (INT64_C(1) << 40)
enum { MOST_VOTERS = 1 << 20 };

typedef struct {
    int64_t high, low;
} Weight;

/* At this pixel, the weight of the masks that have it set changes by this much. */
typedef struct {
    uint64_t position;
    Weight change;
} Step;

typedef struct {
    Step *steps;            /* by rising position, each position once */
    Span *winners;          /* the pixels that have half the weight or more */
    size_t count, capacity; /* of the steps */
    Weight total;
} Tally;

/* Returns false for a weight that has more digits. */
static bool read_weight(double value, Weight *weight)
{
    double scaled = smaller(larger(value, 0), 1) * (double)DIGIT;
    weight->high = (int64_t)scaled;
    double rest = (scaled - (double)weight->high) * (double)DIGIT;
    weight->low = (int64_t)rest;
    return (double)weight->low == rest;
}

static Weight plus(Weight sum, int64_t times, Weight weight)
{
    return (Weight){sum.high + times * weight.high, sum.low + times * weight.low};
}

static bool is_negative(Weight weight)
{
    /* Sums let the low digit grow past DIGIT, so carry first. */
    int64_t high = weight.high + weight.low / DIGIT;
    return high < 0 || (high == 0 && weight.low % DIGIT < 0);
}

/* Merges the edges of one row's spans into the steps. */
static bool add_votes(Job *job, Tally *tally, const Shapes *masks, Row row, double value)
{
    Range own = records_of(masks, row);
    const uint64_t *edges = (const uint64_t *)masks->values + 2 * own.start;
    size_t edge_count = 2 * (own.stop - own.start);
    size_t end = tally->count + edge_count;
    const Step *old = tally->steps;
    if (!old || end >= tally->capacity) {
        tally->capacity = 2 * end + 1;
        tally->steps = allocate(job, tally->capacity, sizeof(Step));
        tally->winners = allocate(job, tally->capacity / 2, sizeof(Span));
    }
    Weight weight;
    if (!tally->steps || !keep_going(job, end / 2) || !read_weight(value, &weight)) {
        return false;
    }
    /* The old steps move to the back, so that the merge can write from the front. */
    Step *steps = tally->steps;
    if (old) {
        memmove(steps + edge_count, old, tally->count * sizeof(Step));
    }
    size_t count = 0;
    size_t unread = edge_count;
    for (size_t edge = 0; edge < edge_count; edge++) {
        Step step = {edges[edge], {0, 0}};
        while (unread < end && steps[unread].position < step.position) {
            steps[count++] = steps[unread++];
        }
        if (unread < end && steps[unread].position == step.position) {
            step = steps[unread++];
        }
        steps[count++] = (Step){step.position, plus(step.change, edge % 2 ? -1 : 1, weight)};
    }
    memmove(steps + count, steps + unread, (end - unread) * sizeof(Step));
    tally->count = count + end - unread;
    tally->total = plus(tally->total, 1, weight);
    return true;
}

/* Writes the `winners`, and returns how many spans they make. */
static size_t count_votes(const Tally *tally)
{
    SpanList list = {tally->winners, 0, 0, tally->capacity / 2};
    Weight lead = plus((Weight){0, 0}, -1, tally->total); /* the votes for, less those against */
    for (size_t k = 0; k + 1 < tally->count; k++) {
        lead = plus(lead, 2, tally->steps[k].change);
        if (!is_negative(lead)) {
            add_span(&list, tally->steps[k].position, tally->steps[k + 1].position);
        }
    }
    return list.count;
}

/* ---- The shape of a cluster ---- */

enum { SIDES = 4 };

typedef struct {
    Row seed, latest; /* its first member and its last */
    double other_weights;
    double sides[SIDES]; /* of a box, or of a rectangle in the frame of the seed */
    Tally tally;         /* of a mask, once a second has joined */
    const Span *spans;   /* the rows' own, or the tally's winners */
    int64_t offsets[2];  /* which of those spans are this mask */
} Cluster;

typedef struct {
    Job *job;
    const Shapes *rows;
    const Terms *terms;
    const int64_t *labels;
    Row *joined_after; /* for each member but a seed, the one before it */
    Cluster *clusters;
    Extent *extents; /* of those */
    double *corners; /* likewise, if they are quads */
    size_t count;
    Gate gate; /* of the seeds, each as large as its cluster has ever been */
    Found found;
    Shapes fused; /* all the boxes or quads, or the one mask that is being measured */
    Batch batch;
} Fusing;

/* Returns one cluster as a set of one shape. */
static Shapes shape_of(const Fusing *fusing, size_t place)
{
    const Cluster *cluster = &fusing->clusters[place];
    Shapes shape = {.kind = fusing->rows->kind,
                    .count = 1,
                    .values = cluster->sides,
                    .extents = &fusing->extents[place],
                    .heights = &fusing->terms->height,
                    .records = (size_t)cluster->offsets[1],
                    .offsets = cluster->offsets};
    if (shape.kind == QUADS) {
        shape.values = fusing->corners + 8 * place;
    } else if (shape.kind == RUNS) {
        shape.values = cluster->spans;
    }
    return shape;
}

/* Writes a box's own sides, or the bounds of a quad along the axes of the seed's frame. */
static void find_sides(const Fusing *fusing, Row row, Row seed, double *sides)
{
    const double *values = fusing->rows->values;
    if (fusing->rows->kind == BOXES) {
        memcpy(sides, values + SIDES * (size_t)row, SIDES * sizeof(double));
        return;
    }
    const double *frame = fusing->terms->frames + 4 * (size_t)seed;
    Quad quad = read_quad(values + 8 * (size_t)row, 1);
    sides[0] = sides[1] = INFINITY;
    sides[2] = sides[3] = -INFINITY;
    for (int corner = 0; corner < CORNERS; corner++) {
        double x = quad.x[corner] - frame[0];
        double y = quad.y[corner] - frame[1];
        const double local[] = {x * frame[2] + y * frame[3], y * frame[2] - x * frame[3]};
        for (int axis = 0; axis < 2; axis++) {
            sides[axis] = smaller(sides[axis], local[axis]);
            sides[axis + 2] = larger(sides[axis + 2], local[axis]);
        }
    }
}

static void write_corners(const double *sides, const double *frame, double *corners)
{
    for (size_t corner = 0; corner < CORNERS; corner++) {
        double u = sides[corner == 1 || corner == 2 ? 2 : 0];
        double v = sides[corner < 2 ? 1 : 3];
        corners[2 * corner] = frame[0] + (u * frame[2] - v * frame[3]);
        corners[2 * corner + 1] = frame[1] + (u * frame[3] + v * frame[2]);
    }
}

static void take_shape_of_seed(Fusing *fusing, size_t place)
{
    const Shapes *rows = fusing->rows;
    Cluster *cluster = &fusing->clusters[place];
    if (rows->kind == RUNS) {
        Range own = records_of(rows, cluster->seed);
        cluster->spans = (const Span *)rows->values + own.start;
        cluster->offsets[1] = (int64_t)(own.stop - own.start);
        return;
    }
    find_sides(fusing, cluster->seed, cluster->seed, cluster->sides);
    if (rows->kind == QUADS) {
        const double *corners = (const double *)rows->values + 8 * (size_t)cluster->seed;
        memcpy(fusing->corners + 8 * place, corners, 8 * sizeof(double));
    }
}

/* Returns false if the job failed, or for a weight that cannot be tallied. */
static bool join(Fusing *fusing, size_t place, Row row)
{
    const Shapes *rows = fusing->rows;
    Cluster *cluster = &fusing->clusters[place];
    fusing->joined_after[row] = cluster->latest;
    cluster->latest = row;
    /* Where even the seed has no weight, all count alike. */
    const double *weights = fusing->terms->weights;
    bool are_weighed = weights[cluster->seed] > 0;
    double own_weight = are_weighed ? weights[row] : 1;
    double seed_weight = are_weighed ? weights[cluster->seed] : 1;

    if (rows->kind != RUNS) {
        double sides[SIDES];
        find_sides(fusing, row, cluster->seed, sides);
        cluster->other_weights += own_weight;
        double share = own_weight / (cluster->other_weights + seed_weight);
        for (size_t side = 0; side < SIDES; side++) {
            cluster->sides[side] += (sides[side] - cluster->sides[side]) * share;
        }
        if (rows->kind == QUADS) {
            write_corners(cluster->sides, fusing->terms->frames + 4 * (size_t)cluster->seed,
                          fusing->corners + 8 * place);
        }
        return true;
    }
    Tally *tally = &cluster->tally;
    if ((!tally->steps && !add_votes(fusing->job, tally, rows, cluster->seed, seed_weight)) ||
        !add_votes(fusing->job, tally, rows, row, own_weight)) {
        return false;
    }
    cluster->spans = tally->winners;
    cluster->offsets[1] = (int64_t)count_votes(tally);
    if (!cluster->offsets[1]) {
        take_shape_of_seed(fusing, place);
    }
    return true;
}

/* ---- The loop ---- */

static bool has_source_of(const Fusing *fusing, const Cluster *cluster, Row row)
{
    const Key *sources = fusing->terms->sources;
    if (!sources) {
        return false;
    }
    Row member = cluster->latest;
    while (member != cluster->seed && sources[member] != sources[row] &&
           keep_going(fusing->job, 1)) {
        member = fusing->joined_after[member];
    }
    return sources[member] == sources[row];
}

/* Of the clusters that lack the row's source, returns the one that it overlaps most and by more
 * than `threshold`, the oldest among equals. Returns the count of clusters if there is none. */
static size_t best_cluster(Fusing *fusing, Row row, Key key, double threshold)
{
    Batch *batch = &fusing->batch;
    Found *found = &fusing->found;
    const Extent own = fusing->rows->extents[row];
    find(&fusing->gate, &own, places_of_key(&fusing->gate, key), found);
    /* Boxes and quads are measured many at once. But each mask's spans lie apart. */
    bool is_mask = fusing->rows->kind == RUNS;
    size_t at_once = is_mask ? 1 : BLOCK;
    size_t best = fusing->count;
    double most = threshold;
    for (size_t seen = 0; seen < found->count && keep_going(fusing->job, at_once / 8);) {
        size_t place = 0;
        for (batch->count = 0; seen < found->count && batch->count < at_once; seen++) {
            place = (size_t)fusing->labels[found->rows[seen]];
            if (can_overlap(&own, &fusing->extents[place]) &&
                !has_source_of(fusing, &fusing->clusters[place], row)) {
                add_pair(batch, row, is_mask ? 0 : (Row)place);
            }
        }
        if (is_mask) {
            fusing->fused = shape_of(fusing, place);
        }
        measure(fusing->job, batch);
        for (size_t k = 0; k < batch->count; k++) {
            place = is_mask ? place : batch->j[k];
            double overlap = batch->overlap[k];
            if (overlap > most || (overlap == most && overlap > threshold && place < best)) {
                most = overlap;
                best = place;
            }
        }
    }
    keep_going(fusing->job, 8 + found->work);
    return best;
}

bool fuse(Job *job, const Candidates *candidates, Divisor divisor, double threshold,
          const Terms *terms, int64_t *labels)
{
    const Shapes *rows = &candidates->shapes;
    size_t count = rows->count;
    Fusing fusing = {.job = job, .rows = rows, .terms = terms, .labels = labels};
    fusing.joined_after = allocate(job, count, sizeof(Row));
    fusing.clusters = allocate(job, count, sizeof(Cluster));
    fusing.extents = allocate(job, count, sizeof(Extent));
    fusing.corners = allocate(job, rows->kind == QUADS ? count : 0, 8 * sizeof(double));
    const Item *order = best_first(job, candidates->scores, candidates->keys, count);
    if (!order || (rows->kind == RUNS && count > MOST_VOTERS) ||
        !build_gate(job, rows, candidates->keys, count, &fusing.gate) ||
        !make_room(job, &fusing.gate, &fusing.found)) {
        return false;
    }
    retire_all(&fusing.gate);
    fusing.fused = (Shapes){
        .kind = rows->kind, .count = count, .values = fusing.corners, .extents = fusing.extents};
    start_batch(&fusing.batch, rows, &fusing.fused, divisor);

    Mark before_tallies = mark_memory(job);
    for (size_t turn = 0; turn < count && job->state == RUNNING; turn++) {
        Row row = order[turn].row;
        Key key = candidates->keys ? order[turn].key : 0;
        if (candidates->keys && turn > 0 && key != order[turn - 1].key) {
            release_since(job, before_tallies);
        }
        size_t place = best_cluster(&fusing, row, key, threshold);
        if (place < fusing.count) {
            if (!join(&fusing, place, row)) {
                return false;
            }
        } else if (!terms->can_seed || terms->can_seed[row]) {
            fusing.clusters[fusing.count++] = (Cluster){.seed = row, .latest = row};
            take_shape_of_seed(&fusing, place);
        } else {
            labels[row] = -1;
            continue;
        }
        labels[row] = (int64_t)place;
        Shapes shape = shape_of(&fusing, place);
        find_extents(job, &shape, &fusing.extents[place]);
        enter(&fusing.gate, fusing.clusters[place].seed, &fusing.extents[place]);
    }
    return job->state == RUNNING;
}
