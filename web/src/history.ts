// The parts of RSS at every tick. Only deep snapshots split the heap, so the ticks after one share their
// measured heap total out as it did.

import type { Figure, Page, Ticks } from "./data";

export interface History {
    /** By part, then by tick. */
    parts: Figure[][];
    isEstimate: (part: number, tick: number) => boolean;
}

export function splitHistory(page: Page, ticks: Ticks): History {
    const isDeep = (tick: number) => typeof ticks.parts[0]?.[tick] === "number";
    const hasShares = (tick: number) => isDeep(tick) && Boolean(ticks.heap_bytes[tick]);
    const carryOver = (values: Figure[]): Figure[] => {
        let source = values.findIndex((_, tick) => hasShares(tick));
        return values.map((value, tick) => {
            source = hasShares(tick) ? tick : source;
            const heapBytes = ticks.heap_bytes[tick] ?? null;
            if (value !== null || heapBytes === null || source < 0) {
                return value;
            }
            return (heapBytes * (values[source] ?? 0)) / (ticks.heap_bytes[source] ?? 1);
        });
    };
    return {
        parts: ticks.parts.map((values, part) => (part < page.heap_part_count ? carryOver(values) : values)),
        isEstimate: (part, tick) => part < page.heap_part_count && !isDeep(tick),
    };
}
