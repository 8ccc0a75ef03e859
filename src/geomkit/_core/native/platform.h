/* Everything that depends on the compiler or the processor. The other files are plain C11. */
#ifndef GEOMKIT_PLATFORM_H
#define GEOMKIT_PLATFORM_H

#include <float.h>
#include <stdbool.h>

#if defined(__FAST_MATH__) || (defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD == 2)
#error "The core must round each step to double, as NumPy does."
#endif

#if defined(__GNUC__) || defined(__clang__)

#define INLINE static inline __attribute__((always_inline))
/* A loop over pairs is vectorised only if the short loops inside it are gone. */
#define UNROLLED _Pragma("GCC unroll 8")
/* A short loop that is itself to be vectorised must not be unrolled first. */
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#define PREFETCH(address) __builtin_prefetch(address)

INLINE unsigned lowest_bit(unsigned bits)
{
    return (unsigned)__builtin_ctz(bits);
}

#else /* MSVC */

#include <intrin.h>
#pragma fp_contract(off)
#define INLINE static __forceinline
#define UNROLLED
#define NOT_UNROLLED
#define PREFETCH(address) ((void)(address))

INLINE unsigned lowest_bit(unsigned bits)
{
    unsigned long position;
    _BitScanForward(&position, bits);
    return position;
}

#endif

#ifdef __SANITIZE_ADDRESS__
#define SANITIZED true
#else
#define SANITIZED false
#endif

enum { CACHE_LINE = 64 };

/* Whether the AVX2 copies run. Set once at start-up, and by tests. */
extern bool avx2_enabled;

/* VECTORISED(name, body, (parameters), (arguments)) defines `void name(parameters)`. It runs the
 * INLINE function `body`, which is compiled once for each instruction set. */
#if defined(__x86_64__) && (defined(__GNUC__) || defined(__clang__))

#include <cpuid.h>

#define VECTORISED(name, body, parameters, arguments)                                              \
    __attribute__((target("avx2"))) static void name##_avx2 parameters                             \
    {                                                                                              \
        body arguments;                                                                            \
    }                                                                                              \
    __attribute__((noinline)) static void name##_baseline parameters                               \
    {                                                                                              \
        body arguments;                                                                            \
    }                                                                                              \
    void name parameters                                                                           \
    {                                                                                              \
        if (avx2_enabled) {                                                                        \
            name##_avx2 arguments;                                                                 \
        } else {                                                                                   \
            name##_baseline arguments;                                                             \
        }                                                                                          \
    }

/* Asks the processor itself, since `__builtin_cpu_supports` needs a runtime library. */
INLINE bool processor_has_avx2(void)
{
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE)) {
        return false;
    }
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    bool system_saves_wide_registers = (eax & 6) == 6;
    return system_saves_wide_registers && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (ebx & bit_AVX2);
}

#else

#define VECTORISED(name, body, parameters, arguments)                                              \
    void name parameters                                                                           \
    {                                                                                              \
        body arguments;                                                                            \
    }

INLINE bool processor_has_avx2(void)
{
    return false;
}

#endif

#endif
