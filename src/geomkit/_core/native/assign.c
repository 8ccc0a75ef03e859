/* The greedy one-to-one matcher. */
#include <string.h>

#include "core.h"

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
