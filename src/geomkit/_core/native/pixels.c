/* Dense masks: bound their foreground, scan them into spans, and paint spans on them.
 *
 * Most lines of a mask are blank, so they are passed over whole, by the C library's `memcmp`. */
#include <string.h>

#include "core.h"

/* Reading this many pixels in a line is one step of work. */
enum { PIXELS_A_STEP = 256 };

static const uint8_t *line_at(const Pixels *pixels, size_t line)
{
    return pixels->data + (ptrdiff_t)line * pixels->line_step;
}

static bool is_blank(const uint8_t *line, size_t length)
{
    return !line[0] && !memcmp(line, line + 1, length - 1);
}

Window bound_pixels(Job *job, const Pixels *pixels)
{
    size_t length = pixels->length;
    uint8_t *restrict used = allocate(job, length, 1);
    if (!used) {
        return (Window){{0, 0}, {0, 0}};
    }
    memset(used, 0, length);
    Range lines = {0, 0};
    for (size_t k = 0; k < pixels->lines && keep_going(job, 1 + length / PIXELS_A_STEP); k++) {
        const uint8_t *line = line_at(pixels, k);
        if (!is_blank(line, length)) {
            lines = (Range){lines.stop ? lines.start : k, k + 1};
            for (size_t place = 0; place < length; place++) {
                used[place] |= line[place];
            }
        }
    }
    Range along = {0, length};
    while (along.stop > 0 && !used[along.stop - 1]) {
        along.stop--;
    }
    while (along.start < along.stop && !used[along.start]) {
        along.start++;
    }
    return pixels->are_columns ? (Window){lines, along} : (Window){along, lines};
}

/* ---- Scanning. A change is a pixel that is unlike the one above it. ---- */

typedef struct {
    Job *job;
    Item *items; /* x as the key, and y as the row */
    size_t count, capacity;
} Changes;

static void add_change(Changes *changes, size_t x, size_t y)
{
    if (changes->count == changes->capacity) {
        size_t capacity = 2 * changes->capacity + 1024;
        Item *items = allocate(changes->job, capacity, sizeof(Item));
        if (!items) {
            return;
        }
        if (changes->count) {
            memcpy(items, changes->items, changes->count * sizeof(Item));
        }
        changes->items = items;
        changes->capacity = capacity;
    }
    changes->items[changes->count++] = (Item){(Key)x, (Row)y};
}

/* Returns the first place from `place` on where just one of two lines is set, or `length`. */
INLINE size_t next_difference(const uint8_t *a, const uint8_t *b, size_t place, size_t length)
{
    enum { STRETCH = 32, WORD = 8 };
    while (place + STRETCH <= length && !memcmp(a + place, b + place, STRETCH)) {
        place += STRETCH;
    }
    while (place + WORD <= length && !memcmp(a + place, b + place, WORD)) {
        place += WORD;
    }
    while (place < length && !a[place] == !b[place]) {
        place++;
    }
    return place;
}

static void scan_columns(Changes *changes, const Pixels *pixels)
{
    size_t last = pixels->length - 1;
    for (size_t x = 0; x < pixels->lines && keep_going(changes->job, 1 + last / PIXELS_A_STEP);
         x++) {
        const uint8_t *column = line_at(pixels, x);
        if (is_blank(column, pixels->length)) {
            continue;
        }
        size_t before = changes->count;
        if (column[0]) {
            add_change(changes, x, 0);
        }
        for (size_t y = 0; (y = next_difference(column, column + 1, y, last)) < last; y++) {
            add_change(changes, x, y + 1);
        }
        if (column[last]) {
            add_change(changes, x, last + 1);
        }
        keep_going(changes->job, changes->count - before);
    }
}

static void scan_rows(Changes *changes, const Pixels *pixels)
{
    Job *job = changes->job;
    size_t width = pixels->length;
    uint8_t *blank = allocate(job, width, 1);
    if (!blank) {
        return;
    }
    const uint8_t *above = memset(blank, 0, width);
    for (size_t y = 0; y <= pixels->lines && keep_going(job, 1 + width / PIXELS_A_STEP); y++) {
        const uint8_t *row = y < pixels->lines ? line_at(pixels, y) : blank;
        if (memcmp(above, row, width) != 0) {
            size_t before = changes->count;
            for (size_t x = 0; (x = next_difference(above, row, x, width)) < width; x++) {
                add_change(changes, x, y);
            }
            keep_going(job, changes->count - before);
        }
        above = row;
    }
    Item *spare = allocate(job, changes->count, sizeof(Item));
    if (spare) {
        sort_items(job, changes->items, spare, changes->count);
    }
}

const Item *find_changes(Job *job, const Pixels *pixels, size_t *count)
{
    Changes changes = {job, NULL, 0, 0};
    (pixels->are_columns ? scan_columns : scan_rows)(&changes, pixels);
    *count = changes.count;
    return changes.items;
}

void pair_changes(const Item *changes, Placement at, SpanList *list)
{
    uint64_t corner = at.left * at.height + at.top;
    for (size_t k = 0; k < list->capacity; k++) {
        const Item *ends = &changes[2 * k];
        add_span(list, corner + ends[0].key * at.height + ends[0].row,
                 corner + ends[1].key * at.height + ends[1].row);
    }
}

/* ---- Painting: mark the changes, and then carry them down, a whole row at a time ---- */

static void widen(Range *range, size_t start, size_t stop)
{
    range->start = start < range->start ? start : range->start;
    range->stop = stop > range->stop ? stop : range->stop;
}

void paint_spans(Job *job, const Span *spans, size_t count, Placement at, uint8_t *mask,
                 size_t height, size_t width)
{
    Window marked = {{width, 0}, {height, 0}};
    for (size_t k = 0; k < count && keep_going(job, 1); k++) {
        Span span = spans[k];
        uint64_t x = span.start / at.height - at.left;
        uint64_t y = span.start % at.height - at.top;
        /* A span may go on from the foot of one column to the next. */
        for (uint64_t rest = span.stop - span.start; rest && x < width && y < height; x++, y = 0) {
            uint64_t length = rest < height - y ? rest : height - y;
            mask[y * width + x] ^= 1;
            if (y + length < height) {
                mask[(y + length) * width + x] ^= 1;
            }
            widen(&marked.x, x, x + 1);
            widen(&marked.y, y, y + length);
            rest -= length;
        }
    }
    Range columns = marked.x;
    for (size_t y = marked.y.start + 1;
         y <= marked.y.stop && y < height && keep_going(job, 1 + width / PIXELS_A_STEP); y++) {
        uint8_t *restrict row = mask + y * width;
        const uint8_t *restrict above = mask + (y - 1) * width;
        for (size_t x = columns.start; x < columns.stop; x++) {
            row[x] ^= above[x];
        }
    }
}
