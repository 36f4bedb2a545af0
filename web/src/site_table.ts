// The table of sites. As in the text report, a site is a line of the program with all the stacks that reach it.
// The table makes rows only as they are asked for.

import type { Metric } from "./data";
import { bar, button, type Column, element, fill, note, partColour, shortened, tableRow } from "./dom";
import { bytes, change, count, counted, sum } from "./format";
import type { Selection, SiteColumn } from "./selection";
import { type Matches, ROOT, type Stacks } from "./stacks";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;
const FIRST_STACKS = 3;

export const METRICS: Record<Metric, { label: string; colour: string; meaning: string }> = {
    resident_bytes: { label: "Resident", colour: partColour("heap_live"), meaning: "live, and in memory" },
    live_bytes: {
        label: "Live",
        colour: partColour("heap_live"),
        meaning: "allocated or mapped, and not yet freed",
    },
    allocated_bytes: {
        label: "Allocated",
        colour: "var(--muted)",
        meaning: "allocated so far, freed or not",
    },
    pinned_bytes: {
        label: "Pinned",
        colour: partColour("heap_pinned"),
        meaning: "free, but kept resident by live blocks",
    },
    cold_bytes: { label: "Cold", colour: "var(--cold)", meaning: "live, but not read or written lately" },
    lost_bytes: { label: "Lost", colour: "var(--flame-grew)", meaning: "live, but nothing points to it" },
};

interface Site {
    /** The heaviest first. */
    stacks: number[];
    weight: number;
}

export class SiteTable {
    private readonly body = element("tbody");
    private readonly footer = element("div", { class: "more" });
    readonly element: HTMLElement;
    private readonly columns: Column<Site>[];
    private listed: Site[] = [];
    private shown = 0;

    constructor(
        private readonly stacks: Stacks,
        private readonly selection: Selection,
        private readonly matches: Matches | null,
    ) {
        this.columns = this.makeColumns();
        const titles = this.columns.map(({ title, kind = "" }) =>
            element(
                "th",
                { class: kind, scope: "col", ...(kind.includes("chosen") && { "aria-sort": "descending" }) },
                title,
            ),
        );
        this.element = element(
            "div",
            {},
            element(
                "table",
                { class: "sites", "aria-label": "Sites" },
                element("thead", {}, element("tr", {}, ...titles)),
                this.body,
            ),
            this.footer,
        );
    }

    /** Gives the number of sites that those stacks make. */
    list(stacks: number[]): number {
        const { change: weigh } = this.selection;
        const byLine = new Map<string, number[]>();
        for (const stack of [...stacks].sort((a, b) => Math.abs(weigh(b)) - Math.abs(weigh(a)))) {
            const kind = this.selection.maps(stack) === null ? "heap" : "mapping";
            const key = kind + this.stacks.lineKey(this.ownNode(stack));
            const members = byLine.get(key) ?? [];
            members.push(stack);
            byLine.set(key, members);
        }
        this.listed = [...byLine.values()]
            .map((members) => ({ stacks: members, weight: Math.abs(sum(members.map(weigh))) }))
            .sort((a, b) => b.weight - a.weight);
        this.shown = 0;
        fill(this.body);
        this.showMore(FIRST_ROWS);
        return this.listed.length;
    }

    /** Opens the first site. */
    reveal(): void {
        const opener = this.body.querySelector("button");
        opener?.click();
        opener?.focus({ preventScroll: true });
        opener?.scrollIntoView({ block: "center" });
    }

    private ownNode(stack: number): number {
        return this.stacks.own(this.selection.nodes[stack] ?? ROOT, this.selection.ownFrames[stack] ?? 0);
    }

    private makeColumns(): Column<Site>[] {
        const { selection } = this;
        const total = (
            title: string,
            kind: string,
            format: (total: number) => string,
            figure: (stack: number) => number | null,
        ) => ({
            title,
            kind,
            cell: (site: Site) => format(sum(site.stacks.map(figure))),
        });
        const figures = (title: string, column: SiteColumn, format: typeof bytes, kind: string) =>
            selection.sites[column] === null
                ? []
                : [total(title, kind, format, (stack) => selection.figure(column, stack))];
        const plain = [
            ...(Object.keys(METRICS) as Metric[]).flatMap((metric) =>
                figures(
                    METRICS[metric].label,
                    metric,
                    bytes,
                    metric === selection.metric ? "number chosen" : "number wide",
                ),
            ),
            ...figures("Live blocks", "live_blocks", count, "number wide"),
            ...figures(
                "Samples",
                selection.metric === "allocated_bytes" ? "samples" : "live_samples",
                count,
                "number",
            ),
        ];
        const compared = [
            total("Compared", "number wide", bytes, selection.before),
            total(METRICS[selection.metric].label, "number", bytes, selection.after),
            total("Change", "number chosen", change, selection.change),
        ];
        return [
            { title: "Site", cell: (site) => this.opener(site) },
            {
                title: "",
                kind: "share wide",
                cell: (site) =>
                    bar([site.weight / (this.listed[0] ?? site).weight, METRICS[selection.metric].colour]),
            },
            ...(selection.compares ? compared : plain),
        ];
    }

    private opener(site: Site): HTMLElement {
        const [first = 0] = site.stacks;
        const own = this.ownNode(first);
        const callers = this.stacks.path(this.stacks.caller(own));
        const deepMatch = callers.slice(1).find((node) => this.matches?.frame(node));
        const shown = deepMatch === undefined ? callers.slice(0, 3) : [deepMatch];
        const place = this.stacks.shortPlace(own);
        const isPlaceNews = own !== ROOT && !this.stacks.name(own).startsWith(`${place}+`);
        const maps = this.selection.maps(first);
        let stacks: HTMLElement | null = null;
        const opener = button(
            "",
            () => {
                if (stacks === null) {
                    stacks = this.stacksRow(site);
                    opener.closest("tr")?.after(stacks);
                } else {
                    stacks.remove();
                    stacks = null;
                }
                opener.setAttribute("aria-expanded", String(stacks !== null));
            },
            { class: "site", "aria-expanded": "false" },
        );
        fill(
            opener,
            element("b", {}, this.stacks.name(own)),
            element(
                "span",
                {},
                isPlaceNews ? ` ${place}` : null,
                maps === null ? null : ` [mapping${maps === "" ? "" : ` of ${maps}`}]`,
                site.stacks.length > 1 ? `, by ${counted(site.stacks.length, "stack")}` : null,
                ...shown.map((node) => ` ← ${node === deepMatch ? "… " : ""}${this.stacks.name(node)}`),
            ),
        );
        return opener;
    }

    private frames(stack: number): HTMLElement {
        const own = this.ownNode(stack);
        const frames = this.stacks
            .path(this.selection.nodes[stack] ?? ROOT)
            .map((node) =>
                element(
                    "li",
                    { class: `${node === own ? "own" : ""} ${this.matches?.frame(node) ? "match" : ""}` },
                    this.stacks.name(node),
                    " ",
                    element("span", {}, this.stacks.place(node)),
                ),
            );
        return frames.length > 0
            ? element("ol", { start: "0" }, ...frames)
            : note("No stack was stored for these samples.");
    }

    private stacksRow(site: Site): HTMLElement {
        const { selection } = this;
        const size = (stack: number) =>
            selection.compares ? change(selection.change(stack)) : bytes(selection.after(stack));
        const listed = site.stacks.slice(0, MORE_ROWS);
        const list = shortened(listed, FIRST_STACKS, (stacks) =>
            stacks.flatMap((stack) => [
                site.stacks.length > 1 ? note(element("b", {}, size(stack))) : null,
                this.frames(stack),
            ]),
        );
        const rest = site.stacks.length - listed.length;
        return element(
            "tr",
            { class: "stack" },
            element(
                "td",
                { colspan: String(this.columns.length) },
                list,
                rest > 0 ? note(`Search or zoom for the other ${counted(rest, "stack")}.`) : null,
            ),
        );
    }

    private showMore(rows: number): HTMLElement[] {
        const added = this.listed
            .slice(this.shown, this.shown + rows)
            .map((site) => tableRow(this.columns, site));
        this.body.append(...added);
        this.shown += added.length;
        const more = button("Show more", () => this.showMore(MORE_ROWS)[0]?.querySelector("button")?.focus());
        fill(
            this.footer,
            note(`${count(this.shown)} of ${counted(this.listed.length, "site")}`),
            this.shown < this.listed.length ? more : null,
        );
        return added;
    }
}
