// What a moment is called.

import type { Moment } from "./data";
import { duration } from "./format";

/** A core tells neither its age nor what was resident. */
export function isOfCore({ report }: Moment): boolean {
    return report.rss.total === null;
}

export function momentName({ label, is_peak, is_end, time_ms }: Moment): string {
    const names = [label, is_peak ? "peak" : null, is_end ? "end" : null].filter((name) => name !== null);
    return names.length > 0 ? names.join(", ") : duration(time_ms);
}

/** To follow "412 MiB resident". */
export function momentPhrase({ label, is_peak, is_end, time_ms }: Moment): string {
    const time = `${duration(time_ms)} in`;
    // The only reading of a recording, as `leaks -o` makes it, says nothing of a peak or of the process's age.
    if (label !== null && is_end && time_ms === 0) {
        return `at “${label}”`;
    }
    if (label !== null) {
        return `at “${label}”${is_peak ? ", its peak" : ""}, ${time}`;
    }
    return is_peak || is_end ? `at its ${is_peak ? "peak" : "end"}, ${time}` : time;
}

export function byTime(moments: Moment[]): Moment[] {
    return [...moments].sort((a, b) => a.time_ms - b.time_ms);
}
