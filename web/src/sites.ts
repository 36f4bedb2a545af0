// The section on allocation sites: its controls, the flame graph and the table.

import type { Metric, Moment, Report } from "./data";
import { choices, element, fill, missing, note, refreshDrawings, section } from "./dom";
import { Flame } from "./flame";
import { Box, type Direction } from "./flame_tree";
import { bytes, counted, duration, percent, sum } from "./format";
import { METRICS, SiteTable } from "./site_table";
import { type Matches, ROOT, type Stacks } from "./stacks";

const HOW_TO_COLLECT: Record<Metric, [string, string]> = {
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
};

function explain(metric: Metric, { sampling }: Report): string {
    const idleMs = metric === "cold_bytes" ? (sampling?.cold_idle_ms ?? null) : null;
    const meaning = idleMs === null ? METRICS[metric].meaning : `live, but untouched for ${duration(idleMs)}`;
    const gapBytes = sampling?.sample_bytes ?? null;
    const accuracy =
        gapBytes === 1 ? "Every block is sampled" : `Estimated from one sample in ${bytes(gapBytes)}`;
    return `${meaning}. ${accuracy}.`;
}

/** Its choices outlast a change of moment or process. */
export class SitesSection {
    readonly element = section("sites", "Allocation sites");
    readonly searchBox = element("input", {
        type: "search",
        placeholder: "Search functions, files, modules  ( / )",
        "aria-label": "Search the stacks",
    });

    private readonly controls = element("div", { class: "controls" });
    private readonly content = element("div");
    private metric: Metric = "live_bytes";
    private direction: Direction = "callers first";
    private matches: Matches | null = null;
    private moment: Moment | null = null;
    private table: SiteTable | null = null;
    private applySearch: (() => void) | null = null;

    constructor(private readonly stacks: Stacks) {
        this.element.append(this.controls, this.content);
        this.searchBox.addEventListener("input", () => {
            const query = this.searchBox.value.trim();
            this.matches = query === "" ? null : stacks.search(query);
            this.applySearch?.();
        });
        this.showControls();
    }

    show(moment: Moment): void {
        this.moment = moment;
        this.showContent();
    }

    reveal(siteId: number, metric: Metric): void {
        this.metric = metric;
        this.searchBox.value = "";
        this.matches = null;
        this.showControls();
        this.change();
        this.table?.reveal(this.moment?.sites.id.indexOf(siteId) ?? 0);
    }

    private change(): void {
        this.showContent();
        refreshDrawings();
    }

    private showControls(): void {
        const metrics = (Object.keys(METRICS) as Metric[]).map((key): [Metric, string] => [
            key,
            METRICS[key].label,
        ]);
        const directions: [Direction, string][] = [
            ["callers first", "Callers first"],
            ["allocators first", "Allocators first"],
        ];
        fill(
            this.controls,
            choices("Bytes to show", metrics, this.metric, (metric) => {
                this.metric = metric;
                this.change();
            }),
            choices("Order of frames", directions, this.direction, (direction) => {
                this.direction = direction;
                this.change();
            }),
            this.searchBox,
        );
    }

    private showContent(): void {
        this.table = this.applySearch = null;
        if (this.moment === null) {
            return;
        }
        const { sites, report } = this.moment;
        const column = sites[this.metric];
        const weigh = (site: number) => column?.[site] ?? 0;
        const root = Box.root({
            stacks: this.stacks,
            nodes: sites.node,
            bytes: weigh,
            direction: this.direction,
        });
        if (root.bytes === 0) {
            fill(this.content, this.whyEmpty(this.moment));
            return;
        }
        const summary = note();
        const table = (this.table = new SiteTable(this.stacks, sites, this.metric));
        const flame = new Flame(this.stacks, root, () => this.applySearch?.());
        this.applySearch = () => {
            const listed = flame.zoomed.sites.filter(
                (site) => this.matches?.stack(sites.node[site] ?? ROOT) ?? true,
            );
            const total = sum(listed.map(weigh));
            const share =
                listed.length < root.sites.length
                    ? ` (${percent(total, root.bytes)} of ${bytes(root.bytes)})`
                    : "";
            fill(
                summary,
                element("b", {}, `${bytes(total)}${share} at ${counted(listed.length, "site")}`),
                `: ${explain(this.metric, report)}`,
            );
            flame.highlight(this.matches);
            table.list(listed);
        };
        fill(this.content, summary, flame.element, table.element);
        this.applySearch();
    }

    private whyEmpty({ report, sites }: Moment): HTMLElement {
        if (report.heap === null) {
            return missing(
                "Sites come from glassheap's allocator. Run the program on it:",
                "glassheap run -- COMMAND",
            );
        }
        if (report.sampling?.sample_bytes === 0) {
            return missing("Sampling was off. Turn it on:", "glassheap run --sample-bytes 512k -- COMMAND");
        }
        if (sites.node.length === 0 && this.metric === "pinned_bytes") {
            return missing(...HOW_TO_COLLECT.live_bytes);
        }
        if (sites[this.metric] !== null && (this.metric === "pinned_bytes" || this.metric === "cold_bytes")) {
            return element(
                "p",
                { class: "empty" },
                `No site has ${METRICS[this.metric].label.toLowerCase()} bytes.`,
            );
        }
        return missing(...HOW_TO_COLLECT[this.metric]);
    }
}
