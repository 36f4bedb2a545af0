// The package has no types of its own; these cover what the page uses.

declare module "d3-flame-graph" {
    import type { HierarchyNode } from "d3-hierarchy";
    import type { Selection } from "d3-selection";

    export interface FlameGraph<Datum> {
        (selection: Selection<HTMLDivElement, Datum, null, undefined>): void;
        width(pixels: number): this;
        height(pixels: number): this;
        cellHeight(pixels: number): this;
        inverted(rootAtTop: boolean): this;
        transitionDuration(ms: number): this;
        setLabelHandler(label: (node: HierarchyNode<Datum>) => string): this;
        setColorMapper(colour: (node: HierarchyNode<Datum>) => string): this;
    }

    export default function flamegraph<Datum>(): FlameGraph<Datum>;
}
