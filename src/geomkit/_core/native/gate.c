/* The gate: find the envelopes that overlap, with a packed Hilbert R-tree (Kamel and Faloutsos,
 * 1993). A node's FANOUT entries are tested at once.
 *
 * The rows of one key have consecutive places, so a query never looks at another key's shapes. */
#include <string.h>

#include "envelope.h"

/* This many scans of all shapes take less time than sorting them by position. */
enum { FEW_QUERIES = 32 };
/* A query tests up to this many nodes sooner than it goes through the level above them. */
enum { FEW_NODES = 4 };

static const Extent NOWHERE = {INFINITY, INFINITY, -INFINITY, -INFINITY, 0};

static size_t nodes_for(size_t entries)
{
    return entries ? (entries - 1) / FANOUT + 1 : 1;
}

/* More than the nodes of all levels together, and than FEW_NODES. */
static size_t most_nodes(size_t count)
{
    return count / (FANOUT - 1) + MOST_LEVELS;
}

Item *order_by_position(Job *job, const Shapes *shapes, const Key *keys, bool along_curve)
{
    size_t count = shapes->count;
    Item *items = allocate(job, 2 * count + 1, sizeof(Item));
    if (!items) {
        return NULL;
    }
    for (size_t row = 0; row < count; row++) {
        items[row] = (Item){keys ? keys[row] : 0, (Row)row};
    }
    if (keys) {
        sort_items(job, items, items + count, count);
    }
    if (along_curve) {
        sort_runs_by_position(job, shapes->extents, items, items + count, count);
    }
    return items;
}

static bool assign_places(Job *job, const Shapes *shapes, const Key *keys, size_t queries,
                          Gate *gate)
{
    size_t count = shapes->count;
    Item *items = order_by_position(job, shapes, keys, queries > FEW_QUERIES);
    gate->row_at = allocate(job, count, 2 * sizeof(Row));
    gate->area_at = allocate(job, count, sizeof(double));
    if (!items || !gate->row_at || !gate->area_at) {
        return false;
    }
    Row *row_at = gate->row_at;
    Row *place_of = gate->place_of = row_at + count;
    for (size_t place = 0; place < count; place++) {
        row_at[place] = items[place].row;
        place_of[items[place].row] = (Row)place;
    }

    Item *starts = gate->key_starts = items + count;
    size_t key_count = 0;
    for (size_t place = 0; place < count && (keys || place == 0); place++) {
        Key key = keys ? keys[row_at[place]] : 0;
        if (place == 0 || key != starts[key_count - 1].key) {
            starts[key_count++] = (Item){key, (Row)place};
        }
    }
    starts[key_count] = (Item){UINT32_MAX, (Row)count};
    gate->key_count = key_count;
    return keep_going(job, count);
}

INLINE void set_entry(Node *node, unsigned entry, const Extent *extent)
{
    node->left[entry] = extent->left;
    node->top[entry] = extent->top;
    node->right[entry] = extent->right;
    node->bottom[entry] = extent->bottom;
}

static void fill_leaves(Job *job, const Shapes *shapes, Gate *gate)
{
    for (size_t node = 0; node < nodes_for(gate->count) && keep_going(job, FANOUT); node++) {
        Node *leaf = &gate->nodes[0][node];
        const Row *rows = &gate->row_at[node * FANOUT];
        size_t places_left = gate->count - node * FANOUT;
        unsigned alive = 0;
        for (unsigned entry = 0; entry < FANOUT; entry++) {
            if (entry + 2 * FANOUT < places_left) {
                PREFETCH(&shapes->extents[rows[entry + 2 * FANOUT]].left);
                PREFETCH(&shapes->extents[rows[entry + 2 * FANOUT]].area);
            }
            if (entry < places_left && shapes->extents[rows[entry]].area > 0) {
                set_entry(leaf, entry, &shapes->extents[rows[entry]]);
                gate->area_at[node * FANOUT + entry] = shapes->extents[rows[entry]].area;
                alive |= 1U << entry;
            } else {
                set_entry(leaf, entry, &NOWHERE);
            }
        }
        gate->alive[0][node] = (uint16_t)alive;
    }
}

static Extent around(const Node *node)
{
    Extent all = NOWHERE;
    for (unsigned entry = 0; entry < FANOUT; entry++) {
        all.left = smaller(all.left, node->left[entry]);
        all.top = smaller(all.top, node->top[entry]);
        all.right = larger(all.right, node->right[entry]);
        all.bottom = larger(all.bottom, node->bottom[entry]);
    }
    return all;
}

/* Adds a level that has one entry for each of the `children` on the level below. */
static void add_level(Gate *gate, size_t children)
{
    unsigned below = gate->top_level++;
    Node *nodes = gate->nodes[below + 1] = gate->nodes[below] + children;
    uint16_t *alive = gate->alive[below + 1] = gate->alive[below] + children;
    for (size_t node = 0; node < nodes_for(children); node++) {
        alive[node] = 0;
        for (unsigned entry = 0; entry < FANOUT; entry++) {
            size_t child = node * FANOUT + entry;
            Extent extent = NOWHERE;
            if (child < children && gate->alive[below][child]) {
                extent = around(&gate->nodes[below][child]);
                alive[node] |= (uint16_t)(1U << entry);
            }
            set_entry(&nodes[node], entry, &extent);
        }
    }
}

bool build_gate(Job *job, const Shapes *shapes, const Key *keys, size_t queries, Gate *gate)
{
    size_t nodes = most_nodes(shapes->count);
    gate->count = shapes->count;
    gate->top_level = 0;
    gate->nodes[0] = allocate(job, nodes, sizeof(Node) + sizeof(uint16_t));
    if (!gate->nodes[0] || !assign_places(job, shapes, keys, queries, gate)) {
        return false;
    }
    gate->alive[0] = (uint16_t *)(gate->nodes[0] + nodes);
    fill_leaves(job, shapes, gate);
    size_t width = nodes_for(gate->count);
    for (; width > FEW_NODES && keep_going(job, width); width = nodes_for(width)) {
        add_level(gate, width);
    }
    return job->state == RUNNING;
}

bool make_room(Job *job, const Gate *gate, Found *found)
{
    found->queue = allocate(job, 2 * gate->count + most_nodes(gate->count), sizeof(Row));
    found->work = 0;
    return found->queue != NULL;
}

Range places_of_key(const Gate *gate, Key key)
{
    const Item *first = gate->key_starts;
    for (size_t left = gate->key_count; left > 1; left -= left / 2) {
        first += first[left / 2].key <= key ? left / 2 : 0;
    }
    return first->key == key ? (Range){first[0].row, first[1].row} : (Range){0, 0};
}

/* Returns a bit for each entry that the probe more than touches. */
INLINE unsigned entries_meeting(const Node *node, const Extent *probe)
{
    static const uint64_t BITS[FANOUT] = {0x1,    0x2,    0x4,    0x8,   0x10,  0x20,
                                          0x40,   0x80,   0x100,  0x200, 0x400, 0x800,
                                          0x1000, 0x2000, 0x4000, 0x8000};
    uint64_t hits = 0;
    NOT_UNROLLED
    for (unsigned entry = 0; entry < FANOUT; entry++) {
        uint64_t bit = BITS[entry];
        bit = node->left[entry] < probe->right ? bit : 0;
        bit = node->top[entry] < probe->bottom ? bit : 0;
        bit = probe->left < node->right[entry] ? bit : 0;
        bit = probe->top < node->bottom[entry] ? bit : 0;
        hits |= bit;
    }
    return (unsigned)hits;
}

/* Returns a bit for each entry of a node from `first` to `last`, counted along its level. */
INLINE unsigned entries_between(size_t node, size_t first, size_t last)
{
    unsigned from_first = node == first / FANOUT ? ~0U << first % FANOUT : ~0U;
    unsigned to_last = node == last / FANOUT ? (2U << last % FANOUT) - 1 : ~0U;
    return from_first & to_last;
}

/* Goes down level by level, so that the loads of one level's nodes overlap. */
INLINE void find_body(const Gate *gate, const Extent *probe, Range places, Found *found)
{
    found->count = found->work = 0;
    if (places.start >= places.stop) {
        return;
    }
    const Extent sought = *probe;
    size_t first = places.start;
    size_t last = places.stop - 1;
    unsigned level = gate->top_level;
    while (level > 0 &&
           (last >> level * FANOUT_BITS) - (first >> level * FANOUT_BITS) < FEW_NODES) {
        level--;
    }

    Row *head = found->queue;
    size_t first_node = first >> level * FANOUT_BITS >> FANOUT_BITS;
    /* A fixed count needs no branch. The tail drops those that are too many. */
    for (size_t k = 0; k < FEW_NODES; k++) {
        head[k] = (Row)(first_node + k);
    }
    Row *tail = head + (last >> level * FANOUT_BITS >> FANOUT_BITS) - first_node + 1;
    do {
        unsigned shift = level * FANOUT_BITS;
        for (const Row *end = tail; head < end; head++) {
            Row node = *head;
            unsigned hits = entries_meeting(&gate->nodes[level][node], &sought);
            hits &= gate->alive[level][node] & entries_between(node, first >> shift, last >> shift);
            for (; hits; hits &= hits - 1) {
                *tail++ = node * FANOUT + lowest_bit(hits);
            }
        }
    } while (level-- > 0);

    found->places = head;
    found->rows = tail;
    found->count = (size_t)(tail - head);
    found->work = (size_t)(tail - found->queue);
    for (size_t k = 0; k < found->count; k++) {
        tail[k] = gate->row_at[head[k]];
    }
}

VECTORISED(find, AVX2, find_body,
           (const Gate *gate, const Extent *probe, Range places, Found *found),
           (gate, probe, places, found))

void enter(Gate *gate, Row row, const Extent *extent)
{
    size_t place = gate->place_of[row];
    for (unsigned level = 0; level <= gate->top_level; level++, place /= FANOUT) {
        Node *node = &gate->nodes[level][place / FANOUT];
        unsigned entry = place % FANOUT;
        node->left[entry] = smaller(extent->left, node->left[entry]);
        node->top[entry] = smaller(extent->top, node->top[entry]);
        node->right[entry] = larger(extent->right, node->right[entry]);
        node->bottom[entry] = larger(extent->bottom, node->bottom[entry]);
        gate->alive[level][place / FANOUT] |= (uint16_t)(1U << entry);
    }
}

void retire_all(Gate *gate)
{
    memset(gate->alive[0], 0, most_nodes(gate->count) * sizeof(uint16_t));
}

void prefetch_leaf(const Gate *gate, Row row)
{
    size_t place = gate->place_of[row];
    PREFETCH(&gate->row_at[place]);
    for (unsigned level = 0; level < 2 && level <= gate->top_level; level++) { /* and its parent */
        place /= FANOUT;
        PREFETCH(&gate->alive[level][place]);
        for (size_t offset = 0; offset < sizeof(Node); offset += CACHE_LINE) {
            PREFETCH((const char *)&gate->nodes[level][place] + offset);
        }
    }
}
