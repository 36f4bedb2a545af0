// The section on a scan: what is lost, and who holds the rest.

import type { Holder, Leaks, LostGroup, Moment } from "./data";
import {
    bar,
    type Child,
    code,
    element,
    facts,
    longTable,
    note,
    partColour,
    section,
    shortened,
} from "./dom";
import { bytes, count, duration, percent, sum } from "./format";

const FIRST_ROWS = 8;
const MAP_LEVELS = 6;
const OPEN_LEVELS = 3;
/** Of the live heap. A narrower box would not be seen. */
const LEAST_SHARE = 0.003;
const LOST_COLOUR = "var(--flame-grew)";

function lostKind({ type, size }: LostGroup): string {
    if (size === null) {
        return type ?? "blocks of several sizes";
    }
    return type === null ? `${count(size)}-byte blocks` : `${type} (${count(size)} bytes)`;
}

interface Box {
    name: string;
    site_name: string | null;
    bytes: number | null;
    children: Box[];
}

/** Each box is as wide as what it retains, and what it holds lies below it. */
function drawBox(box: Box, parentBytes: number, liveBytes: number, colour: string, level: number): Child {
    const size = box.bytes ?? 0;
    if (size < liveBytes * LEAST_SHARE || level === MAP_LEVELS) {
        return null;
    }
    const from = box.site_name === null ? "" : `, from ${box.site_name}`;
    const title = `${box.name}${from}: ${bytes(size)} (${percent(size, liveBytes)})`;
    return element(
        "div",
        { style: `width: ${(100 * size) / parentBytes}%` },
        element(
            "span",
            { title, style: `background: ${colour}` },
            element("b", {}, bytes(size)),
            ` ${box.name}${from}`,
        ),
        element(
            "div",
            {},
            ...box.children.map((child) => drawBox(child, size, liveBytes, colour, level + 1)),
        ),
    );
}

function holderMap(leaks: Leaks, holders: Holder[], liveBytes: number): HTMLElement {
    const lost: Box = {
        name: "lost",
        site_name: null,
        bytes: leaks.lost_bytes,
        children: leaks.groups.map((group) => ({ ...group, name: lostKind(group), children: [] })),
    };
    const colourOf = (index: number) =>
        `hsl(${150 + ((index * 47) % 140)} var(--flame-saturation) var(--flame-lightness))`;
    return element(
        "div",
        { class: "holder-map", role: "img", "aria-label": "The live heap, by who holds it" },
        drawBox(lost, liveBytes, liveBytes, LOST_COLOUR, 0),
        ...holders.map((holder, i) => drawBox(holder, liveBytes, liveBytes, colourOf(i), 0)),
    );
}

function holderRow(holder: Holder, liveBytes: number, level: number): HTMLElement {
    const share = (holder.bytes ?? 0) / liveBytes;
    const cells = [
        element(
            "span",
            { class: "holder-name", style: `padding-left: ${16 * level}px` },
            element("b", {}, holder.name),
            holder.site_name === null ? null : ` from ${holder.site_name}`,
        ),
        element("span", { class: "wide" }, bar([share, partColour("heap_live")])),
        element("span", { class: "number" }, bytes(holder.bytes)),
        element("span", { class: "number wide" }, count(holder.blocks)),
    ];
    if (holder.children.length === 0) {
        return element("div", { class: "holder" }, ...cells);
    }
    const row = element("details", {}, element("summary", { class: "holder" }, ...cells));
    // A large tree is built only as far as it is opened.
    const addChildren = () => {
        if (row.open && row.children.length === 1) {
            row.append(holderRows(holder.children, liveBytes, level + 1));
        }
    };
    row.open = level < OPEN_LEVELS && share >= 0.05;
    row.addEventListener("toggle", addChildren);
    addChildren();
    return row;
}

function holderRows(holders: Holder[], liveBytes: number, level: number): HTMLElement {
    return shortened(holders, FIRST_ROWS, (shown) =>
        shown.map((holder) => holderRow(holder, liveBytes, level)),
    );
}

function lostTable(groups: LostGroup[]): HTMLElement {
    const hanging = (group: LostGroup) => (group.bytes ?? 0) - (group.dropped_bytes ?? 0);
    return longTable(
        "Lost blocks",
        [
            { title: "Lost", kind: "path", cell: lostKind },
            { title: "Allocated in", kind: "path", cell: (group) => group.site_name ?? "not known" },
            { title: "Bytes", kind: "number", cell: (group) => bytes(group.bytes) },
            { title: "Blocks", kind: "number", cell: (group) => count(group.blocks) },
            { title: "Dropped", kind: "number wide", cell: (group) => bytes(group.dropped_bytes) },
            { title: "Hanging off others", kind: "number wide", cell: (group) => bytes(hanging(group)) },
        ],
        groups,
        FIRST_ROWS,
    );
}

function doubt(figure: number | null, how: string): Child {
    return figure ? note(`${bytes(figure)} is reached only through ${how}.`) : null;
}

export function leaksSection({ report: { leaks, holders }, time_ms }: Moment): HTMLElement | null {
    if (leaks === null || holders === null) {
        return null;
    }
    const liveBytes = Math.max(
        sum([leaks.lost_bytes, leaks.reachable_bytes]),
        sum(holders.map((each) => each.bytes)),
        1,
    );
    const figures: [string, string][] = [
        ["Lost", bytes(leaks.lost_bytes)],
        ["Lost blocks", count(leaks.lost_blocks)],
        ["Reachable", bytes(leaks.reachable_bytes)],
    ];
    if (leaks.paused_ms !== null) {
        figures.push(["Stopped for", duration(leaks.paused_ms)]);
    }
    const titles = ["Holder", "", "Retained", "Blocks"];
    const kinds = ["", "wide", "number", "number wide"];
    return section(
        "leaks",
        "What is lost, and who holds the rest",
        leaks.incomplete === null
            ? null
            : element("p", { class: "problem" }, `The scan is incomplete: ${leaks.incomplete}.`),
        leaks.moment === null || leaks.moment.time_ms === time_ms
            ? null
            : note(`From the last scan, ${duration(leaks.moment.time_ms)} in.`),
        facts(figures),
        holderMap(leaks, holders, liveBytes),
        leaks.groups.length === 0 ? null : lostTable(leaks.groups),
        holders.length === 0
            ? null
            : element(
                  "div",
                  { class: "holders" },
                  element(
                      "div",
                      { class: "holder note" },
                      ...titles.map((title, i) => element("span", { class: kinds[i] ?? "" }, title)),
                  ),
                  holderRows(holders, liveBytes, 0),
              ),
        doubt(leaks.dead_stack_bytes, "the unused part of a stack, and so may be lost too"),
        doubt(
            leaks.interior_bytes,
            "pointers into the middle of a block. That is usual for pools and blocks with a header, " +
                "but can hide a loss",
        ),
        leaks.groups.some(({ site }) => site === null)
            ? note(
                  "To name the site of every lost block: ",
                  code("glassheap run --leaks --sample-bytes 1 -- COMMAND"),
              )
            : null,
    );
}
