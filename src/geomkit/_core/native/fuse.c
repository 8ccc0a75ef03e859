/* The clustering loop of weighted box fusion (Solovyev et al., 2021), one row at a time. `MeanBox`
 * in `../clusters.py` has the same arithmetic, and `Vote` the same exact result. */
#include <string.h>

#include "envelope.h"

/* Each row looks at every cluster of its key. Past this many, NumPy's way is quicker, and it
 * starts afresh. */
enum { MOST_CLUSTERS = 1024 };
/* The bits of `Cluster.sources`. */
enum { MOST_SOURCES = 64 };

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

/* ---- The loop ---- */

typedef struct {
    Row seed;
    double seed_weight, other_weights;
    uint64_t sources;   /* a bit for each */
    double sides[4];    /* of a box */
    Tally tally;        /* of a mask, once a second has joined */
    const Span *spans;  /* the rows' own, or the tally's winners */
    int64_t offsets[2]; /* which of those spans are this mask */
} Cluster;

typedef struct {
    Job *job;
    const Shapes *rows;
    int64_t height;    /* of the masks' canvas */
    Cluster *clusters; /* of the key at hand */
    Extent *extents;   /* of those */
    size_t count;
    Shapes fused; /* all the boxes, or the one mask that is being measured */
    Batch batch;
} Fusing;

/* Returns one cluster as a set of one shape. */
static Shapes shape_of(const Fusing *fusing, size_t place)
{
    const Cluster *cluster = &fusing->clusters[place];
    Kind kind = fusing->rows->kind;
    return (Shapes){.kind = kind,
                    .count = 1,
                    .values = kind == BOXES ? (const void *)cluster->sides : cluster->spans,
                    .extents = &fusing->extents[place],
                    .heights = &fusing->height,
                    .records = (size_t)cluster->offsets[1],
                    .offsets = cluster->offsets};
}

static void take_shape_of_seed(const Shapes *rows, Cluster *cluster)
{
    if (rows->kind == BOXES) {
        memcpy(cluster->sides, (const double *)rows->values + 4 * (size_t)cluster->seed,
               sizeof cluster->sides);
    } else {
        Range own = records_of(rows, cluster->seed);
        cluster->spans = (const Span *)rows->values + own.start;
        cluster->offsets[1] = (int64_t)(own.stop - own.start);
    }
}

/* Of the clusters that lack the row's source, returns the one that it overlaps most and by more
 * than `threshold`, the oldest among equals. Returns the count of clusters if there is none. */
static size_t best_cluster(Fusing *fusing, Row row, uint64_t source, double threshold)
{
    Batch *batch = &fusing->batch;
    const Extent own = fusing->rows->extents[row];
    /* Boxes are measured by their extents, many at once. But each mask's spans lie apart. */
    bool is_mask = fusing->rows->kind == RUNS;
    size_t at_once = is_mask ? 1 : BLOCK;
    size_t best = fusing->count;
    double most = threshold;
    for (size_t cluster = 0; cluster < fusing->count;) {
        for (batch->count = 0; cluster < fusing->count && batch->count < at_once; cluster++) {
            if (can_overlap(&own, &fusing->extents[cluster]) &&
                !(fusing->clusters[cluster].sources & source)) {
                add_pair(batch, row, is_mask ? 0 : (Row)cluster);
            }
        }
        if (is_mask) {
            fusing->fused = shape_of(fusing, cluster - 1);
        }
        measure(fusing->job, batch);
        for (size_t k = 0; k < batch->count; k++) {
            if (batch->overlap[k] > most) {
                most = batch->overlap[k];
                best = is_mask ? cluster - 1 : batch->j[k];
            }
        }
    }
    return best;
}

/* Returns false if the job failed, or for a weight that cannot be tallied. */
static bool join(Job *job, const Shapes *rows, Cluster *cluster, Row row, double weight)
{
    /* Where even the seed has no weight, all count alike. */
    bool are_weighed = cluster->seed_weight > 0;
    double own_weight = are_weighed ? weight : 1;
    double seed_weight = are_weighed ? cluster->seed_weight : 1;
    if (rows->kind == BOXES) {
        const double *sides = (const double *)rows->values + 4 * (size_t)row;
        cluster->other_weights += own_weight;
        double share = own_weight / (cluster->other_weights + seed_weight);
        for (size_t side = 0; side < 4; side++) {
            cluster->sides[side] += (sides[side] - cluster->sides[side]) * share;
        }
        return true;
    }
    Tally *tally = &cluster->tally;
    if ((!tally->steps && !add_votes(job, tally, rows, cluster->seed, seed_weight)) ||
        !add_votes(job, tally, rows, row, own_weight)) {
        return false;
    }
    cluster->spans = tally->winners;
    cluster->offsets[1] = (int64_t)count_votes(tally);
    if (!cluster->offsets[1]) {
        take_shape_of_seed(rows, cluster);
    }
    return true;
}

bool fuse(Job *job, const Candidates *candidates, Divisor divisor, double threshold,
          const Terms *terms, int64_t *labels)
{
    const Shapes *rows = &candidates->shapes;
    size_t count = rows->count;
    size_t room = count < MOST_CLUSTERS ? count : MOST_CLUSTERS;
    Fusing fusing = {.job = job,
                     .rows = rows,
                     .height = terms->height,
                     .clusters = allocate(job, room, sizeof(Cluster)),
                     .extents = allocate(job, room, sizeof(Extent))};
    const Item *order = best_first(job, candidates->scores, candidates->keys, count);
    if (!fusing.clusters || !fusing.extents || !order ||
        (rows->kind == RUNS && count > MOST_VOTERS)) {
        return false;
    }
    fusing.fused = (Shapes){.kind = BOXES, .count = room, .extents = fusing.extents};
    start_batch(&fusing.batch, rows, &fusing.fused, divisor);

    Mark before_tallies = mark_memory(job);
    size_t earlier = 0; /* clusters of the keys before */
    for (size_t turn = 0; turn < count && keep_going(job, 4 + fusing.count / 8); turn++) {
        if (candidates->keys && turn > 0 && order[turn].key != order[turn - 1].key) {
            earlier += fusing.count;
            fusing.count = 0;
            release_since(job, before_tallies);
        }
        Row row = order[turn].row;
        if (terms->sources && terms->sources[row] >= MOST_SOURCES) {
            return false;
        }
        uint64_t source = terms->sources ? UINT64_C(1) << terms->sources[row] : 0;
        size_t place = best_cluster(&fusing, row, source, threshold);
        Cluster *cluster = &fusing.clusters[place];
        if (place < fusing.count) {
            if (!join(job, rows, cluster, row, terms->weights[row])) {
                return false;
            }
        } else if (terms->can_seed && !terms->can_seed[row]) {
            labels[row] = -1;
            continue;
        } else if (fusing.count < room) {
            fusing.count++;
            *cluster = (Cluster){.seed = row, .seed_weight = terms->weights[row]};
            take_shape_of_seed(rows, cluster);
        } else {
            return false;
        }
        cluster->sources |= source;
        Shapes shape = shape_of(&fusing, place);
        find_extents(job, &shape, &fusing.extents[place]);
        labels[row] = (int64_t)(earlier + place);
    }
    return job->state == RUNNING;
}
