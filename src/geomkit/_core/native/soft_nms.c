/* Gaussian soft-NMS: fix the best remaining score, and let it decay its neighbours. */
#include "envelope.h"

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

static void decay_batch(Job *job, Batch *batch, Row best, double sigma, Tournament *tournament)
{
    measure(job, batch);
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
                decay_batch(job, &batch, best, sigma, &tournament);
            }
        }
    }
}
