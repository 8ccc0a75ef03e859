/* Order shapes along a Hilbert curve, so that each stretch of the order is a compact patch.
 *
 * Cells that stay crowded are sorted again at their own scale. So outliers, rows, columns and
 * distant clumps need no code of their own. The order affects speed, never a result. */
#include "envelope.h"

/* This many shapes are quicker to scan than to sort. */
enum { FEW_SHAPES = 128 };
/* The grid has 2^GRID_BITS cells a side, and the curve is looked up STEP_BITS at a time. */
enum { GRID_BITS = 12, STEP_BITS = 4, STEP_CELLS = 1 << STEP_BITS };
enum { SWAPPED = 1, FLIPPED = 2, ORIENTATIONS = 4 };

/* For a square in some orientation, and a cell in it: the cell's turn, and its own orientation. */
static struct {
    uint8_t turn, orientation;
} curve[ORIENTATIONS][STEP_CELLS][STEP_CELLS];

static void trace_cell(unsigned start, unsigned x, unsigned y)
{
    unsigned orientation = start;
    unsigned turn = 0;
    for (unsigned bit = STEP_BITS; bit-- > 0;) {
        unsigned flip = orientation & FLIPPED ? 1 : 0;
        unsigned right = ((orientation & SWAPPED ? y : x) >> bit & 1) ^ flip;
        unsigned down = ((orientation & SWAPPED ? x : y) >> bit & 1) ^ flip;
        /* The curve visits the quarters in the shape of a U, and turns the first and the last. */
        turn = turn << 2 | right << 1 | (right ^ down);
        if (!down) {
            orientation ^= right ? SWAPPED | FLIPPED : SWAPPED;
        }
    }
    curve[start][x][y].turn = (uint8_t)turn;
    curve[start][x][y].orientation = (uint8_t)orientation;
}

void prepare_curve(void)
{
    for (unsigned orientation = 0; orientation < ORIENTATIONS; orientation++) {
        for (unsigned cell = 0; cell < STEP_CELLS * STEP_CELLS; cell++) {
            trace_cell(orientation, cell / STEP_CELLS, cell % STEP_CELLS);
        }
    }
}

/* Follows the curve down this many steps. */
INLINE Key turn_of_cell(unsigned x, unsigned y, int steps)
{
    Key turn = 0;
    unsigned orientation = 0;
    UNROLLED
    for (int shift = GRID_BITS - STEP_BITS; shift >= GRID_BITS - steps * STEP_BITS;
         shift -= STEP_BITS) {
        unsigned column = (x >> shift) % STEP_CELLS;
        unsigned line = (y >> shift) % STEP_CELLS;
        turn = turn << 2 * STEP_BITS | curve[orientation][column][line].turn;
        orientation = curve[orientation][column][line].orientation;
    }
    return turn;
}

static unsigned cell_at(double position)
{
    return (unsigned)(int)smaller(larger(position, 0), (1 << GRID_BITS) - 1);
}

/* Returns about how many times as wide as high these shapes are, from a sample. */
static double typical_aspect(const Extent *extents, const Item *items, size_t count)
{
    enum { SAMPLES = 8 };
    int doublings = 0;
    for (size_t k = 0; k < SAMPLES; k++) {
        const Extent *extent = &extents[items[k * (count / SAMPLES)].row];
        double aspect = width_of(extent) / height_of(extent);
        doublings += aspect > 1e-100 && aspect < 1e100 ? ilogb(aspect * 1.414) : 0;
    }
    return ldexp(1, doublings / SAMPLES);
}

/* Fewer shapes need fewer cells, and then the sort has fewer digits: 8, 16 or 22 bits. */
INLINE Key turn_among(size_t count, unsigned x, unsigned y)
{
    if (count < 1 << 10) {
        return turn_of_cell(x, y, 1);
    }
    return count < 1 << 12 ? turn_of_cell(x, y, 2) : turn_of_cell(x, y, 3) >> 2;
}

/* Sets each key to the turn of the shape's cell, on a grid that just covers these shapes. */
static void place_on_curve(const Extent *extents, Item *items, size_t count)
{
    /* Twice the centre orders as well as the centre. */
    Extent spread = {INFINITY, INFINITY, -INFINITY, -INFINITY, 0};
    for (size_t k = 0; k < count; k++) {
        const Extent *extent = &extents[items[k].row];
        spread.left = smaller(extent->left + extent->right, spread.left);
        spread.right = larger(extent->left + extent->right, spread.right);
        spread.top = smaller(extent->top + extent->bottom, spread.top);
        spread.bottom = larger(extent->top + extent->bottom, spread.bottom);
    }
    /* Cells are shaped like the shapes, or a patch of long strips would span far too many. */
    double aspect = typical_aspect(extents, items, count);
    double scale = (1 << GRID_BITS) / larger(width_of(&spread), height_of(&spread) * aspect);
    for (size_t k = 0; k < count; k++) {
        const Extent *extent = &extents[items[k].row];
        unsigned x = cell_at((extent->left + extent->right - spread.left) * scale);
        unsigned y = cell_at((extent->top + extent->bottom - spread.top) * aspect * scale);
        items[k].key = turn_among(count, x, y);
    }
}

/* Each level down shrinks a span at least 16 times, so doubles run out within 600 levels. */
// NOLINTNEXTLINE(misc-no-recursion)
void sort_runs_by_position(Job *job, const Extent *extents, Item *items, Item *spare, size_t count)
{
    for (size_t start = 0, end; count - start > FEW_SHAPES; start = end) {
        end = run_end(items, start, count);
        size_t length = end - start;
        if (length > FEW_SHAPES && keep_going(job, length)) {
            Item *run = items + start;
            place_on_curve(extents, run, length);
            sort_items(job, run, spare, length);
            if (run[0].key != run[length - 1].key && job->state == RUNNING) {
                sort_runs_by_position(job, extents, run, spare, length);
            }
        }
    }
}
