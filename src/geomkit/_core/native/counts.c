/* COCO's run-length encoding (RLE), straight to and from spans. The text comes from files, so
 * nothing in it is trusted. `../reference/counts.py` says what is wrong with a damaged string. */
#include "core.h"

enum { FIRST_CHARACTER = 48, BITS = 5, SIGN = 16, MORE = 32, MOST_GROUPS = 7 };

/* Reads one number in two's complement, BITS at a time and lowest first. */
static bool read_number(const char *text, Range *unread, int64_t *number)
{
    int64_t value = 0;
    for (unsigned group = 0; group < MOST_GROUPS && unread->start < unread->stop; group++) {
        unsigned code = (unsigned char)text[unread->start++] - (unsigned)FIRST_CHARACTER;
        if (code >= 2 * MORE) {
            return false;
        }
        int64_t weight = INT64_C(1) << BITS * group;
        value += code % MORE * weight;
        if (code < MORE) {
            *number = code & SIGN ? value - MORE * weight : value;
            return true;
        }
    }
    return false;
}

bool decode_counts(Job *job, const char *text, Range unread, int64_t pixels, SpanList *list)
{
    int64_t position = 0;
    int64_t earlier[2] = {0, 0}; /* the last run of background, and of foreground */
    for (size_t run = 0; unread.start < unread.stop; run++) {
        int64_t length = 0;
        if (!read_number(text, &unread, &length) || !keep_going(job, 1)) {
            return false;
        }
        /* From the fourth on, a run is stored as its difference from the one two before. */
        length += run > 2 ? earlier[run % 2] : 0;
        if (length < 0 || length > pixels - position) {
            return false;
        }
        if (run % 2 && !add_span(list, (uint64_t)position, (uint64_t)(position + length))) {
            return false;
        }
        earlier[run % 2] = length;
        position += length;
    }
    return position == pixels;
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
