/* The memory of one call: scratch space for a small call, then a list that is freed together. */
// NOLINTNEXTLINE: glibc declares madvise only under this reserved name
#define _DEFAULT_SOURCE
#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "core.h"

typedef struct Allocation {
    struct Allocation *next;
} Allocation;

/* A vector load that straddles two cache lines costs twice as much. But padding would hide an
 * overrun from AddressSanitizer. */
enum { PADDING = SANITIZED ? 0 : CACHE_LINE };

static char *on_cache_line(char *address)
{
    return SANITIZED ? address : address + (0 - (uintptr_t)address) % CACHE_LINE;
}

/* On small pages, faults and missed address translations take a third of a large job's time. NumPy
 * asks for the same for its own arrays. */
static void prefer_huge_pages(char *block, size_t bytes)
{
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 1 << 21 };
    if (bytes >= 2 * (size_t)HUGE_PAGE) {
        size_t skipped = (0 - (uintptr_t)block) % HUGE_PAGE;
        (void)madvise(block + skipped, bytes - skipped, MADV_HUGEPAGE);
    }
#else
    (void)block;
    (void)bytes;
#endif
}

void *allocate(Job *job, size_t count, size_t size)
{
    if (job->state != RUNNING) {
        return NULL;
    }
    bool fits = (double)count * (double)size < (double)(PTRDIFF_MAX / 2); /* with no division */
    size_t bytes = count * size;
    if (!SANITIZED && fits && bytes + PADDING <= job->scratch_left) {
        job->scratch_left -= bytes + PADDING;
        return on_cache_line(job->scratch + job->scratch_left);
    }
    Allocation *allocation = fits ? malloc(sizeof(Allocation) + PADDING + bytes) : NULL;
    if (!allocation) {
        job->state = OUT_OF_MEMORY;
        return NULL;
    }
    prefer_huge_pages((char *)allocation, bytes);
    allocation->next = job->allocations;
    job->allocations = allocation;
    return on_cache_line((char *)(allocation + 1));
}

void reserve(Job *job, size_t count, size_t size)
{
    if (job->state != RUNNING || count <= job->scratch_left / size) {
        return;
    }
    char *block = allocate(job, count, size);
    if (block) {
        job->scratch = block;
        job->scratch_left = count * size;
    }
    job->state = RUNNING; /* what is really needed may still fit */
}

static void release_down_to(Allocation *allocations, const Allocation *kept)
{
    while (allocations != kept) {
        Allocation *next = allocations->next;
        free(allocations);
        allocations = next;
    }
}

void release(Allocation *allocations)
{
    release_down_to(allocations, NULL);
}

Mark mark_memory(const Job *job)
{
    return (Mark){job->allocations, job->scratch, job->scratch_left};
}

void release_since(Job *job, Mark mark)
{
    release_down_to(job->allocations, mark.allocations);
    job->allocations = mark.allocations;
    job->scratch = mark.scratch;
    job->scratch_left = mark.scratch_left;
}
