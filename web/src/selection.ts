// The stacks that the flame graph and the table show: those of one moment, or of two that are compared.

import type { Figure, Metric, Moment, Sites } from "./data";

export type SiteColumn = Exclude<keyof Sites, "id" | "node" | "own_frame" | "maps">;

/** Stacks are numbered from 0: first the moment's own, then those that only the other moment has. */
export class Selection {
    readonly nodes: number[];
    readonly ownFrames: number[];
    private readonly earlier: number[] | null = null;

    constructor(
        readonly sites: Sites,
        against: Moment | null,
        readonly metric: Metric,
    ) {
        this.nodes = [...sites.node];
        this.ownFrames = [...sites.own_frame];
        if (against === null) {
            return;
        }
        // The same stack is the same node in every moment and process.
        const numbers = new Map(this.nodes.map((node, stack) => [node, stack]));
        const earlier = this.nodes.map(() => 0);
        against.sites.node.forEach((node, site) => {
            const stack = numbers.get(node) ?? this.nodes.length;
            numbers.set(node, stack);
            this.nodes[stack] = node;
            this.ownFrames[stack] = against.sites.own_frame[site] ?? 0;
            earlier[stack] = (earlier[stack] ?? 0) + (against.sites[metric]?.[site] ?? 0);
        });
        this.earlier = earlier;
    }

    get compares(): boolean {
        return this.earlier !== null;
    }

    figure(column: SiteColumn, stack: number): Figure {
        return this.sites[column]?.[stack] ?? null;
    }

    /** Of a site of mappings: its file, or an empty text. */
    maps(stack: number): string | null {
        return this.sites.maps?.[stack] ?? null;
    }

    readonly after = (stack: number): number => this.figure(this.metric, stack) ?? 0;
    readonly before = (stack: number): number => this.earlier?.[stack] ?? 0;
    readonly change = (stack: number): number => this.after(stack) - this.before(stack);
}
