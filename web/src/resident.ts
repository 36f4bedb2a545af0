// The section on resident memory: its parts stacked over time, and their split at the chosen moment.

import type uPlot from "uplot";
import {
    bytesAxis,
    chart,
    colour,
    countAxis,
    drawFlags,
    type Flag,
    FROM_ZERO,
    stepLine,
    timeAxis,
} from "./chart";
import type { Figure, Moment, Name, Page, Process, Ticks } from "./data";
import { bar, code, element, missing, note, partColour, section, swatch, table } from "./dom";
import { bytes, count, counted, duration, largest, percent } from "./format";
import { type History, splitHistory } from "./history";
import { momentName } from "./moments";

const SHARED_CURSOR = { sync: { key: "resident" } };

function flagsOf(process: Process, chosen: Moment): Flag[] {
    const flagOf = (moment: Moment) => ({
        x: moment.time_ms,
        label: momentName(moment),
        chosen: moment === chosen,
    });
    return [
        flagOf(chosen),
        ...process.moments.filter((moment) => moment.is_peak && moment !== chosen).map(flagOf),
        ...process.marks.map(({ time_ms, label }) => ({ x: time_ms, label, chosen: false })),
    ];
}

function explainTick(page: Page, ticks: Ticks, history: History, tick: number): Node[] {
    const row = (name: Node | string, value: string) => element("div", {}, element("span", {}, name), value);
    const parts = page.parts.flatMap(({ name, label }, part) => {
        const value = history.parts[part]?.[tick] ?? 0;
        const text = `${history.isEstimate(part, tick) ? "≈ " : ""}${bytes(Math.round(value))}`;
        return value > 0 ? [row(element("span", {}, swatch(partColour(name)), label), text)] : [];
    });
    return [
        element("b", {}, row(duration(ticks.time_ms[tick] ?? 0), bytes(ticks.total_bytes[tick] ?? null))),
        ...parts.reverse(),
        row("threads", count(ticks.threads[tick] ?? null)),
    ];
}

/** Each layer is the sum of its part and those below, and is painted over by the layers below. */
function layers(page: Page, history: History): { series: uPlot.Series; values: number[] }[] {
    const heapLast = [...page.parts.entries()].sort(
        ([a], [b]) => Number(a < page.heap_part_count) - Number(b < page.heap_part_count),
    );
    let below: number[] = [];
    return heapLast
        .map(([part, { name }]) => {
            const values = (history.parts[part] ?? []).map(
                (value, tick) => (value ?? 0) + (below[tick] ?? 0),
            );
            below = values;
            return {
                series: {
                    fill: colour(name) || colour("other_anonymous"),
                    width: 0,
                    points: { show: false },
                },
                values,
            };
        })
        .reverse();
}

function whatAClickDoes({ moments, moments_left_out, pid }: Process): string {
    const click = moments.length > 1 ? "Click for the nearest moment. " : "";
    if (moments_left_out > 0) {
        return `${click}To stay small, the page leaves out ${counted(moments_left_out, "moment")} of this process; glassheap report --pid ${pid} --at TIME shows any. `;
    }
    return click || "Only one moment of this process was stored. ";
}

function timeline(
    page: Page,
    process: Process,
    ticks: Ticks,
    chosen: Moment,
    choose: (moment: Moment) => void,
): Node[] {
    const history = splitHistory(page, ticks);
    const stacked = layers(page, history);
    const flags = flagsOf(process, chosen);
    const distance = (moment: Moment, time: number) => Math.abs(moment.time_ms - time);
    const shared = {
        scales: { x: { time: false }, y: FROM_ZERO },
        cursor: SHARED_CURSOR,
        onClick: (time: number) =>
            choose(process.moments.reduce((a, b) => (distance(b, time) < distance(a, time) ? b : a))),
    };
    const total: uPlot.Series = {
        stroke: colour("muted"),
        fill: colour("line"),
        width: 1,
        points: { show: false },
    };
    return [
        chart(
            {
                ...shared,
                label: `Resident memory over time, at most ${bytes(largest(ticks.total_bytes))}`,
                height: 250,
                padding: [24, 20, 0, 0],
                axes: [timeAxis(), bytesAxis()],
                series: [{}, total, ...stacked.map((layer) => layer.series)],
                hooks: { draw: [(plot) => drawFlags(plot, flags)] },
                explain: (tick) => explainTick(page, ticks, history, tick),
            },
            [ticks.time_ms, ticks.total_bytes, ...stacked.map((layer) => layer.values)],
        ),
        element(
            "div",
            { class: "threads" },
            element("span", {}, "threads"),
            chart(
                {
                    ...shared,
                    label: `Threads over time, at most ${largest(ticks.threads)}`,
                    height: 52,
                    padding: [8, 20, 8, 0],
                    axes: [{ show: false }, countAxis()],
                    series: [{}, stepLine(colour("accent"))],
                    explain: (tick) => [counted(ticks.threads[tick] ?? 0, "thread")],
                },
                [ticks.time_ms, ticks.threads],
            ),
        ),
        note(
            whatAClickDoes(process),
            "Drag to zoom, double-click to zoom out. ",
            "Between deep snapshots the heap's total is measured and its split is carried over.",
        ),
    ];
}

function partsTable(page: Page, { report }: Moment): HTMLElement {
    const parts: Record<string, Figure> = report.rss.parts;
    const value = (part: Name): Figure => parts[part.name] ?? null;
    const shown = page.parts.filter((part) => value(part)).sort((a, b) => (value(b) ?? 0) - (value(a) ?? 0));
    const most = largest(shown.map(value));
    return table(
        "Parts of resident memory",
        [
            {
                title: "Part",
                kind: "name",
                cell: (part) =>
                    element("span", { title: part.meaning }, swatch(partColour(part.name)), part.label),
            },
            { title: "Resident", kind: "number", cell: (part) => bytes(value(part)) },
            { title: "Share", kind: "number", cell: (part) => percent(value(part), report.rss.total) },
            {
                title: "",
                kind: "share",
                cell: (part) => bar([(value(part) ?? 0) / most, partColour(part.name)]),
            },
        ],
        shown,
    );
}

function glossary(page: Page): HTMLElement {
    return element(
        "details",
        {},
        element("summary", {}, "What the parts are"),
        ...page.parts.map(({ label, meaning }) => note(element("b", {}, label), `: ${meaning}`)),
    );
}

export function residentSection(
    page: Page,
    process: Process,
    moment: Moment,
    choose: (moment: Moment) => void,
): HTMLElement {
    const { ticks } = process;
    const noHistory =
        page.recording === null
            ? missing(
                  "This is one reading of a running process. To see it over time:",
                  `glassheap record ${process.pid}`,
              )
            : note(
                  "The process was read only once. For shorter ticks: ",
                  code("glassheap run --interval 10ms -- COMMAND"),
              );
    const overTime =
        ticks !== null && new Set(ticks.time_ms).size > 1
            ? timeline(page, process, ticks, moment, choose)
            : [noHistory];
    const ageMs = moment.report.deep_age_ms;
    const age = ageMs ? note(`The heap's split is carried over from ${duration(ageMs)} earlier.`) : null;
    return section(
        "resident",
        "Resident memory",
        element(
            "div",
            { class: "chart-and-key" },
            element("div", {}, ...overTime),
            element("div", {}, partsTable(page, moment), age, glossary(page)),
        ),
    );
}
