/* The clustering loop of weighted box fusion (Solovyev et al., 2021), one row at a time. `MeanBox`
 * in `../clusters.py` has the same arithmetic. */
#include "envelope.h"

/* Each row looks at every cluster of its key. Past this many, NumPy's way is quicker, and it
 * starts afresh. */
enum { MOST_CLUSTERS = 1024 };
/* The bits of `Cluster.sources`. */
enum { MOST_SOURCES = 64 };

typedef struct {
    double sides[4];
    double seed_weight, other_weights;
    uint64_t sources; /* a bit for each */
} Cluster;

typedef struct {
    Job *job;
    Cluster *clusters; /* of the key at hand */
    Extent *extents;   /* of those */
    size_t count;
    Batch batch;
} Fusing;

static void update_extent(Fusing *fusing, size_t cluster)
{
    Shapes one = {.kind = BOXES, .count = 1, .values = fusing->clusters[cluster].sides};
    find_extents(fusing->job, &one, &fusing->extents[cluster]);
}

/* Of the clusters that lack the row's source, returns the one that it overlaps most and by more
 * than `threshold`, the oldest among equals. Returns the count of clusters if there is none. */
static size_t best_cluster(Fusing *fusing, Row row, uint64_t source, double threshold)
{
    Batch *batch = &fusing->batch;
    const Extent own = batch->a->extents[row];
    size_t best = fusing->count;
    double most = threshold;
    for (size_t cluster = 0; cluster < fusing->count;) {
        for (batch->count = 0; cluster < fusing->count && batch->count < BLOCK; cluster++) {
            if (can_overlap(&own, &fusing->extents[cluster]) &&
                !(fusing->clusters[cluster].sources & source)) {
                add_pair(batch, row, (Row)cluster);
            }
        }
        measure(fusing->job, batch);
        for (size_t k = 0; k < batch->count; k++) {
            if (batch->overlap[k] > most) {
                most = batch->overlap[k];
                best = batch->j[k];
            }
        }
    }
    return best;
}

static void join(Cluster *cluster, const double *sides, double weight, uint64_t source)
{
    /* Where even the seed has no weight, all count alike. */
    bool are_weighed = cluster->seed_weight > 0;
    double own_weight = are_weighed ? weight : 1;
    cluster->other_weights += own_weight;
    double share = own_weight / (cluster->other_weights + (are_weighed ? cluster->seed_weight : 1));
    for (size_t side = 0; side < 4; side++) {
        cluster->sides[side] += (sides[side] - cluster->sides[side]) * share;
    }
    cluster->sources |= source;
}

bool fuse_boxes(Job *job, const Candidates *candidates, Divisor divisor, double threshold,
                const Terms *terms, int64_t *labels)
{
    size_t count = candidates->shapes.count;
    size_t room = count < MOST_CLUSTERS ? count : MOST_CLUSTERS;
    Fusing fusing = {
        job, allocate(job, room, sizeof(Cluster)), allocate(job, room, sizeof(Extent)), 0, {0}};
    const Item *order = best_first(job, candidates->scores, candidates->keys, count);
    if (!fusing.clusters || !fusing.extents || !order) {
        return false;
    }
    const Shapes fused = {.kind = BOXES, .count = room, .extents = fusing.extents};
    start_batch(&fusing.batch, &candidates->shapes, &fused, divisor);

    size_t earlier = 0; /* clusters of the keys before */
    for (size_t turn = 0; turn < count && keep_going(job, 4 + fusing.count / 8); turn++) {
        if (candidates->keys && turn > 0 && order[turn].key != order[turn - 1].key) {
            earlier += fusing.count;
            fusing.count = 0;
        }
        Row row = order[turn].row;
        if (terms->sources && terms->sources[row] >= MOST_SOURCES) {
            return false;
        }
        const double *box = (const double *)candidates->shapes.values + 4 * (size_t)row;
        uint64_t source = terms->sources ? UINT64_C(1) << terms->sources[row] : 0;
        size_t cluster = best_cluster(&fusing, row, source, threshold);
        if (cluster < fusing.count) {
            join(&fusing.clusters[cluster], box, terms->weights[row], source);
        } else if (terms->can_seed && !terms->can_seed[row]) {
            labels[row] = -1;
            continue;
        } else if (fusing.count < room) {
            fusing.clusters[fusing.count++] =
                (Cluster){{box[0], box[1], box[2], box[3]}, terms->weights[row], 0, source};
        } else {
            return false;
        }
        update_extent(&fusing, cluster);
        labels[row] = (int64_t)(earlier + cluster);
    }
    return job->state == RUNNING;
}
