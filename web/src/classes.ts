// The section on size classes: what each holds, and what became of its free pages.

import type { Moment, Page, Process, SizeClass } from "./data";
import {
    bar,
    type Child,
    type Column,
    element,
    longTable,
    missing,
    note,
    partColour,
    section,
    swatch,
} from "./dom";
import { bytes, count, duration, largest, sum } from "./format";
import { byTime } from "./moments";

const FIRST_ROWS = 10;

function className({ size, is_runs }: SizeClass): string {
    return is_runs ? `runs ≤ ${bytes(size)}` : bytes(size);
}

function residentBar(sizeClass: SizeClass, mostBytes: number): HTMLElement {
    const pinned = sizeClass.pinned_bytes ?? 0;
    const retained = sizeClass.retained_bytes ?? 0;
    const inUse = Math.max((sizeClass.resident_bytes ?? 0) - pinned - retained, 0);
    return bar(
        [inUse / mostBytes, partColour("heap_live")],
        [pinned / mostBytes, partColour("heap_pinned")],
        [retained / mostBytes, partColour("heap_retained")],
    );
}

/** One bar for each moment: the bytes that were released since the moment before. */
function releaseHistory(sizeClass: SizeClass, moments: Moment[]): Child {
    let before = 0;
    const steps = moments.map(({ time_ms, report }) => {
        const total =
            report.heap?.classes.find((other) => other.size === sizeClass.size)?.released_bytes ?? before;
        const released = total - before;
        before = total;
        return { released, title: `${bytes(released)} by ${duration(time_ms)}` };
    });
    const most = largest(steps.map((step) => step.released));
    const label = steps.map((step) => step.title).join(", ");
    return most === 0
        ? null
        : element(
              "span",
              { class: "spark", role: "img", "aria-label": label },
              ...steps.map(({ released, title }) =>
                  element("span", { title, style: `height: ${(100 * released) / most}%` }),
              ),
          );
}

function lastRelease({ last_release_ms_ago, last_released_bytes }: SizeClass): string {
    return last_release_ms_ago === null
        ? "never"
        : `${bytes(last_released_bytes)}, ${duration(last_release_ms_ago)} ago`;
}

function skipped(page: Page, { releases_skipped }: SizeClass): Child[] {
    return page.skip_reasons
        .filter(({ name }) => releases_skipped[name])
        .map(({ name, meaning }) =>
            element("div", { title: meaning }, `${count(releases_skipped[name] ?? 0)} ${name}`),
        );
}

function columns(page: Page, process: Process, mostBytes: number): Column<SizeClass>[] {
    const moments = byTime(process.moments);
    const done = (row: SizeClass) => (row.releases_attempted ?? 0) - sum(Object.values(row.releases_skipped));
    return [
        { title: "Slot", kind: "name", cell: className },
        { title: "Live blocks", kind: "number", cell: (row) => count(row.live_blocks) },
        { title: "Resident", kind: "number", cell: (row) => bytes(row.resident_bytes) },
        { title: "", kind: "share", cell: (row) => residentBar(row, mostBytes) },
        {
            title: "Releases",
            kind: "number",
            cell: (row) => `${count(done(row))} of ${count(row.releases_attempted)}`,
        },
        { title: "Skipped", kind: "name", cell: (row) => skipped(page, row) },
        { title: "Last release", kind: "name", cell: lastRelease },
        { title: "Released over the run", kind: "wide", cell: (row) => releaseHistory(row, moments) },
    ];
}

export function classesSection(page: Page, process: Process, { report }: Moment): HTMLElement {
    const title = "Size classes";
    if (report.heap === null) {
        return section(
            "classes",
            title,
            missing(
                "Size classes belong to glassheap's allocator. Run the program on it:",
                "glassheap run -- COMMAND",
            ),
        );
    }
    const used = report.heap.classes
        .filter(
            (row) =>
                Boolean(row.resident_bytes) || Boolean(row.live_blocks) || (row.releases_attempted ?? 0) > 0,
        )
        .sort((a, b) => (b.resident_bytes ?? 0) - (a.resident_bytes ?? 0));
    const key = (part: string, label: string) => element("span", {}, swatch(partColour(part)), label);
    const reasons = page.skip_reasons.filter(({ name }) => used.some((row) => row.releases_skipped[name]));
    return section(
        "classes",
        title,
        element(
            "p",
            { class: "note legend" },
            key("heap_live", "slots in use"),
            key("heap_pinned", "pinned"),
            key("heap_retained", "retained"),
        ),
        longTable(
            title,
            columns(page, process, largest(used.map((row) => row.resident_bytes))),
            used,
            FIRST_ROWS,
        ),
        ...reasons.map(({ name, meaning }) => note(element("b", {}, name), `: ${meaning}.`)),
    );
}
