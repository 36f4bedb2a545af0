// The table of sites. It makes rows only as they are asked for.

import type { Figure, Metric, Sites } from "./data";
import { bar, button, type Column, element, fill, note, partColour, tableRow } from "./dom";
import { bytes, count, counted } from "./format";
import { ROOT, type Stacks } from "./stacks";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;

export const METRICS: Record<Metric, { label: string; colour: string; meaning: string }> = {
    live_bytes: { label: "Live", colour: partColour("heap_live"), meaning: "allocated and not yet freed" },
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
};

export class SiteTable {
    private readonly body = element("tbody");
    private readonly footer = element("div", { class: "more" });
    readonly element: HTMLElement;
    private readonly columns: Column<number>[];
    private listed: number[] = [];
    private shown = 0;

    constructor(
        private readonly stacks: Stacks,
        private readonly sites: Sites,
        private readonly metric: Metric,
    ) {
        this.columns = this.makeColumns();
        const titles = this.columns.map(({ title, kind }) =>
            element(
                "th",
                {
                    class: kind ?? "",
                    scope: "col",
                    ...(title === METRICS[metric].label && { "aria-sort": "descending" }),
                },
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

    list(sites: number[]): void {
        this.listed = [...sites].sort((a, b) => this.value(b) - this.value(a));
        this.shown = 0;
        fill(this.body);
        this.showMore(FIRST_ROWS);
    }

    /** Puts a site first, with its stack open. */
    reveal(site: number): void {
        const row = this.body.rows[this.listed.indexOf(site)] ?? tableRow(this.columns, site);
        this.body.prepend(row);
        this.listed = [site, ...this.listed.filter((other) => other !== site)];
        this.shown = this.body.rows.length;
        const opener = row.querySelector("button");
        opener?.click();
        opener?.focus({ preventScroll: true });
        row.scrollIntoView({ block: "center" });
    }

    private value(site: number): number {
        return this.sites[this.metric]?.[site] ?? 0;
    }

    private makeColumns(): Column<number>[] {
        const figures = (title: string, column: Figure[] | null, format: typeof bytes, kind: string) =>
            column === null ? [] : [{ title, kind, cell: (site: number) => format(column[site] ?? null) }];
        const samples =
            this.metric === "allocated_bytes" ? this.sites.allocated_samples : this.sites.live_samples;
        return [
            { title: "Site", cell: (site) => this.opener(site) },
            {
                title: "",
                kind: "share wide",
                cell: (site) =>
                    bar([this.value(site) / this.value(this.listed[0] ?? site), METRICS[this.metric].colour]),
            },
            ...(Object.keys(METRICS) as Metric[]).flatMap((metric) =>
                figures(
                    METRICS[metric].label,
                    this.sites[metric],
                    bytes,
                    metric === this.metric ? "number chosen" : "number wide",
                ),
            ),
            ...figures("Live blocks", this.sites.live_blocks, count, "number wide"),
            ...figures("Samples", samples, count, "number"),
        ];
    }

    private opener(site: number): HTMLElement {
        const path = this.stacks.path(this.sites.node[site] ?? ROOT);
        const ownIndex = this.sites.own_frame[site] ?? 0;
        const own = path[ownIndex] ?? ROOT;
        const callers = path.slice(ownIndex + 1, ownIndex + 4).map((node) => ` ← ${this.stacks.name(node)}`);
        const place = this.stacks.shortPlace(own);
        const isPlaceNews = own !== ROOT && !this.stacks.name(own).startsWith(`${place}+`);
        let stack: HTMLElement | null = null;
        const opener = button(
            "",
            () => {
                if (stack === null) {
                    stack = this.stackRow(path, own);
                    opener.closest("tr")?.after(stack);
                } else {
                    stack.remove();
                    stack = null;
                }
                opener.setAttribute("aria-expanded", String(stack !== null));
            },
            { class: "site", "aria-expanded": "false" },
        );
        fill(
            opener,
            element("b", {}, this.stacks.name(own)),
            element("span", {}, isPlaceNews ? ` ${place}` : null, ...callers),
        );
        return opener;
    }

    private stackRow(path: number[], own: number): HTMLElement {
        const frames = path.map((node) =>
            element(
                "li",
                { class: node === own ? "own" : "" },
                this.stacks.name(node),
                " ",
                element("span", {}, this.stacks.place(node)),
            ),
        );
        return element(
            "tr",
            { class: "stack" },
            element(
                "td",
                { colspan: String(this.columns.length) },
                frames.length > 0
                    ? element("ol", { start: "0" }, ...frames)
                    : note("No stack was stored for these samples."),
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
