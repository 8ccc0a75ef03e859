/* Measure overlap: of a batch of pairs, as sparse pairs, or row by row.
 *
 * The gate is the broad phase, and a kind's `intersect` the narrow phase. Kinds of shape differ
 * only by their row in METHODS. */
#include "envelope.h"

InstructionSet instruction_set;

static const struct {
    bool (*find_extents)(Job *job, const Shapes *shapes, Extent *extents);
    void (*intersect)(Job *job, Batch *batch);
    UnsharedBound most_unshared;
} METHODS[KIND_COUNT] = {
    [BOXES] = {box_extents, intersect_boxes, NULL},
    [QUADS] = {quad_extents, intersect_quads, most_unshared_by_quads},
    [BITMASKS] = {bitmask_extents, intersect_bitmasks, NULL},
    [RUNS] = {run_extents, intersect_runs, NULL},
    [POLYGONS] = {NULL, intersect_polygons, NULL}, /* they come with their extents */
};

bool find_extents(Job *job, const Shapes *shapes, Extent *extents)
{
    return METHODS[shapes->kind].find_extents &&
           METHODS[shapes->kind].find_extents(job, shapes, extents);
}

UnsharedBound unshared_bound(Kind kind)
{
    return METHODS[kind].most_unshared;
}

void start_batch(Batch *batch, const Shapes *a, const Shapes *b, Divisor divisor)
{
    batch->a = a;
    batch->b = b;
    batch->divisor = divisor;
    batch->count = 0;
}

INLINE void measure_body(Job *job, Batch *batch)
{
    size_t count = batch->count;
    for (size_t k = 0; k < count; k++) {
        batch->area_a[k] = batch->a->extents[batch->i[k]].area;
        batch->area_b[k] = batch->b->extents[batch->j[k]].area;
    }
    METHODS[batch->a->kind].intersect(job, batch);

    Divisor divisor = batch->divisor;
    for (size_t k = 0; k < count; k++) {
        batch->overlap[k] = overlap_from(batch->shared[k], batch->area_a[k], batch->area_b[k],
                                         divisor, batch->noise[k]);
    }
}

VECTORISED(measure, AVX512, measure_body, (Job * job, Batch *batch), (job, batch))

/* ---- Whole sets of shapes ---- */

/* A list of pairs ends with the row that takes it past this many. */
enum { LONG_LIST = 1 << 16 };
/* So few shapes of each key, such as those of one image, are as near in any order. */
enum { FEW_OF_A_KEY = 256 };
/* A batch is measured after this many aligned pairs, full or not, so that the job checks in. */
enum { LONG_SEARCH = 4096 };

bool prepare_search(Job *job, const Shapes *a, const Key *keys_a, const Shapes *b,
                    const Key *keys_b, Search *search)
{
    *search = (Search){.count = a->count, .keys = keys_a};
    if (!build_gate(job, b, keys_b, a->count, &search->gate)) {
        return false;
    }
    /* In a large scene, neighbours ask one after another, and find the same shapes in cache. */
    if (a->count > ROWS_IN_CACHE && b->count > ROWS_IN_CACHE &&
        b->count / search->gate.key_count > FEW_OF_A_KEY) {
        search->order = order_by_position(job, a, keys_a, true);
    }
    return job->state == RUNNING;
}

size_t list_pairs(Job *job, const Shapes *a, const Shapes *b, const Search *search, Range turns,
                  Cutoff cutoff, Pairs *pairs)
{
    const Gate *gate = &search->gate;
    uint64_t all_pairs = (uint64_t)(turns.stop - turns.start) * b->count;
    size_t capacity = b->count + (all_pairs < LONG_LIST ? (size_t)all_pairs : LONG_LIST);
    Item *partners = allocate(job, b->count, 2 * sizeof(Item));
    pairs->i = allocate(job, capacity, sizeof(Row));
    pairs->j = allocate(job, capacity, sizeof(Row));
    pairs->count = 0;
    Found found;
    if (!make_room(job, gate, &found)) {
        return turns.stop;
    }

    size_t turn = turns.start;
    size_t examined = 0;
    for (; turn < turns.stop && examined < LONG_LIST && keep_going(job, 8); turn++) {
        size_t i = search->order ? search->order[turn].row : turn;
        if (search->order && turns.stop - turn > LOOKAHEAD) {
            Row later = search->order[turn + LOOKAHEAD].row;
            prefetch_shape(a, later);
            PREFETCH(search->keys ? &search->keys[later] : NULL);
        }
        const Extent *extent = &a->extents[i];
        if (!(extent->area > 0)) {
            continue;
        }
        Extent probe = probe_for(extent, cutoff);
        find(gate, &probe, places_of_key(gate, search->keys ? search->keys[i] : 0), &found);
        keep_going(job, found.work);
        examined += found.count;
        size_t count = 0;
        size_t first_partner = a == b ? i + 1 : 0;
        for (size_t k = 0; k < found.count; k++) {
            Row j = found.rows[k];
            partners[count] = (Item){j, j};
            Extent other = extent_at(gate, found.places[k]);
            count += (size_t)may_count(extent, &other, cutoff) & (j >= first_partner);
        }
        sort_items(job, partners, partners + count, count);
        for (size_t k = 0; k < count; k++, pairs->count++) {
            pairs->i[pairs->count] = (Row)i;
            pairs->j[pairs->count] = partners[k].row;
        }
    }
    return turn;
}

void filter_pairs(Job *job, const Shapes *a, const Shapes *b, Cutoff cutoff, Pairs *pairs)
{
    size_t listed = pairs->count;
    pairs->overlap = allocate(job, listed, sizeof(double));
    pairs->count = 0;
    Batch batch;
    start_batch(&batch, a, b, cutoff.divisor);
    for (size_t pair = 0; pair < listed && job->state == RUNNING; pair++) {
        prefetch_shape(a, pairs->i[pair]);
        prefetch_shape(b, pairs->j[pair]);
        if (add_pair(&batch, pairs->i[pair], pairs->j[pair]) || pair + 1 == listed) {
            measure(job, &batch);
            for (size_t k = 0; k < batch.count; k++) {
                pairs->i[pairs->count] = batch.i[k];
                pairs->j[pairs->count] = batch.j[k];
                pairs->overlap[pairs->count] = batch.overlap[k];
                pairs->count += counts(batch.overlap[k], cutoff);
            }
            batch.count = 0;
        }
    }
}

void measure_aligned(Job *job, const Shapes *a, const int64_t *i, const Shapes *b, const int64_t *j,
                     size_t count, Divisor divisor, double *overlaps)
{
    Batch batch;
    start_batch(&batch, a, b, divisor);
    size_t pair_at[BLOCK];
    size_t pair = 0;
    while (pair < count && job->state == RUNNING) {
        size_t first = pair;
        size_t stop = count - first < LONG_SEARCH ? count : first + LONG_SEARCH;
        size_t taken = 0;
        for (; pair < stop && taken < BLOCK; pair++) {
            uint64_t row_a = (uint64_t)i[pair];
            uint64_t row_b = (uint64_t)j[pair];
            if (row_a >= a->count || row_b >= b->count) {
                job->state = BAD_ROW;
                return;
            }
            overlaps[pair] = 0;
            if (can_overlap(&a->extents[row_a], &b->extents[row_b])) {
                pair_at[taken] = pair;
                batch.i[taken] = (Row)row_a;
                batch.j[taken++] = (Row)row_b;
            }
        }
        batch.count = taken;
        measure(job, &batch);
        for (size_t k = 0; k < taken; k++) {
            overlaps[pair_at[k]] = batch.overlap[k];
        }
        keep_going(job, pair - first);
    }
}
