/* Scan-line polygon fill by COCO's rule, straight to spans. `fill_as_coco` in
 * `../reference/masks.py` explains the arithmetic. */
#include <string.h>

#include "envelope.h"

/* COCO draws on a grid this many times as fine. Column c lies just past its line 5 c + 2. */
#define FINE 5.0
/* More crossings or columns are taken in bands. It bounds memory, never a result. */
enum { MOST_CROSSINGS = 1 << 21 };

/* A vertex on the fine grid, with the first column of the band past it. */
typedef struct {
    double x, y;
    size_t column;
} Vertex;

static Vertex vertex_at(const Outline *outline, size_t point, Range band)
{
    double x = trunc(FINE * outline->points[2 * point] + 0.5);
    double y = trunc(FINE * outline->points[2 * point + 1] + 0.5);
    double column = smaller(larger(ceil((x - 2) / FINE), (double)band.start), (double)band.stop);
    return (Vertex){x, y, (size_t)column};
}

static Range columns_between(const Vertex *a, const Vertex *b)
{
    return a->column < b->column ? (Range){a->column, b->column} : (Range){b->column, a->column};
}

/* The state of filling one shape. Each crossing is an item: its row, and which ring it is of. */
typedef struct {
    const Outline *outline;
    Vertex *vertices;   /* of all rings, each closed by its first vertex again */
    size_t *ring_ends;  /* into `vertices` */
    Range columns;      /* that any edge crosses */
    size_t *next_slots; /* for each of those, where its next crossing goes */
    Item *crossings;
} Filling;

static void add_crossing(Filling *filling, size_t column, double fine_y, Row ring)
{
    double lowest = FINE * (double)filling->outline->height;
    Key row = (Key)(((uint64_t)(int64_t)smaller(larger(fine_y, 0), lowest) + 2) / 5);
    filling->crossings[filling->next_slots[column - filling->columns.start]++] = (Item){row, ring};
}

static void cross_columns(Filling *filling, const Vertex *a, const Vertex *b, Row ring)
{
    Range columns = columns_between(a, b);
    bool is_steep = fabs(b->y - a->y) > fabs(b->x - a->x);
    /* COCO steps along the longer axis, from the end that is lower on it. */
    const Vertex from = (is_steep ? a->y < b->y : a->x < b->x) ? *a : *b;
    double slope = is_steep ? (b->x - a->x) / (b->y - a->y) : (b->y - a->y) / (b->x - a->x);
    for (size_t column = columns.start; column < columns.stop; column++) {
        double line = (double)(int64_t)column * FINE + 2;
        if (is_steep) {
            double steps = rint((line + 0.5 - from.x) / slope);
            bool is_past = (from.x + slope * steps + 0.5 >= line + 1) == (slope > 0);
            add_crossing(filling, column, from.y + steps - is_past, ring);
        } else {
            double steps = line - (from.x - (slope < 0));
            add_crossing(filling, column, from.y + slope * steps + 0.5, ring);
        }
    }
}

/* Copies the vertices, so that counting the crossings and placing them must agree. */
static bool read_rings(Job *job, Filling *filling, Range band)
{
    const Outline *outline = filling->outline;
    filling->vertices = allocate(job, outline->point_count + outline->ring_count, sizeof(Vertex));
    filling->ring_ends = allocate(job, outline->ring_count, sizeof(size_t));
    if (!filling->vertices || !filling->ring_ends) {
        return false;
    }
    filling->columns = (Range){outline->width, 0};
    size_t count = 0;
    size_t point = 0;
    for (size_t ring = 0; ring < outline->ring_count; ring++) {
        uint64_t end = (uint64_t)outline->ring_starts[ring + 1] - outline->first_point;
        size_t first = count;
        for (; point < end && point < outline->point_count; point++) {
            Vertex vertex = filling->vertices[count++] = vertex_at(outline, point, band);
            Range *all = &filling->columns;
            all->start = vertex.column < all->start ? vertex.column : all->start;
            all->stop = vertex.column > all->stop ? vertex.column : all->stop;
        }
        if (count > first) {
            filling->vertices[count++] = filling->vertices[first];
        }
        filling->ring_ends[ring] = count;
    }
    return keep_going(job, count);
}

/* Points each column to its first slot, and returns the number of crossings. */
static size_t lay_out_slots(Filling *filling)
{
    size_t width = filling->columns.stop - filling->columns.start;
    size_t *slots = memset(filling->next_slots, 0, (width + 1) * sizeof(size_t));
    for (size_t ring = 0, first = 0; ring < filling->outline->ring_count;
         first = filling->ring_ends[ring++]) {
        for (size_t k = first; k + 1 < filling->ring_ends[ring]; k++) {
            Range columns = columns_between(&filling->vertices[k], &filling->vertices[k + 1]);
            slots[columns.start - filling->columns.start]++;
            slots[columns.stop - filling->columns.start]--;
        }
    }
    size_t depth = 0;
    size_t total = 0;
    for (size_t column = 0; column < width; column++) {
        depth += slots[column];
        slots[column] = total;
        total += depth;
    }
    return total;
}

/* Going down a column, each crossing enters or leaves its ring. Any ring's inside is filled. */
static bool fill_column(const Item *crossings, size_t count, uint64_t top, bool *in_ring,
                        SpanList *list)
{
    int64_t rings_entered = 0;
    uint64_t previous_y = 0;
    for (size_t k = 0; k < count; k++) {
        uint64_t y = crossings[k].key;
        Row ring = crossings[k].row;
        if (rings_entered > 0 && !add_span(list, top + previous_y, top + y)) {
            return false;
        }
        in_ring[ring] = !in_ring[ring];
        rings_entered += in_ring[ring] ? 1 : -1;
        previous_y = y;
    }
    return true;
}

static bool fill_columns(Job *job, Filling *filling, size_t total, SpanList *list)
{
    const Outline *outline = filling->outline;
    size_t width = filling->columns.stop - filling->columns.start;
    filling->crossings = allocate(job, total, 2 * sizeof(Item));
    bool *in_ring = allocate(job, outline->ring_count, sizeof(bool));
    if (!filling->crossings || !in_ring || !keep_going(job, width + total)) {
        return false;
    }
    memset(in_ring, 0, outline->ring_count * sizeof(bool));
    for (size_t ring = 0, first = 0; ring < outline->ring_count;
         first = filling->ring_ends[ring++]) {
        for (size_t k = first; k + 1 < filling->ring_ends[ring]; k++) {
            cross_columns(filling, &filling->vertices[k], &filling->vertices[k + 1], (Row)ring);
        }
    }
    for (size_t column = 0, first = 0; column < width; first = filling->next_slots[column++]) {
        Item *own = filling->crossings + first;
        size_t count = filling->next_slots[column] - first;
        sort_items(job, own, filling->crossings + total, count);
        uint64_t top = (uint64_t)(filling->columns.start + column) * outline->height;
        if (!fill_column(own, count, top, in_ring, list)) {
            return false;
        }
    }
    return job->state == RUNNING;
}

// NOLINTNEXTLINE(misc-no-recursion): each level has half of the columns
static bool fill_band(Job *job, const Outline *outline, Range band, SpanList *list)
{
    Mark mark = mark_memory(job);
    Filling filling = {.outline = outline};
    if (!read_rings(job, &filling, band) || filling.columns.start >= filling.columns.stop) {
        return job->state == RUNNING;
    }
    Range used = filling.columns;
    size_t width = used.stop - used.start;
    filling.next_slots = width <= MOST_CROSSINGS ? allocate(job, width + 1, sizeof(size_t)) : NULL;
    size_t total = filling.next_slots ? lay_out_slots(&filling) : SIZE_MAX;
    if (total <= MOST_CROSSINGS || width == 1) {
        bool is_done = job->state == RUNNING && fill_columns(job, &filling, total, list);
        release_since(job, mark);
        return is_done;
    }
    release_since(job, mark);
    size_t middle = used.start + width / 2;
    return fill_band(job, outline, (Range){used.start, middle}, list) &&
           fill_band(job, outline, (Range){middle, used.stop}, list);
}

bool fill_as_coco(Job *job, const Outline *outline, SpanList *list)
{
    return fill_band(job, outline, (Range){0, outline->width}, list);
}
