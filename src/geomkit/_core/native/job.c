/* The memory of one call: a list of allocations that are freed together. */
#include <stdlib.h>

#include "core.h"

typedef struct Allocation {
    struct Allocation *next;
    double data[]; /* nothing that the core stores needs a stricter alignment */
} Allocation;

void *allocate(Job *job, size_t count, size_t size)
{
    if (job->state != RUNNING) {
        return NULL;
    }
    bool fits = count <= (PTRDIFF_MAX - sizeof(Allocation)) / size;
    Allocation *allocation = fits ? malloc(sizeof(Allocation) + count * size) : NULL;
    if (!allocation) {
        job->state = OUT_OF_MEMORY;
        return NULL;
    }
    allocation->next = job->allocations;
    job->allocations = allocation;
    return allocation->data;
}

void release(Allocation *allocations)
{
    while (allocations) {
        Allocation *next = allocations->next;
        free(allocations);
        allocations = next;
    }
}
