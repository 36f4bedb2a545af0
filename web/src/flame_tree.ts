// Sites merged by function into the boxes of a flame graph. A box's children are worked out when they are first
// asked for, so the cost follows what is drawn and not the number of stacks.

import { ROOT, type Stacks } from "./stacks";

export type Direction = "callers first" | "allocators first";

/** What a graph is made from: each site's stack, and its bytes. */
export interface Weights {
    stacks: Stacks;
    nodes: number[];
    bytes: (site: number) => number;
    /** Since the moment that it is compared with; null without one. */
    change: ((site: number) => number) | null;
    direction: Direction;
}

/** The stacks of all sites, end to end and each in the graph's order. */
class Paths {
    private readonly starts: Uint32Array;
    private readonly nodes: Uint32Array;

    constructor(
        readonly weights: Weights,
        sites: number[],
    ) {
        const { stacks, nodes, direction } = weights;
        this.starts = new Uint32Array(nodes.length + 1);
        for (const site of sites) {
            this.starts[site + 1] = stacks.depth(nodes[site] ?? ROOT);
        }
        this.starts.forEach((depth, i) => (this.starts[i] = depth + (this.starts[i - 1] ?? 0)));
        this.nodes = new Uint32Array(this.starts[nodes.length] ?? 0);
        const step = direction === "allocators first" ? 1 : -1;
        for (const site of sites) {
            let at = step > 0 ? (this.starts[site] ?? 0) : (this.starts[site + 1] ?? 0) - 1;
            for (let node = nodes[site] ?? ROOT; node !== ROOT; node = stacks.caller(node), at += step) {
                this.nodes[at] = node;
            }
        }
    }

    /** ROOT past the end of the stack. */
    node(site: number, level: number): number {
        const at = (this.starts[site] ?? 0) + level;
        return at < (this.starts[site + 1] ?? 0) ? (this.nodes[at] ?? ROOT) : ROOT;
    }
}

export class Box {
    readonly sites: number[] = [];
    bytes = 0;
    change: number | null = null;
    private known: Box[] | null = null;

    /** `node` is one of the frames that the box merges. */
    private constructor(
        private readonly paths: Paths,
        readonly parent: Box | null,
        readonly node: number,
        readonly depth: number,
    ) {}

    static root(weights: Weights): Box {
        const sites = [...weights.nodes.keys()].filter((site) => weights.bytes(site) > 0);
        const root = new Box(new Paths(weights, sites), null, ROOT, 0);
        sites.forEach((site) => root.add(site));
        return root;
    }

    get name(): string {
        return this.parent === null ? "all" : this.paths.weights.stacks.name(this.node);
    }

    /** The widest first. */
    get children(): Box[] {
        this.known ??= this.split();
        return this.known;
    }

    /** The box of this graph with the same callers as `other` of another, or the nearest to it. */
    follow(other: Box): Box {
        if (other.parent === null) {
            return this;
        }
        const above = this.follow(other.parent);
        return (
            (above.depth === other.depth - 1
                ? above.children.find(({ name }) => name === other.name)
                : null) ?? above
        );
    }

    hasFrame(isMatch: (node: number) => boolean): boolean {
        return (
            this.parent !== null && this.sites.some((site) => isMatch(this.paths.node(site, this.depth - 1)))
        );
    }

    private add(site: number): void {
        this.sites.push(site);
        this.bytes += this.paths.weights.bytes(site);
        const { change } = this.paths.weights;
        this.change = change === null ? null : (this.change ?? 0) + change(site);
    }

    private split(): Box[] {
        const byName = new Map<number, Box>();
        for (const site of this.sites) {
            const node = this.paths.node(site, this.depth);
            if (node === ROOT) {
                continue;
            }
            const name = this.paths.weights.stacks.nameId(node);
            let child = byName.get(name);
            if (child === undefined) {
                child = new Box(this.paths, this, node, this.depth + 1);
                byName.set(name, child);
            }
            child.add(site);
        }
        return [...byName.values()].sort((a, b) => b.bytes - a.bytes);
    }
}
