// The section on allocation sites: its controls, the flame graph and the table.

import type { Address } from "./address";
import type { Finding, Metric, Moment, Report } from "./data";
import { button, choices, element, fill, missing, note, refreshDrawings, section } from "./dom";
import { Flame } from "./flame";
import { Box, type Direction } from "./flame_tree";
import { bytes, change, counted, duration, percent, sum } from "./format";
import { Selection } from "./selection";
import { METRICS, SiteTable } from "./site_table";
import { ROOT, type Stacks } from "./stacks";

const HOW_TO_COLLECT: Record<Metric, [string, string]> = {
    resident_bytes: [
        "Resident bytes by site need a deep snapshot. Choose the peak or a mark, which this records:",
        "glassheap run -- COMMAND",
    ],
    live_bytes: [
        "No live block was sampled. For a small heap, sample more often:",
        "glassheap run --sample-bytes 4k -- COMMAND",
    ],
    allocated_bytes: [
        "No allocation was sampled. For a small heap, sample more often:",
        "glassheap run --sample-bytes 4k -- COMMAND",
    ],
    pinned_bytes: [
        "Pinned bytes need a deep snapshot. Choose the peak or a mark, which this records:",
        "glassheap run -- COMMAND",
    ],
    cold_bytes: [
        "Cold memory was not measured at this moment. To measure it:",
        "glassheap run --cold -- COMMAND",
    ],
    lost_bytes: [
        "This moment was not scanned for lost blocks. To scan at marks and at exit:",
        "glassheap run --leaks -- COMMAND",
    ],
};

function explain(metric: Metric, { sampling }: Report): string {
    const idleMs = metric === "cold_bytes" ? (sampling?.cold_idle_ms ?? null) : null;
    const meaning = idleMs === null ? METRICS[metric].meaning : `live, but untouched for ${duration(idleMs)}`;
    const gapBytes = sampling?.sample_bytes ?? null;
    const accuracy =
        gapBytes === 1 ? "Every block is sampled" : `Estimated from one sample in ${bytes(gapBytes)}`;
    return `${meaning}. ${accuracy}.`;
}

/** It shows what the address says, and asks for changes to that. The zoom outlasts them where it can. */
export class SitesSection {
    readonly element = section("sites", "Allocation sites");
    readonly searchBox = element("input", {
        type: "search",
        placeholder: "Search functions, files, modules  ( / )",
        "aria-label": "Search the stacks",
    });

    private readonly againstPicker = element("select", { id: "against", "aria-label": "Compare with" });
    private readonly controls = element("div", { class: "controls" });
    private readonly content = element("div");
    private table: SiteTable | null = null;
    private zoomed: { box: Box; direction: Direction } | null = null;

    constructor(
        private readonly stacks: Stacks,
        comparisons: HTMLElement[],
        private readonly go: (changes: Partial<Address>) => void,
    ) {
        const metrics = Object.entries(METRICS).map(([key, { label }]): [string, string] => [key, label]);
        const directions: [Direction, string][] = [
            ["callers first", "Callers first"],
            ["allocators first", "Allocators first"],
        ];
        fill(this.againstPicker, new Option("Compare with…", ""), ...comparisons);
        fill(
            this.controls,
            choices("Bytes to show", metrics, "", (measure) => go({ measure })),
            choices("Order of frames", directions, "callers first", (order) => go({ order })),
            this.againstPicker,
            this.searchBox,
        );
        this.element.append(this.controls, this.content);
        this.searchBox.addEventListener("input", () => go({ search: this.searchBox.value }));
        this.againstPicker.addEventListener("change", () => go({ against: this.againstPicker.value }));
    }

    /** With a finding, it shows only the stacks behind that. */
    show(address: Address, moment: Moment, against: Moment | null, finding: Finding | null): void {
        const hasResident = [moment, against].every((each) => each?.sites.resident_bytes !== null);
        const usual = hasResident ? "resident_bytes" : "live_bytes";
        const metric = Object.hasOwn(METRICS, address.measure) ? (address.measure as Metric) : usual;
        const direction = address.order === "allocators first" ? address.order : "callers first";
        this.controls.querySelectorAll<HTMLInputElement>("[type=radio]").forEach((radio) => {
            radio.checked = radio.value === metric || radio.value === direction;
        });
        this.againstPicker.value = against === null ? "" : String(against.id);
        if (this.searchBox.value !== address.search) {
            this.searchBox.value = address.search;
        }
        this.table = null;
        const selection = new Selection(moment.sites, against, metric);
        const widthOf = (stack: number) => Math.max(selection.before(stack), selection.after(stack));
        const wholeBytes = sum(selection.nodes.map((_, stack) => widthOf(stack)));
        const advice = moment.names_advice === null ? null : note(moment.names_advice);
        const unmeasured = [moment, against].find(
            (each) => each?.sites[metric] === null && each.sites.node.length > 0,
        );
        if (wholeBytes === 0 || unmeasured) {
            fill(this.content, this.whyEmpty(unmeasured ?? moment, metric), advice);
            return;
        }
        const query = address.search.trim();
        const matches = query === "" ? null : this.stacks.search(query);
        const ids = finding === null ? null : new Set(finding.sites);
        const isShown = (stack: number) =>
            (ids?.has(moment.sites.id[stack] ?? -1) ?? true) &&
            (matches?.stack(selection.nodes[stack] ?? ROOT) ?? true);
        const root = Box.root({
            stacks: this.stacks,
            nodes: selection.nodes,
            bytes: (stack) => (isShown(stack) ? widthOf(stack) : 0),
            change: selection.compares ? selection.change : null,
            direction,
        });
        const summary = note();
        const table = (this.table = new SiteTable(this.stacks, selection, matches));
        const list = ({ sites: listed, bytes: total }: Box) => {
            const where = ` at ${counted(table.list(listed), "site")}, by ${counted(listed.length, "stack")}`;
            const share =
                total < wholeBytes ? ` (${percent(total, wholeBytes)} of ${bytes(wholeBytes)})` : "";
            const size = selection.compares
                ? change(sum(listed.map(selection.change)))
                : `${bytes(total)}${share}`;
            const colours = selection.compares
                ? " Red grew since the compared moment, and blue shrank."
                : null;
            fill(summary, element("b", {}, size + where), `: ${explain(metric, moment.report)}`, colours);
        };
        const keepsZoom = this.zoomed?.direction === direction && finding === null;
        const flame = new Flame(
            this.stacks,
            root,
            this.zoomed && keepsZoom ? root.follow(this.zoomed.box) : root,
            matches,
            () => {
                this.zoomed = { box: flame.zoomed, direction };
                list(flame.zoomed);
            },
        );
        const showAll = button("Show all", () => this.go({ finding: "" }), { class: "link" });
        const only = finding === null ? null : note(`Only the stacks behind “${finding.title}”`, showAll);
        fill(this.content, summary, only, root.bytes > 0 ? flame.element : null, table.element, advice);
        list(flame.zoomed);
        refreshDrawings();
    }

    reveal(): void {
        this.table?.reveal();
    }

    private whyEmpty({ report, sites }: Moment, metric: Metric): HTMLElement {
        if (report.heap === null) {
            return missing(
                "Sites come from glassheap's allocator. Run the program on it:",
                "glassheap run -- COMMAND",
            );
        }
        if (report.sampling?.sample_bytes === 0) {
            return missing("Sampling was off. Turn it on:", "glassheap run --sample-bytes 512k -- COMMAND");
        }
        const isMeasured = sites.node.length === 0 || sites.resident_bytes !== null;
        if (metric === "resident_bytes" ? isMeasured : sites.node.length === 0 && metric === "pinned_bytes") {
            return missing(...HOW_TO_COLLECT.live_bytes);
        }
        if (sites[metric] !== null && ["pinned_bytes", "cold_bytes", "lost_bytes"].includes(metric)) {
            return element(
                "p",
                { class: "empty" },
                `No site has ${METRICS[metric].label.toLowerCase()} bytes.`,
            );
        }
        return missing(...HOW_TO_COLLECT[metric]);
    }
}
