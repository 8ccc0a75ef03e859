/* Everything that depends on the compiler or the processor. The other files are plain C11. */
#ifndef GEOMKIT_PLATFORM_H
#define GEOMKIT_PLATFORM_H

#include <float.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || (defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD == 2)
#error "The core must round each step to double, as NumPy does."
#endif

#if defined(__GNUC__) || defined(__clang__)

#define INLINE static inline __attribute__((always_inline))
/* A loop over pairs is vectorised only if the short loops inside it are gone. */
#define UNROLLED _Pragma("GCC unroll 8")
#define FULLY_UNROLLED _Pragma("GCC unroll 32")
/* A short loop that is itself to be vectorised must not be unrolled first. */
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#define PREFETCH(address) __builtin_prefetch(address)

INLINE unsigned lowest_bit(uint64_t bits)
{
    return (unsigned)__builtin_ctzll(bits);
}

#else /* MSVC */

#include <intrin.h>
#pragma fp_contract(off)
#define INLINE static __forceinline
#define UNROLLED
#define FULLY_UNROLLED
#define NOT_UNROLLED
#define PREFETCH(address) ((void)(address))

INLINE unsigned lowest_bit(uint64_t bits)
{
    unsigned long position;
    unsigned skipped = (uint32_t)bits ? 0 : 32; /* 32-bit processors cannot scan all at once */
    _BitScanForward(&position, (uint32_t)(bits >> skipped));
    return skipped + position;
}

#endif

#ifdef __SANITIZE_ADDRESS__
#define SANITIZED true
#else
#define SANITIZED false
#endif

enum { CACHE_LINE = 64 };

typedef enum { BASELINE, AVX2, AVX512, INSTRUCTION_SET_COUNT } InstructionSet;

/* Which copies run. Set once at start-up, and by tests. */
extern InstructionSet instruction_set;

/* VECTORISED(name, widest, body, (parameters), (arguments)) defines `void name(parameters)`. It
 * runs the INLINE function `body`, which is compiled for each instruction set up to `widest`.
 * AVX-512 pays only on long arithmetic. */
#if defined(__x86_64__) && (defined(__GNUC__) || defined(__clang__))

#include <cpuid.h>

#define COPY_FOR(attribute, name, body, parameters, arguments)                                     \
    __attribute__((attribute)) static void name parameters                                         \
    {                                                                                              \
        body arguments;                                                                            \
    }

#define VECTORISED(name, widest, body, parameters, arguments)                                      \
    COPY_FOR(noinline, name##_baseline, body, parameters, arguments)                               \
    COPY_FOR(target("avx2"), name##_avx2, body, parameters, arguments)                             \
    COPY_FOR(target("avx512f,avx512dq,avx512vl"), name##_avx512, body, parameters, arguments)      \
    void name parameters                                                                           \
    {                                                                                              \
        if (instruction_set == AVX512 && (widest) == AVX512) {                                     \
            name##_avx512 arguments;                                                               \
        } else if (instruction_set >= AVX2) {                                                      \
            name##_avx2 arguments;                                                                 \
        } else {                                                                                   \
            name##_baseline arguments;                                                             \
        }                                                                                          \
    }

/* Asks the processor itself, since `__builtin_cpu_supports` needs a runtime library. */
INLINE InstructionSet best_instruction_set(void)
{
    enum { AVX2_REGISTERS = 0x06, AVX512_REGISTERS = 0xE6 };
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE)) {
        return BASELINE;
    }
    unsigned saved_by_system = 0;
    __asm__ volatile("xgetbv" : "=a"(saved_by_system), "=d"(edx) : "c"(0));
    if ((saved_by_system & AVX2_REGISTERS) != AVX2_REGISTERS ||
        !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_AVX2)) {
        return BASELINE;
    }
    /* VBMI2 goes unused, but the older processors that lack it lower their clock for AVX-512. */
    bool has_avx512 = (ebx & bit_AVX512F) && (ebx & bit_AVX512DQ) && (ebx & bit_AVX512VL) &&
                      (ecx & bit_AVX512VBMI2);
    return has_avx512 && (saved_by_system & AVX512_REGISTERS) == AVX512_REGISTERS ? AVX512 : AVX2;
}

#else

#define VECTORISED(name, widest, body, parameters, arguments)                                      \
    void name parameters                                                                           \
    {                                                                                              \
        body arguments;                                                                            \
    }

INLINE InstructionSet best_instruction_set(void)
{
    return BASELINE;
}

#endif

#endif
