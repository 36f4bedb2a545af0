// The flame graph. It draws only the boxes that are wide enough to see, and makes the tree again on each zoom.

import flamegraph from "d3-flame-graph";
import type { HierarchyNode } from "d3-hierarchy";
import { select } from "d3-selection";
import { addDrawing, button, element, fill } from "./dom";
import type { Box } from "./flame_tree";
import { bytes, change, counted, percent, sum } from "./format";
import type { Matches, Stacks } from "./stacks";

const ROW_PIXELS = 21;
const NARROWEST_PIXELS = 3;
const MOST_BOXES = 1200;
const HINT = "Click a box to zoom. With the keyboard: arrows move, Enter zooms, Escape zooms out.";

/** What d3-flame-graph takes. Without a box, it stands for the boxes that are too narrow to draw. */
interface Shape {
    name: string;
    value: number;
    children: Shape[];
    box: Box | null;
    fade?: boolean;
}

function shapeOf(box: Box): Shape {
    return { name: box.name, value: box.bytes, children: [], box };
}

/** Takes the widest boxes first, so that a graph that reaches MOST_BOXES loses only its thinnest. */
function visibleShapes(zoomed: Box, width: number): { top: Shape; rows: number } {
    const leastBytes = (zoomed.bytes * NARROWEST_PIXELS) / width;
    let top = shapeOf(zoomed);
    let deepest = zoomed.depth;
    const waiting: [Box, Shape][] = [[zoomed, top]];
    for (let drawn = 0, next = waiting.pop(); next !== undefined; next = waiting.pop()) {
        const [box, shape] = next;
        const wide = box.children.filter((child) => child.bytes >= leastBytes && drawn++ < MOST_BOXES);
        for (const child of wide) {
            const childShape = shapeOf(child);
            shape.children.push(childShape);
            waiting.push([child, childShape]);
        }
        const narrow = box.children.slice(wide.length);
        const value = sum(narrow.map((child) => child.bytes));
        if (value >= leastBytes) {
            shape.children.push({
                name: counted(narrow.length, "more function"),
                value,
                children: [],
                box: null,
            });
        }
        deepest = Math.max(deepest, box.depth + Number(shape.children.length > 0));
        waiting.sort(([a], [b]) => a.bytes - b.bytes);
    }
    for (let above = zoomed.parent; above !== null; above = above.parent) {
        top = { ...shapeOf(above), children: [top], fade: true };
    }
    return { top, rows: deepest + 1 };
}

function hash(text: string): number {
    let value = 0;
    for (let i = 0; i < text.length; i++) {
        value = (Math.imul(value, 31) + text.charCodeAt(i)) >>> 0;
    }
    return value;
}

export class Flame {
    private readonly graph = element("div", {
        class: "flame",
        tabindex: "0",
        role: "application",
        "aria-label": `Flame graph. ${HINT}`,
    });

    private readonly status = element("p", { class: "flame-status", "aria-live": "polite" }, HINT);
    private readonly zoomOut = button("Zoom out", () => this.zoom(this.root));
    readonly element = element(
        "div",
        {},
        element("div", { class: "flame-bar" }, this.status, this.zoomOut),
        this.graph,
    );
    zoomed: Box;
    private cursor: Box;
    private readonly drawn = new Map<Box, SVGGElement>();

    constructor(
        private readonly stacks: Stacks,
        private readonly root: Box,
        zoomed: Box,
        private readonly matches: Matches | null,
        private readonly onZoom: () => void,
    ) {
        this.zoomed = this.cursor = zoomed;
        // Captured, so that the library's own zoom never runs.
        this.graph.addEventListener(
            "click",
            (event) => {
                event.stopPropagation();
                this.zoom(this.shapeAt(event)?.box ?? this.zoomed);
            },
            { capture: true },
        );
        this.graph.addEventListener("mouseover", (event) => {
            const shape = this.shapeAt(event);
            fill(this.status, shape === null ? HINT : this.describe(shape));
        });
        this.graph.addEventListener("keydown", (event) => this.press(event));
        addDrawing(this.graph, { draw: () => this.draw() });
    }

    private shapeAt(event: Event): Shape | null {
        const group = event.target instanceof Element ? event.target.closest("g") : null;
        return group === null ? null : select<Element, HierarchyNode<Shape>>(group).datum().data;
    }

    private describe({ name, value, box }: Shape): string {
        const module = box?.parent ? this.stacks.module(box.node) : "";
        const size =
            typeof box?.change === "number"
                ? change(box.change)
                : `${bytes(value)} (${percent(value, this.root.bytes)})`;
        return `${size} ${name}${module === "" ? "" : ` in ${module}`}`;
    }

    /** One hue a module, and a shade of it for each function. */
    private colour({ box }: Shape): string {
        if (!box?.parent) {
            return "var(--flame-plain)";
        }
        if (this.matches !== null) {
            return box.hasFrame(this.matches.frame) ? "var(--flame-match)" : "var(--flame-plain)";
        }
        if (box.change !== null) {
            const share = Math.round((100 * Math.abs(box.change)) / box.bytes);
            return `color-mix(in oklab, var(--flame-${box.change > 0 ? "grew" : "shrank"}) ${share}%, var(--flame-plain))`;
        }
        const hue = this.stacks.moduleRank(box.node) * 137 + 205 + (hash(box.name) % 17);
        return `hsl(${hue % 360} var(--flame-saturation) calc(var(--flame-lightness) + ${hash(box.name) % 7}%))`;
    }

    private draw(): void {
        const width = this.graph.clientWidth;
        const { top, rows } = visibleShapes(this.zoomed, width);
        const chart = flamegraph<Shape>()
            .width(width)
            .height(rows * ROW_PIXELS)
            .cellHeight(ROW_PIXELS)
            .inverted(true)
            .transitionDuration(0)
            .setLabelHandler((node) => this.describe(node.data))
            .setColorMapper((node) => this.colour(node.data));
        const holder = element("div");
        select(holder).datum(top).call(chart);
        this.drawn.clear();
        select(holder)
            .selectAll<SVGGElement, HierarchyNode<Shape>>("g")
            .each(({ data }, index, groups) => {
                const group = groups[index];
                if (data.box !== null && group !== undefined) {
                    this.drawn.set(data.box, group);
                }
            });
        fill(this.graph, holder);
        this.zoomOut.hidden = this.zoomed === this.root;
        this.drawn.get(this.cursor)?.classList.add("cursor");
        const { matches } = this;
        const match =
            matches === null ? undefined : [...this.drawn.keys()].find((box) => box.hasFrame(matches.frame));
        if (match !== undefined) {
            this.graph.scrollTop = (match.depth + 0.5) * ROW_PIXELS - this.graph.clientHeight / 2;
        }
    }

    private zoom(box: Box): void {
        if (box === this.zoomed) {
            return;
        }
        this.zoomed = this.cursor = box;
        this.draw();
        this.graph.focus({ preventScroll: true });
        this.onZoom();
    }

    private moveCursor(box: Box | null | undefined): void {
        const group = box ? this.drawn.get(box) : undefined;
        if (!box || group === undefined) {
            return;
        }
        this.drawn.get(this.cursor)?.classList.remove("cursor");
        this.cursor = box;
        group.classList.add("cursor");
        group.scrollIntoView({ block: "nearest" });
        fill(this.status, this.describe(shapeOf(box)));
    }

    private press(event: KeyboardEvent): void {
        const siblings = this.cursor.parent?.children ?? [];
        const actions: Record<string, (() => void) | undefined> = {
            ArrowUp: () => this.moveCursor(this.cursor.parent),
            ArrowDown: () => this.moveCursor(this.cursor.children.find((child) => this.drawn.has(child))),
            ArrowLeft: () => this.moveCursor(siblings[siblings.indexOf(this.cursor) - 1]),
            ArrowRight: () => this.moveCursor(siblings[siblings.indexOf(this.cursor) + 1]),
            Enter: () => this.zoom(this.cursor),
            Escape: () => this.zoom(this.root),
        };
        const action = actions[event.key];
        if (action !== undefined && !event.altKey && !event.ctrlKey && !event.metaKey) {
            event.preventDefault();
            action();
        }
    }
}
