// The section on the working set: how much memory was touched in each period, for periods of several lengths.

import uPlot from "uplot";
import { bytesAxis, chart, colour, FROM_ZERO, stepLine, timeAxis } from "./chart";
import type { Moment, Series } from "./data";
import { bar, element, facts, missing, note, section, swatch, table } from "./dom";
import { bytes, count, counted, duration, largest, sum } from "./format";
import { missesPart } from "./misses";

const TITLE = "Working set";
const CURVE_COLOURS = [
    "heap_live",
    "stacks",
    "heap_pinned",
    "heap_metadata",
    "shadow",
    "cold",
    "heap_retained",
    "files",
];

function curveColour(index: number): string {
    return colour(CURVE_COLOURS[index % CURVE_COLOURS.length] ?? "accent");
}

/** Each period is a step that starts when the period did. */
function steps({ period_ms, samples, bytes: values }: Series): uPlot.AlignedData {
    const first = samples - values.length;
    const levels = [...values, values.at(-1) ?? 0];
    return [levels.map((_, i) => (first + i) * period_ms), levels];
}

function curves(all: Series[]): HTMLElement {
    const data = uPlot.join(all.map(steps));
    const explain = (index: number) =>
        all
            .flatMap((series, i) => {
                const period = Math.floor((data[0][index] ?? 0) / series.period_ms);
                const value = series.bytes[period - (series.samples - series.bytes.length)];
                const name = element("span", {}, swatch(curveColour(i)), `in ${duration(series.period_ms)}`);
                return value === undefined ? [] : [element("div", {}, name, bytes(value))];
            })
            .reverse();
    return chart(
        {
            label: "Bytes touched in each period, over time",
            height: 240,
            padding: [8, 20, 0, 0],
            scales: { x: { time: false }, y: FROM_ZERO },
            axes: [timeAxis(), bytesAxis()],
            series: [{}, ...all.map((_, i) => stepLine(curveColour(i)))],
            explain: (index) => [element("b", {}, duration(data[0][index] ?? 0)), ...explain(index)],
        },
        data,
    );
}

function byPeriod(all: Series[], totalBytes: number): HTMLElement {
    const mean = (series: Series) => Math.round(sum(series.bytes) / series.bytes.length);
    const paint = (series: Series) => curveColour(all.indexOf(series));
    const periods = (series: Series) =>
        series.wrapped
            ? `the last ${count(series.bytes.length)} of ${count(series.samples)}`
            : count(series.samples);
    return table(
        "Working set by period",
        [
            {
                title: "Period",
                kind: "name",
                cell: (series) => [swatch(paint(series)), duration(series.period_ms)],
            },
            { title: "Touched, mean", kind: "number", cell: (series) => bytes(mean(series)) },
            { title: "", kind: "share", cell: (series) => bar([mean(series) / totalBytes, paint(series)]) },
            { title: "Most", kind: "number", cell: (series) => bytes(largest(series.bytes)) },
            { title: "Periods", kind: "number", cell: periods },
        ],
        all,
    );
}

export function workingSetSection({ report }: Moment): HTMLElement {
    const set = report.working_set;
    if (!set) {
        return section(
            "working-set",
            TITLE,
            missing(
                "To count the cache lines that the program touches, build it this way and record it again:",
                "glassheap cc COMPILER ARGS...",
            ),
        );
    }
    const filled = set.series.filter((series) => series.bytes.length > 0);
    return section(
        "working-set",
        TITLE,
        facts([
            ["Touched since the start", bytes(set.total_bytes)],
            ["Counted in lines of", bytes(set.granularity)],
        ]),
        ...(filled.length > 0
            ? [curves(filled), byPeriod(filled, set.total_bytes)]
            : [note("No period had ended yet.")]),
        set.missed_periods > 0
            ? note(
                  `The sampler was too late for ${counted(set.missed_periods, "period")}, so some samples cover a longer time.`,
              )
            : null,
        set.misses && set.miss_curve
            ? missesPart(set.misses, set.miss_curve)
            : missing(
                  "To see how large a cache it needs, build it this way:",
                  "glassheap cc --misses COMPILER ARGS...",
              ),
    );
}
