/* The greedy passes. Each takes the best that is left, until none is.
 *
 * In non-maximum suppression and merging (NMS, NMM), each shape that is still free becomes a leader
 * and claims the free shapes that it overlaps enough. Leaders share a batch of pairs until the fate
 * of one depends on it. */
#include <string.h>

#include "envelope.h"

/* From here on, a bound seldom proves that a pair counts, and a pile would pay for trying. */
#define HIGH_FLOOR 0.8

typedef enum { FREE, AWAITING_BATCH, CLAIMED } Fate;

/* The next turn depends on these overlaps, so none may stay open. */
static void measure_fully(Job *job, const Candidates *candidates, Batch *batch)
{
    measure(job, batch);
    if (job->has_open_pairs && job->state == RUNNING) {
        job->has_open_pairs = false;
        candidates->complete(job, batch);
    }
}

typedef struct {
    Job *job;
    const Candidates *candidates;
    const Shapes *shapes;
    Cutoff cutoff;
    UnsharedBound most_unshared;
    Gate gate; /* of the shapes that can still be claimed */
    Found found;
    Batch batch;
    Item *order;
    uint8_t *fate;
    Row *leader; /* of each claimed row; NULL if nobody asks */
} Contest;

INLINE void claim(Contest *contest, Row leader, Row candidate)
{
    contest->fate[candidate] = CLAIMED;
    retire(&contest->gate, candidate);
    if (contest->leader) {
        contest->leader[candidate] = leader;
    }
}

static void settle_batch(Contest *contest)
{
    Batch *batch = &contest->batch;
    measure_fully(contest->job, contest->candidates, batch);
    for (size_t k = 0; k < batch->count; k++) {
        Row candidate = batch->j[k];
        if (contest->fate[candidate] == CLAIMED) {
            continue; /* by a better leader, earlier in this batch */
        }
        contest->fate[candidate] = FREE;
        if (counts(batch->overlap[k], contest->cutoff)) {
            claim(contest, batch->i[k], candidate);
        }
    }
    batch->count = 0;
}

/* Whether bounds on a shape, and its measure, are far more accurate than MARGIN. They are for all
 * but slivers and needles. */
INLINE bool is_well_conditioned(const Extent *extent)
{
    double width = width_of(extent);
    double height = height_of(extent);
    return extent->area > larger(width * height * 1e-6, DBL_MIN / DBL_EPSILON) &&
           width > height * 1e-80;
}

/* Most duplicates pass by a wide margin, which a bound shows at a fraction of the cost. */
INLINE bool surely_counts(const Contest *contest, Row leader, const Extent *p, Row candidate,
                          const Extent *q)
{
    double least = contest->cutoff.floor + MARGIN;
    if (fills_envelope(p) && fills_envelope(q)) {
        return envelopes_reach(p, q, BY_UNION, least);
    }
    if (!contest->most_unshared || !is_well_conditioned(q)) {
        return false;
    }
    double unshared = contest->most_unshared(contest->shapes, leader, candidate);
    return p->area + q->area - unshared >= least * (p->area + q->area + unshared);
}

static void lead(Contest *contest, size_t turn)
{
    const Row leader = contest->order[turn].row;
    const Extent *extents = contest->shapes->extents;
    const Extent own = extents[leader];
    const Cutoff cutoff = contest->cutoff;
    if (!(own.area > 0)) {
        return;
    }
    retire(&contest->gate, leader);
    Extent probe = probe_for(&own, cutoff);
    Key key = contest->candidates->keys ? contest->order[turn].key : 0;
    find(&contest->gate, &probe, places_of_key(&contest->gate, key), &contest->found);
    const Found found = contest->found;
    /* The rounding of IoS grows with the ratio of the sizes, so no margin would do for it. */
    const bool bounds_hold = cutoff.divisor == BY_UNION && is_well_conditioned(&own);
    for (size_t k = 0; k < found.count && k < LOOKAHEAD; k++) {
        prefetch_shape(contest->shapes, found.rows[k]);
    }
    for (size_t k = 0; k < found.count; k++) {
        Row candidate = found.rows[k];
        if (found.count - k > LOOKAHEAD) {
            prefetch_shape(contest->shapes, found.rows[k + LOOKAHEAD]);
        }
        if (!may_count(&own, &extents[candidate], cutoff)) {
            continue;
        }
        if (contest->fate[candidate] == FREE && bounds_hold &&
            surely_counts(contest, leader, &own, candidate, &extents[candidate])) {
            claim(contest, leader, candidate);
        } else if (contest->fate[candidate] != CLAIMED) {
            contest->fate[candidate] = AWAITING_BATCH;
            if (add_pair(&contest->batch, leader, candidate)) {
                settle_batch(contest);
                if (contest->job->state != RUNNING) {
                    return;
                }
            }
        }
    }
    keep_going(contest->job, 8 + found.work);
}

static void look_ahead(const Contest *contest, size_t turn)
{
    Row later = contest->order[turn + LOOKAHEAD + LOOKAHEAD].row;
    Row sooner = contest->order[turn + LOOKAHEAD].row;
    PREFETCH(&contest->gate.place_of[later]);
    PREFETCH(&contest->fate[later]);
    if (contest->fate[sooner] != CLAIMED) {
        prefetch_shape(contest->shapes, sooner);
        prefetch_leaf(&contest->gate, sooner);
    }
}

static bool run_contest(Job *job, const Candidates *candidates, Cutoff cutoff, Row *leader,
                        Contest *contest)
{
    size_t count = candidates->shapes.count;
    contest->job = job;
    contest->candidates = candidates;
    contest->shapes = &candidates->shapes;
    contest->cutoff = cutoff;
    contest->most_unshared =
        cutoff.floor < HIGH_FLOOR ? unshared_bound(candidates->shapes.kind) : NULL;
    contest->leader = leader;
    contest->order = best_first(job, candidates->scores, candidates->keys, count);
    contest->fate = allocate(job, count, 1);
    if (!contest->order || !contest->fate ||
        !build_gate(job, contest->shapes, candidates->keys, count, &contest->gate) ||
        !make_room(job, &contest->gate, &contest->found)) {
        return false;
    }
    memset(contest->fate, FREE, count);
    start_batch(&contest->batch, contest->shapes, contest->shapes, cutoff.divisor);

    for (size_t turn = 0; turn < count && job->state == RUNNING; turn++) {
        if (count > ROWS_IN_CACHE && count - turn > LOOKAHEAD + LOOKAHEAD) {
            look_ahead(contest, turn);
        }
        Row next = contest->order[turn].row;
        if (contest->fate[next] == AWAITING_BATCH) {
            settle_batch(contest);
        }
        if (contest->fate[next] == FREE) {
            lead(contest, turn);
        }
    }
    return job->state == RUNNING;
}

void suppress(Job *job, const Candidates *candidates, Cutoff cutoff, bool *keep)
{
    Contest contest;
    if (run_contest(job, candidates, cutoff, NULL, &contest)) {
        const uint8_t *fate = contest.fate;
        for (size_t row = 0, count = candidates->shapes.count; row < count; row++) {
            keep[row] = fate[row] != CLAIMED;
        }
    }
}

size_t group(Job *job, const Candidates *candidates, Cutoff cutoff, int64_t *members,
             int64_t *starts)
{
    size_t count = candidates->shapes.count;
    Row *leader = allocate(job, count, sizeof(Row));
    Row *slot = allocate(job, count, sizeof(Row));
    Contest contest;
    if (!leader || !slot || !run_contest(job, candidates, cutoff, leader, &contest)) {
        return 0;
    }

    /* A leader's slot first counts its followers, and then says where the next of them goes. */
    memset(slot, 0, count * sizeof(Row));
    for (size_t row = 0; row < count; row++) {
        if (contest.fate[row] == CLAIMED) {
            slot[leader[row]]++;
        }
    }
    size_t groups = 0;
    Row taken = 0;
    for (size_t turn = 0; turn < count && keep_going(job, 1); turn++) {
        Row row = contest.order[turn].row;
        if (contest.fate[row] == CLAIMED) {
            members[slot[leader[row]]++] = row;
        } else {
            Row followers = slot[row];
            starts[groups++] = taken;
            members[taken] = row;
            slot[row] = taken + 1;
            taken += followers + 1;
        }
    }
    return groups;
}

/* ---- Gaussian Soft-NMS (Bodla et al., 2017): fix the best score, and decay its neighbours ---- */

typedef struct {
    double score;
    Row row;
} Entrant;

/* A knockout tournament, so the best score is always at hand. Entry 1 is the final, entry n is the
 * winner of entries 2n and 2n + 1, and the rows stand from entry `count` on. */
typedef struct {
    Entrant *entries;
    size_t count;
} Tournament;

static Entrant winner(const Tournament *tournament, size_t match)
{
    const Entrant *two = &tournament->entries[2 * match];
    bool tied = two[0].score == two[1].score;
    return two[tied ? two[1].row < two[0].row : two[1].score > two[0].score];
}

static void set_score(Tournament *tournament, Row row, double score)
{
    size_t entry = tournament->count + row;
    tournament->entries[entry].score = score;
    for (size_t match = entry / 2; match >= 1; match /= 2) {
        Entrant best = winner(tournament, match);
        if (best.row != row && tournament->entries[match].row != row) {
            return; /* the row loses here, as it did before */
        }
        tournament->entries[match] = best;
    }
}

static void decay_batch(Batch *batch, Row best, double sigma, Tournament *tournament)
{
    for (size_t k = 0; k < batch->count; k++) {
        Row row = batch->i[k] == best ? batch->j[k] : batch->i[k];
        double overlap = batch->overlap[k];
        double score = tournament->entries[tournament->count + row].score;
        set_score(tournament, row, score * exp(-(overlap * overlap) / sigma));
    }
    batch->count = 0;
}

void decay(Job *job, const Candidates *candidates, Divisor divisor, double sigma, double *scores)
{
    const Shapes *shapes = &candidates->shapes;
    size_t count = shapes->count;
    Tournament tournament = {allocate(job, count, 2 * sizeof(Entrant)), count};
    Gate gate;
    Found found;
    if (!count || !tournament.entries || !build_gate(job, shapes, candidates->keys, count, &gate) ||
        !make_room(job, &gate, &found)) {
        return;
    }
    for (size_t row = 0; row < count; row++) {
        scores[row] = candidates->scores[row];
        tournament.entries[count + row] = (Entrant){scores[row], (Row)row};
    }
    for (size_t match = count - 1; match >= 1; match--) {
        tournament.entries[match] = winner(&tournament, match);
    }

    Batch batch;
    start_batch(&batch, shapes, shapes, divisor);
    for (size_t turn = 0; turn < count && keep_going(job, 16); turn++) {
        Row best = tournament.entries[1].row;
        scores[best] = tournament.entries[1].score;
        set_score(&tournament, best, -INFINITY);
        if (!(shapes->extents[best].area > 0)) {
            continue;
        }
        retire(&gate, best);
        Range places = places_of_key(&gate, candidates->keys ? candidates->keys[best] : 0);
        find(&gate, &shapes->extents[best], places, &found);
        keep_going(job, found.work);
        for (size_t k = 0; k < found.count && job->state == RUNNING; k++) {
            if (add_unordered_pair(&batch, best, found.rows[k]) || k + 1 == found.count) {
                measure_fully(job, candidates, &batch);
                decay_batch(&batch, best, sigma, &tournament);
            }
        }
    }
}

/* ---- Greedy one-to-one matching ---- */

/* Returns a cleared flag for each row up to the highest of these. */
static bool *flags_for(Job *job, const Key *rows, size_t count)
{
    size_t highest = 0;
    for (size_t pair = 0; pair < count; pair++) {
        highest = rows[pair] > highest ? rows[pair] : highest;
    }
    bool *flags = allocate(job, highest + 1, sizeof(bool));
    return flags ? memset(flags, 0, (highest + 1) * sizeof(bool)) : NULL;
}

void assign(Job *job, const Key *i, const Key *j, size_t count, bool *accepted)
{
    bool *taken_i = flags_for(job, i, count);
    bool *taken_j = flags_for(job, j, count);
    if (!taken_i || !taken_j) {
        return;
    }
    for (size_t pair = 0; pair < count && keep_going(job, 1); pair++) {
        bool both_free = !taken_i[i[pair]] && !taken_j[j[pair]];
        accepted[pair] = both_free;
        taken_i[i[pair]] |= both_free;
        taken_j[j[pair]] |= both_free;
    }
}

Item *match(Job *job, const Key *i, const Key *j, const double *values, size_t *count,
            bool *const taken[2])
{
    double *rounded = allocate(job, *count, sizeof(double));
    for (size_t pair = 0; rounded && pair < *count; pair++) {
        rounded[pair] = (float)values[pair];
    }
    Item *order = best_first(job, rounded, NULL, *count);
    size_t accepted = 0;
    for (size_t turn = 0; order && turn < *count && keep_going(job, 1); turn++) {
        Row pair = order[turn].row;
        if (!taken[0][i[pair]] && !taken[1][j[pair]]) {
            taken[0][i[pair]] = taken[1][j[pair]] = true;
            order[accepted++] = order[turn];
        }
    }
    *count = accepted;
    return order;
}
