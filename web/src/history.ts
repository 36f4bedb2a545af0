// The parts of RSS at every tick. Only deep snapshots split the heap, so between two of them each part's share
// of the measured heap total is interpolated.

import type { Figure, Page, Ticks } from "./data";
import { sum } from "./format";

export interface History {
    /** By part, then by tick. */
    parts: Figure[][];
    isEstimate: (part: number, tick: number) => boolean;
}

export function splitHistory(page: Page, ticks: Ticks): History {
    const heapParts = ticks.parts.slice(0, page.heap_part_count);
    const isDeep = (tick: number) => typeof heapParts[0]?.[tick] === "number";
    const deepTicks = [...ticks.time_ms.keys()].filter(
        (tick) => isDeep(tick) && Boolean(ticks.heap_bytes[tick]),
    );
    const time = (tick: number) => ticks.time_ms[tick] ?? 0;

    const fillIn = (values: Figure[]): Figure[] => {
        const share = (tick: number) =>
            (values[tick] ?? 0) / sum(heapParts.map((part) => part[tick] ?? 0)) || 0;
        let next = 0;
        return values.map((value, tick) => {
            next += Number(deepTicks[next] === tick);
            const before = deepTicks[next - 1] ?? deepTicks[next];
            const after = deepTicks[next] ?? before;
            const heapBytes = ticks.heap_bytes[tick] ?? null;
            if (value !== null || heapBytes === null || before === undefined || after === undefined) {
                return value;
            }
            const progress =
                time(after) > time(before) ? (time(tick) - time(before)) / (time(after) - time(before)) : 0;
            return heapBytes * (share(before) + (share(after) - share(before)) * progress);
        });
    };
    return {
        parts: ticks.parts.map((values, part) => (part < page.heap_part_count ? fillIn(values) : values)),
        isEstimate: (part, tick) => part < page.heap_part_count && !isDeep(tick),
    };
}
