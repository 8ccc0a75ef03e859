/* COCO's run-length encoding (RLE), straight to and from spans. The text comes from files, so
 * nothing in it is trusted. `../reference/masks.py` says what is wrong with a damaged string. */
#include "core.h"

enum { FIRST_CHARACTER = 48, BITS = 5, SIGN = 16, MORE = 32, MOST_GROUPS = 7 };

/* Reads one number in two's complement, BITS at a time and lowest first. Some text is unread. */
INLINE bool read_number(const char *text, Range *unread, int64_t *number)
{
    unsigned code = (unsigned char)text[unread->start++] - (unsigned)FIRST_CHARACTER;
    int64_t lower_groups = 0;
    unsigned group = 0;
    for (; code >= MORE; group++) {
        if (code >= 2 * MORE || group + 1 == MOST_GROUPS || unread->start == unread->stop) {
            return false;
        }
        lower_groups += (int64_t)(code - MORE) << BITS * group;
        code = (unsigned char)text[unread->start++] - (unsigned)FIRST_CHARACTER;
    }
    *number = lower_groups + ((int64_t)(code ^ SIGN) - SIGN) * (INT64_C(1) << BITS * group);
    return true;
}

/* Adds the next number to `length`, and moves `position` on by that, if it stays within `pixels`.
 */
INLINE bool read_run(const char *text, Range *unread, uint64_t pixels, uint64_t *length,
                     uint64_t *position)
{
    int64_t difference = 0;
    if (!read_number(text, unread, &difference)) {
        return false;
    }
    *length += (uint64_t)difference; /* a negative length is huge */
    bool fits = *length <= pixels - *position;
    *position += *length;
    return fits;
}

bool decode_counts(Job *job, const char *text, Range unread, int64_t pixels, SpanList *list)
{
    if (pixels < 0 || !keep_going(job, 1 + (unread.stop - unread.start) / 8)) {
        return false;
    }
    SpanList own = *list; /* a copy can stay in registers */
    uint64_t position = 0;
    uint64_t gap = 0; /* the runs that the next two are stored as differences from */
    uint64_t length = 0;
    if (unread.start < unread.stop && !read_run(text, &unread, (uint64_t)pixels, &gap, &position)) {
        return false;
    }
    gap = 0; /* no run builds on the first */
    while (unread.start < unread.stop) {
        uint64_t start = position;
        if (!read_run(text, &unread, (uint64_t)pixels, &length, &position) ||
            !add_span(&own, start, position)) {
            return false;
        }
        if (unread.start < unread.stop &&
            !read_run(text, &unread, (uint64_t)pixels, &gap, &position)) {
            return false;
        }
    }
    *list = own;
    return position == (uint64_t)pixels;
}

/* Writes one number, in two's complement, as `read_number` reads it. Returns its end. */
static char *write_number(char *text, uint64_t number)
{
    uint64_t sign = 0 - (number >> 63);
    /* The bits that differ from the sign must all lie below the last group's own sign bit. */
    for (; (number ^ sign) >= SIGN; number = ((number ^ sign) >> BITS) ^ sign) {
        *text++ = (char)(FIRST_CHARACTER + MORE + number % MORE);
    }
    *text++ = (char)(FIRST_CHARACTER + number % MORE);
    return text;
}

size_t encode_counts(Job *job, const Span *spans, size_t count, uint64_t pixels, char *text)
{
    char *end = text;
    uint64_t position = 0;
    uint64_t gap = 0; /* the runs that the next two are stored as differences from */
    uint64_t length = 0;
    keep_going(job, 1 + count / 2);
    for (size_t k = 0; k < count; k++) {
        Span span = spans[k];
        end = write_number(end, span.start - position - gap);
        end = write_number(end, span.stop - span.start - length);
        gap = k ? span.start - position : 0; /* no run builds on the first */
        length = span.stop - span.start;
        position = span.stop;
    }
    if (position < pixels || !count) {
        end = write_number(end, pixels - position - gap);
    }
    return (size_t)(end - text);
}
