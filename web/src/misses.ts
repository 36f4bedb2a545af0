// The part of the working set's section on cache misses: the curve, and the sites that miss.

import type uPlot from "uplot";
import { chart, colour, logBytesAxis, percentAxis, stepLine } from "./chart";
import type { MissPoint, Misses, MissSite } from "./data";
import { bar, choices, element, facts, fill, longTable, note, partColour } from "./dom";
import { bytes, count, percent, sum } from "./format";

const FIRST_SITES = 10;
const FIRST_CACHE_BYTES = 32 * 1024;
const OFFERED_CACHE_BYTES = [FIRST_CACHE_BYTES, 2 ** 18, 2 ** 20, 2 ** 23, 2 ** 25];

function ratio(value: number): string {
    return `${Number((100 * value).toPrecision(3))}%`;
}

/** It goes on to the next power of two, to show that it has become flat. */
function curve({ steps }: Misses): HTMLElement {
    const last = steps.at(-1) ?? { cache_bytes: 4096, miss_ratio: 0 };
    const end = 2 ** Math.ceil(Math.log2(last.cache_bytes) + 0.5);
    const points = [...steps, { cache_bytes: end, miss_ratio: last.miss_ratio }];
    const data: uPlot.AlignedData = [
        points.map((point) => Math.log2(point.cache_bytes)),
        points.map((point) => point.miss_ratio),
    ];
    return chart(
        {
            label: "The share of accesses that miss, by the size of the cache",
            height: 240,
            padding: [8, 28, 0, 0],
            scales: { x: { time: false }, y: { range: (_, __, most) => [0, Math.max(most, 1e-4) * 1.08] } },
            axes: [logBytesAxis(), percentAxis()],
            series: [{}, stepLine(colour("heap_live"))],
            explain: (index) => [
                element("b", {}, bytes(points[index]?.cache_bytes ?? 0)),
                element("div", {}, `${ratio(points[index]?.miss_ratio ?? 0)} of accesses miss`),
            ],
        },
        data,
    );
}

function siteTable(sites: MissSite[], point: number): HTMLElement {
    const missesOf = (site: MissSite) => site.misses[point] ?? 0;
    const all = sum(sites.map(missesOf));
    return longTable(
        "Misses by allocation site",
        [
            { title: "Allocated at", kind: "name", cell: (site) => site.name },
            { title: "Misses", kind: "number", cell: (site) => count(missesOf(site)) },
            {
                title: "",
                kind: "share",
                cell: (site) => bar([missesOf(site) / all, partColour("heap_live")]),
            },
            { title: "Of all misses", kind: "number", cell: (site) => percent(missesOf(site), all) },
            { title: "Accesses", kind: "number wide", cell: (site) => count(site.accesses) },
            { title: "Touched", kind: "number", cell: (site) => bytes(site.touched_bytes) },
        ],
        [...sites].sort((a, b) => missesOf(b) - missesOf(a)),
        FIRST_SITES,
    );
}

function bySite(sites: MissSite[], points: MissPoint[]): HTMLElement[] {
    const holder = element("div");
    const show = (size: string) => {
        const point = points.findIndex(({ cache_bytes }) => cache_bytes === Number(size));
        fill(holder, siteTable(sites, point));
    };
    const sizes = OFFERED_CACHE_BYTES.map((size): [string, string] => [String(size), bytes(size)]);
    show(String(FIRST_CACHE_BYTES));
    return [choices("Size of the cache", sizes, String(FIRST_CACHE_BYTES), show), holder];
}

export function missesPart(misses: Misses, points: MissPoint[]): HTMLElement {
    return element(
        "div",
        { id: "misses" },
        element("h3", {}, "Cache misses"),
        facts([
            ...misses.cache_for.map(({ hit_ratio, cache_bytes }): [string, string] => [
                `${ratio(hit_ratio)} of accesses hit in`,
                cache_bytes === null ? "no cache" : bytes(cache_bytes),
            ]),
            ["First touches, which always miss", ratio(Math.min(misses.first_touches / misses.accesses, 1))],
        ]),
        curve(misses),
        note(`For a fully associative LRU cache of 64-byte lines, from ${count(misses.samples)} samples.`),
        ...(misses.sites === null ? [] : bySite(misses.sites, points)),
    );
}
