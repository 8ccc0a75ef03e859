/* A YOLO network's raw output: pick the anchors that score, and draw masks from prototypes. */
#include <math.h>

#include "core.h"

/* ---- Anchors ---- */

/* A runtime's sigmoid can fall just below 0. */
static const float LOWEST_SCORE = -0x1p-6F;

/* Classes are read this many at a time. The pass over the scores notes only each anchor's best
 * group, and the few anchors that are picked look for their class within it. */
enum { GROUP = 8 };

INLINE float as_score(float value)
{
    return value >= LOWEST_SCORE ? value : INFINITY;
}

/* Past the last class, it returns the last again. */
INLINE const float *scores_of(const Anchors *anchors, size_t class_id)
{
    size_t last = anchors->classes - 1;
    return anchors->values + (4 + (class_id < last ? class_id : last)) * anchors->count;
}

/* Raises each anchor's best score to that of one group of classes. */
INLINE void raise_best_body(const Anchors *anchors, uint32_t first_class, float *restrict best,
                            uint32_t *restrict groups)
{
    const float *scores[GROUP];
    for (size_t k = 0; k < GROUP; k++) {
        scores[k] = scores_of(anchors, first_class + k);
    }
    size_t count = anchors->count;
    for (size_t anchor = 0; anchor < count; anchor++) {
        float before = best[anchor];
        float highest = before;
        bool are_scores = true;
        UNROLLED
        for (size_t k = 0; k < GROUP; k++) {
            float score = scores[k][anchor];
            highest = highest > score ? highest : score;
            are_scores &= score >= LOWEST_SCORE;
        }
        highest = are_scores ? highest : INFINITY;
        uint32_t group = groups[anchor];
        groups[anchor] = highest > before ? first_class : group;
        best[anchor] = highest;
    }
}

static void raise_best(const Anchors *anchors, uint32_t first_class, float *restrict best,
                       uint32_t *restrict groups);
VECTORISED(raise_best, AVX2, raise_best_body,
           (const Anchors *anchors, uint32_t first_class, float *restrict best,
            uint32_t *restrict groups),
           (anchors, first_class, best, groups))

Picks pick_anchors(Job *job, const Anchors *anchors, float threshold)
{
    size_t count = anchors->count;
    float *best = allocate(job, count, sizeof(float));
    uint32_t *groups = allocate(job, count, sizeof(uint32_t));
    Row *picked = allocate(job, count, sizeof(Row));
    Picks picks = {picked, best, groups, 0};
    if (!picked) {
        return picks;
    }
    for (size_t anchor = 0; anchor < count; anchor++) {
        best[anchor] = -INFINITY;
        groups[anchor] = 0;
    }
    for (uint32_t first = 0; first < anchors->classes && keep_going(job, count / 16);
         first += GROUP) {
        raise_best(anchors, first, best, groups);
    }
    for (size_t anchor = 0; anchor < count; anchor++) {
        picked[picks.count] = (Row)anchor;
        picks.count += best[anchor] > threshold;
    }
    return picks;
}

void write_picks(Job *job, const Anchors *anchors, const Picks *picks, double *table)
{
    size_t count = picks->count;
    for (size_t pick = 0; pick < count && keep_going(job, 1); pick++) {
        Row anchor = picks->anchors[pick];
        size_t first = picks->groups[anchor];
        size_t class_id = first;
        for (size_t k = GROUP; k-- > 0;) {
            bool is_best = as_score(scores_of(anchors, first + k)[anchor]) == picks->best[anchor];
            class_id = is_best ? first + k : class_id;
        }
        table[4 * count + pick] = as_score(scores_of(anchors, class_id)[anchor]);
        table[5 * count + pick] = (double)class_id;
    }
    for (size_t k = 0; k < 4 + anchors->extras && keep_going(job, count / 8); k++) {
        const float *from = anchors->values + (k < 4 ? k : k + anchors->classes) * anchors->count;
        double *to = table + (k < 4 ? k : k + 2) * count;
        for (size_t pick = 0; pick < count; pick++) {
            to[pick] = from[picks->anchors[pick]];
        }
    }
}

/* ---- Masks ---- */

/* A pixel's centre lies between two cells of the prototypes, `share` of the way to the second. */
typedef struct {
    size_t before, after;
    double share;
} Sample;

/* Its cells are counted from the first of `cells`, and are among them whatever the position. */
INLINE Sample sample_at(double position, Range cells)
{
    size_t last = cells.stop - cells.start - 1;
    double inside = position > (double)cells.start ? position - (double)cells.start : 0;
    size_t before = inside < (double)last ? (size_t)inside : last;
    return (Sample){before, before < last ? before + 1 : last, inside - (double)before};
}

INLINE double mix(double before, double after, double share)
{
    return (1 - share) * before + share * after;
}

/* Returns those of `count` cells that some pixels are interpolated from. */
static Range cells_under(const double *positions, Range pixels, size_t count)
{
    size_t first = sample_at(positions[pixels.start], (Range){0, count}).before;
    size_t last = first + sample_at(positions[pixels.stop - 1], (Range){first, count}).after;
    return (Range){first, last + 1};
}

/* Writes the logits of some cells, row after row. */
static void find_logits(Job *job, const Prototypes *prototypes, const double *coefficients,
                        Window cells, double *restrict logits)
{
    size_t width = cells.x.stop - cells.x.start;
    for (size_t y = cells.y.start; y < cells.y.stop && keep_going(job, width); y++) {
        for (size_t x = 0; x < width; x++) {
            logits[x] = 0;
        }
        for (size_t plane = 0; plane < prototypes->count; plane++) {
            size_t line = plane * prototypes->height + y;
            const float *values = prototypes->values + line * prototypes->width + cells.x.start;
            for (size_t x = 0; x < width; x++) {
                logits[x] += coefficients[plane] * values[x];
            }
        }
        logits += width;
    }
}

/* The rows of a window. Band k is those between row k of its cells and the next. */
typedef struct {
    const double *shares; /* of each row */
    const size_t *starts; /* of each band, and then an end mark */
    size_t count;
} Bands;

/* Adds one column of pixels, whose first lies at `origin`. `logits` has `width` a row.
 *
 * Within a band the logit only rises or only falls, even as rounded. So a span can start or stop
 * only in a band whose two ends differ in sign, and only once. */
INLINE bool add_column(const double *logits, size_t width, Sample column, const Bands *bands,
                       uint64_t origin, SpanList *list)
{
    double above = mix(logits[column.before], logits[column.after], column.share);
    uint64_t start = origin;
    for (size_t band = 0; band + 1 < bands->count; band++) {
        logits += width;
        double below = mix(logits[column.before], logits[column.after], column.share);
        bool is_inside = above > 0;
        if ((below > 0) != is_inside) {
            uint64_t edge = origin + bands->starts[band];
            for (size_t y = bands->starts[band]; y < bands->starts[band + 1]; y++) {
                edge += (mix(above, below, bands->shares[y]) > 0) == is_inside;
            }
            if (is_inside && !add_span(list, start, edge)) {
                return false;
            }
            start = edge;
        }
        above = below;
    }
    return !(above > 0) || add_span(list, start, origin + bands->starts[bands->count]);
}

bool draw_mask(Job *job, const Prototypes *prototypes, const double *coefficients, Window window,
               SpanList *list)
{
    if (window.x.start == window.x.stop || window.y.start == window.y.stop) {
        return true;
    }
    Window cells = {cells_under(prototypes->across, window.x, prototypes->width),
                    cells_under(prototypes->down, window.y, prototypes->height)};
    size_t width = cells.x.stop - cells.x.start;
    size_t height = cells.y.stop - cells.y.start;
    size_t rows = window.y.stop - window.y.start;
    double *logits = allocate(job, width * height, sizeof(double));
    double *shares = allocate(job, rows, sizeof(double));
    size_t *starts = allocate(job, height + 1, sizeof(size_t));
    if (!starts) {
        return false;
    }
    find_logits(job, prototypes, coefficients, cells, logits);

    size_t band = 0;
    for (size_t y = 0; y < rows; y++) {
        Sample row = sample_at(prototypes->down[window.y.start + y], cells.y);
        shares[y] = row.share;
        while (band <= row.before) {
            starts[band++] = y;
        }
    }
    while (band <= height) {
        starts[band++] = rows;
    }

    Bands bands = {shares, starts, height};
    for (size_t x = window.x.start; x < window.x.stop && keep_going(job, 1 + rows / 32); x++) {
        Sample column = sample_at(prototypes->across[x], cells.x);
        uint64_t origin = (uint64_t)x * prototypes->image_height + window.y.start;
        if (!add_column(logits, width, column, &bands, origin, list)) {
            return false;
        }
    }
    return job->state == RUNNING;
}
