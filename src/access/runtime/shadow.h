/* Where the shadow is, and how a hook marks it. access/layout.h has the design.
 *
 * This is compiled into programs, so a change needs a new GH_HOOKS_VERSION: the library refuses the hooks of
 * any other. It is installed beside the hooks' source, with what it includes. */
#ifndef GH_ACCESS_RUNTIME_SHADOW_H
#define GH_ACCESS_RUNTIME_SHADOW_H

#include "gate_x86.h"

#include <stddef.h>
#include <stdint.h>

enum {
    GH_HOOKS_VERSION = 3,
    GH_LINE_SHIFT = 6,
    GH_TILE_SHIFT = 18,
    GH_REGION_SHIFT = 30,
    GH_TILE_LINES = 1 << (GH_TILE_SHIFT - GH_LINE_SHIFT),
    GH_REGION_TILES = 1 << (GH_REGION_SHIFT - GH_TILE_SHIFT),
    GH_GATE_BYTES = 4,
    GH_AGE_NEVER = 0,
    GH_AGE_FRESH = 9,
};

/* All 0 while closed. While open, an access of 2 << n bytes stays within the line if the low byte of its
 * address is below `limits[n]`. So one comparison tells that the line is marked and that no other is touched.
 * A gate that is open wide also lets accesses into the next line pass, and then both lines are marked. */
union gh_gate {
    uint8_t limits[GH_GATE_BYTES];
    uint32_t word;
};

#ifdef __x86_64__
#define GH_SHADOW_GATES ((uintptr_t)GH_X86_GATES)
#define GH_ADDRESS_BITS 47
#else
#define GH_SHADOW_GATES ((uintptr_t)1 << 40)
#define GH_ADDRESS_BITS 48
#endif
#define GH_SHADOW_ENTRIES(shift) ((uintptr_t)1 << (GH_ADDRESS_BITS - (shift)))
#define GH_SHADOW_LINES (GH_SHADOW_GATES + GH_SHADOW_ENTRIES(GH_LINE_SHIFT) * GH_GATE_BYTES)
#define GH_SHADOW_TILES (GH_SHADOW_LINES + GH_SHADOW_ENTRIES(GH_LINE_SHIFT))
#define GH_SHADOW_REGIONS (GH_SHADOW_TILES + GH_SHADOW_ENTRIES(GH_TILE_SHIFT))
#define GH_SHADOW_END (GH_SHADOW_REGIONS + GH_SHADOW_ENTRIES(GH_REGION_SHIFT))

/* `line` is an address >> GH_LINE_SHIFT. */
static inline __attribute__((always_inline)) union gh_gate *gh_gate_of(uintptr_t line) {
    return (union gh_gate *)GH_SHADOW_GATES + line;
}

static inline __attribute__((always_inline)) uint32_t gh_open_gate(uintptr_t line) {
    enum { LINE_BYTES = 1 << GH_LINE_SHIFT };
    const union gh_gate from_start = {{LINE_BYTES - 1, LINE_BYTES - 3, LINE_BYTES - 7, LINE_BYTES - 15}};
    return from_start.word + (uint8_t)(line << GH_LINE_SHIFT) * 0x01010101U;
}

static inline __attribute__((always_inline)) void gh_make_fresh(uintptr_t line) {
    __atomic_store_n((uint8_t *)(GH_SHADOW_LINES + line), GH_AGE_FRESH, __ATOMIC_RELEASE);
    uint8_t *tile = (uint8_t *)(GH_SHADOW_TILES + line / GH_TILE_LINES);
    if (__builtin_expect(__atomic_load_n(tile, __ATOMIC_RELAXED) == GH_AGE_FRESH, 1))
        return;
    __atomic_store_n((uint8_t *)(GH_SHADOW_REGIONS + line / GH_TILE_LINES / GH_REGION_TILES), 1,
                     __ATOMIC_RELAXED);
    __atomic_store_n(tile, GH_AGE_FRESH, __ATOMIC_RELEASE);
}

/* It stores only what changes, so that threads which read the same data do not fight over its shadow. */
static inline __attribute__((always_inline)) void gh_mark_line(uintptr_t line) {
    if (gh_gate_of(line)->word != 0)
        return;
    __atomic_store_n(&gh_gate_of(line)->word, gh_open_gate(line), __ATOMIC_RELAXED);
    gh_make_fresh(line);
}

/* Marks `line` and the next, and opens the gate wide, so that a hot value which lies in both stays cheap. */
static inline __attribute__((always_inline)) void gh_mark_straddle(uintptr_t line) {
    uint8_t end = (uint8_t)((line + 1) << GH_LINE_SHIFT);
    uint32_t wide = (end != 0 ? end : UINT8_MAX) * 0x01010101U;
    if (gh_gate_of(line)->word == wide)
        return;
    __atomic_store_n(&gh_gate_of(line)->word, wide, __ATOMIC_RELAXED);
    gh_make_fresh(line);
    gh_make_fresh(line + 1);
}

static inline __attribute__((always_inline)) void gh_mark_range(uintptr_t address, size_t bytes) {
    if (bytes == 0)
        return;
    for (uintptr_t line = address >> GH_LINE_SHIFT; line <= (address + bytes - 1) >> GH_LINE_SHIFT; line++)
        gh_mark_line(line);
}

#endif
