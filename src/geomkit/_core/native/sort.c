/* Stable sorting by small keys, and the order of scores. */
#include <string.h>

#include "core.h"

/* Up to this many items, moving them one by one beats clearing and summing a table of counts. */
enum { FEW_ITEMS = 48 };
/* A short list of scores is first sorted on this many bits, which takes fewer digits. */
enum { SHORT_KEY_BITS = 24 };
/* Wider digits need fewer passes, but a table that outweighs a short list. */
enum { NARROW_DIGIT = 8, WIDE_DIGIT = 11 };

static void insertion_sort(Item *items, size_t count)
{
    for (size_t k = 1; k < count; k++) {
        Item item = items[k];
        size_t place = k;
        for (; place > 0 && items[place - 1].key > item.key; place--) {
            items[place] = items[place - 1];
        }
        items[place] = item;
    }
}

static void sort_by_digit(const Item *from, Item *to, size_t count, unsigned shift, unsigned bits)
{
    Key mask = ((Key)1 << bits) - 1;
    uint32_t places[1 << WIDE_DIGIT];
    memset(places, 0, sizeof *places << bits);
    for (size_t k = 0; k < count; k++) {
        places[from[k].key >> shift & mask]++;
    }
    uint32_t before = 0;
    for (Key digit = 0; digit <= mask; digit++) {
        uint32_t tally = places[digit];
        places[digit] = before;
        before += tally;
    }
    for (size_t k = 0; k < count; k++) {
        to[places[from[k].key >> shift & mask]++] = from[k];
    }
}

void sort_items(Job *job, Item *items, Item *spare, size_t count)
{
    if (count <= FEW_ITEMS) {
        insertion_sort(items, count);
        return;
    }
    Key varying = 0;
    for (size_t k = 1; k < count; k++) {
        varying |= items[k].key ^ items[0].key;
    }
    unsigned bits = count >> WIDE_DIGIT ? WIDE_DIGIT : NARROW_DIGIT;
    Item *from = items;
    Item *to = spare;
    for (unsigned shift = 0; shift < 32 && varying >> shift && keep_going(job, count / 2);
         shift += bits) {
        sort_by_digit(from, to, count, shift, bits);
        Item *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items) {
        memcpy(items, from, count * sizeof *items);
    }
}

size_t run_end(const Item *items, size_t start, size_t count)
{
    size_t end = start + 1;
    while (end < count && items[end].key == items[start].key) {
        end++;
    }
    return end;
}

/* Maps a higher score to a lower integer. */
static uint64_t falling(double score)
{
    const uint64_t sign = UINT64_C(1) << 63;
    double without_negative_zero = score + 0.0;
    uint64_t bits;
    memcpy(&bits, &without_negative_zero, sizeof bits);
    return bits & sign ? bits : ~bits ^ sign;
}

/* Sorts scores that agree in their first `known_bits`. A few more nearly always decide. */
// NOLINTNEXTLINE(misc-no-recursion): three levels use up the bits
static void sort_by_score(Job *job, const double *scores, Item *items, Item *spare, size_t count,
                          unsigned known_bits)
{
    unsigned bits = count >> WIDE_DIGIT ? 32 : SHORT_KEY_BITS;
    for (size_t k = 0; k < count; k++) {
        items[k].key = (Key)(falling(scores[items[k].row]) << known_bits >> (64 - bits));
    }
    sort_items(job, items, spare, count);
    for (size_t start = 0; start + 1 < count && known_bits + bits < 64; start++) {
        if (items[start].key == items[start + 1].key) {
            size_t end = run_end(items, start, count);
            if (!keep_going(job, end - start)) {
                return;
            }
            sort_by_score(job, scores, items + start, spare, end - start, known_bits + bits);
            start = end - 1;
        }
    }
}

Item *best_first(Job *job, const double *scores, const Key *keys, size_t count)
{
    Item *items = allocate(job, count, 2 * sizeof(Item));
    if (!items) {
        return NULL;
    }
    Item *spare = items + count;
    for (size_t row = 0; row < count; row++) {
        items[row].row = (Row)row;
    }
    sort_by_score(job, scores, items, spare, count, 0);
    if (keys) {
        for (size_t k = 0; k < count; k++) {
            items[k].key = keys[items[k].row];
        }
        sort_items(job, items, spare, count);
    }
    return job->state == RUNNING ? items : NULL;
}
