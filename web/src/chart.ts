// What the page's uPlot charts share: colours from the style sheet, axes in bytes and time, and sizing.

import uPlot from "uplot";
import { addDrawing, element } from "./dom";
import { bytes, duration } from "./format";

const FONT = "12px system-ui, sans-serif";
const AXIS_PIXELS = 66;
const DOUBLE_CLICK_MS = 400;
const MINUTE = 60_000;
const TIME_STEPS_MS = [
    1,
    2,
    5,
    10,
    20,
    50,
    100,
    200,
    500,
    1000,
    2000,
    5000,
    10_000,
    15_000,
    30_000,
    ...[1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720].map((minutes) => minutes * MINUTE),
    ...[1, 2, 7, 14, 28, 112, 448, 1792].map((days) => days * 1440 * MINUTE),
];
const POWERS_OF_TWO = Array.from({ length: 60 }, (_, power) => 2 ** power);

/** A canvas cannot take var(), so this gives a colour's present value. */
export function colour(name: string): string {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function axis(options: uPlot.Axis): uPlot.Axis {
    return {
        font: FONT,
        stroke: colour("muted"),
        ticks: { show: false },
        grid: { stroke: colour("line"), width: 1 },
        ...options,
    };
}

export function timeAxis(): uPlot.Axis {
    const label = (ms: number) => (ms === 0 ? "0" : duration(ms));
    return axis({ size: 28, space: 70, incrs: TIME_STEPS_MS, values: (_, splits) => splits.map(label) });
}

export function bytesAxis(): uPlot.Axis {
    return axis({ size: AXIS_PIXELS, incrs: POWERS_OF_TWO, values: (_, splits) => splits.map(bytes) });
}

/** For values that are logarithms of bytes, to base 2. */
export function logBytesAxis(): uPlot.Axis {
    const label = (power: number) => bytes(2 ** power);
    return axis({ size: 28, space: 64, incrs: [1, 2, 4, 8, 16], values: (_, splits) => splits.map(label) });
}

export function percentAxis(): uPlot.Axis {
    const label = (ratio: number) => `${Number((100 * ratio).toPrecision(3))}%`;
    return axis({ size: AXIS_PIXELS, values: (_, splits) => splits.map(label) });
}

export function countAxis(): uPlot.Axis {
    return axis({ size: AXIS_PIXELS, space: 16, incrs: POWERS_OF_TWO });
}

/** A line that holds each value until the next. */
export function stepLine(stroke: string): uPlot.Series {
    return { stroke, width: 1.5, points: { show: false }, paths: uPlot.paths.stepped?.({ align: 1 }) };
}

export const FROM_ZERO: uPlot.Scale = { range: (_, __, highest) => [0, Math.max(highest, 1) * 1.08] };

export interface ChartOptions extends Omit<uPlot.Options, "width"> {
    label: string;
    /** The content of the box that follows the pointer. */
    explain: (index: number) => (Node | string)[];
    onClick?: (x: number) => void;
}

function follow(plot: uPlot, tip: HTMLElement, explain: ChartOptions["explain"]): void {
    const { idx, left = -1 } = plot.cursor;
    tip.hidden = typeof idx !== "number" || left < 0 || !plot.over.matches(":hover");
    if (typeof idx === "number" && !tip.hidden) {
        tip.replaceChildren(...explain(idx));
        const fitsRight = left + tip.offsetWidth + 16 < plot.over.clientWidth;
        tip.style.left = `${fitsRight ? left + 12 : Math.max(left - tip.offsetWidth - 12, -AXIS_PIXELS)}px`;
    }
}

export function chart(
    { label, explain, onClick, ...options }: ChartOptions,
    data: uPlot.AlignedData,
): HTMLElement {
    const holder = element("div", {
        role: "img",
        "aria-label": label,
        style: `min-height: ${options.height}px`,
    });
    const tip = element("div", { class: "tip", hidden: "" });
    let plot: uPlot | null = null;
    const create = (width: number) => {
        const made = new uPlot(
            {
                width,
                legend: { show: false },
                ...options,
                cursor: { y: false, points: { show: false }, ...options.cursor },
                hooks: { ...options.hooks, setCursor: [(self) => follow(self, tip, explain)] },
            },
            data,
            holder,
        );
        made.over.append(tip);
        // A double click zooms out, and begins with a click that must do nothing.
        let pending = 0;
        made.over.addEventListener("click", (event) => {
            const x = made.posToVal(event.offsetX, "x");
            clearTimeout(pending);
            if (event.detail < 2) {
                pending = window.setTimeout(() => onClick?.(x), DOUBLE_CLICK_MS);
            }
        });
        return made;
    };
    addDrawing(holder, {
        draw: (width) => {
            plot?.setSize({ width, height: options.height });
            plot ??= create(width);
        },
        destroy: () => plot?.destroy(),
    });
    return holder;
}

export interface Flag {
    x: number;
    label: string;
    chosen: boolean;
}

/** Vertical lines, with as many of their labels above the chart as fit. Earlier flags get room first. */
export function drawFlags(plot: uPlot, flags: Flag[]): void {
    const { ctx, bbox } = plot;
    const scale = uPlot.pxRatio;
    const taken: [number, number][] = [];
    ctx.save();
    ctx.textAlign = "left";
    ctx.textBaseline = "bottom";
    for (const { x, label, chosen } of flags) {
        const at = Math.round(plot.valToPos(x, "x", true));
        if (at < bbox.left - 1 || at > bbox.left + bbox.width + 1) {
            continue;
        }
        ctx.strokeStyle = ctx.fillStyle = colour(chosen ? "text" : "muted");
        ctx.font = `${chosen ? "600 " : ""}${12 * scale}px system-ui, sans-serif`;
        ctx.lineWidth = (chosen ? 2 : 1) * scale;
        ctx.setLineDash(chosen ? [] : [3 * scale, 3 * scale]);
        ctx.beginPath();
        ctx.moveTo(at, bbox.top - 3 * scale);
        ctx.lineTo(at, bbox.top + bbox.height);
        ctx.stroke();
        const text = label.length > 28 ? `${label.slice(0, 27)}…` : label;
        const width = ctx.measureText(text).width;
        const left = Math.max(0, Math.min(at - width / 2, ctx.canvas.width - width));
        if (taken.every(([start, end]) => left > end + 8 * scale || left + width < start - 8 * scale)) {
            taken.push([left, left + width]);
            ctx.fillText(text, left, bbox.top - 5 * scale);
        }
    }
    ctx.restore();
}
