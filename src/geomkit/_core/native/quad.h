/* The corners of one quad. */
#ifndef GEOMKIT_QUAD_H
#define GEOMKIT_QUAD_H

#include "envelope.h"

enum { CORNERS = 4 };

typedef struct {
    double x[CORNERS], y[CORNERS];
} Quad;

INLINE int next(int corner)
{
    return (corner + 1) % CORNERS;
}

/* Reads x and y in turn, `step` doubles apart. */
INLINE Quad read_quad(const double *values, size_t step)
{
    Quad quad;
    UNROLLED
    for (size_t corner = 0; corner < CORNERS; corner++) {
        quad.x[corner] = values[2 * corner * step];
        quad.y[corner] = values[(2 * corner + 1) * step];
    }
    return quad;
}

/* The cross product of the edge that leaves corner `a` and the edge after it. */
INLINE double turn(const Quad *quad, int a)
{
    int b = next(a);
    int c = next(b);
    return (quad->x[b] - quad->x[a]) * (quad->y[c] - quad->y[b]) -
           (quad->y[b] - quad->y[a]) * (quad->x[c] - quad->x[b]);
}

#endif
