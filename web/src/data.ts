// The page's data, as src/cli/outputs/html writes it. A figure that was not measured is null.

export type Figure = number | null;

export interface Name {
    name: string;
    label: string;
    meaning: string;
}

export interface Page {
    version: string;
    recording: string | null;
    parts: Name[];
    /** The first parts, which split the heap and which only a deep snapshot measures. */
    heap_part_count: number;
    skip_reasons: Name[];
    unmap_reasons: Name[];
    stacks: StackData;
    /** The first is the one that the command line chose. */
    processes: [Process, ...Process[]];
    processes_left_out: number;
}

/**
 * Every stack of the page in one tree. Node 0 is the root, and any other comes `node_gaps` after its caller.
 * Frames refer to `texts`, whose first entry is empty.
 */
export interface StackData {
    texts: string[];
    frame_names: number[];
    frame_files: number[];
    frame_lines: number[];
    frame_modules: number[];
    node_frames: number[];
    node_gaps: number[];
}

export interface Process {
    pid: number;
    name: string;
    command: string;
    peak_bytes: Figure;
    ending: string;
    problem: string | null;
    ticks: Ticks | null;
    marks: { time_ms: number; label: string }[];
    /** The first is the one to show first. */
    moments: Moment[];
    marks_left_out: number;
}

export interface Ticks {
    time_ms: number[];
    total_bytes: Figure[];
    heap_bytes: Figure[];
    threads: Figure[];
    parts: Figure[][];
}

export interface Moment {
    time_ms: number;
    label: string | null;
    is_peak: boolean;
    is_end: boolean;
    sites: Sites;
    report: Report;
}

export interface Finding {
    kind: string;
    title: string;
    evidence: string;
    advice: string;
    /** One of the `id` column of the moment's sites. */
    site: number | null;
}

export type Metric = "live_bytes" | "allocated_bytes" | "pinned_bytes" | "cold_bytes";

/** One array a column. A column that no site has a figure for is null. */
export interface Sites extends Record<
    Metric | "live_blocks" | "live_samples" | "allocated_samples",
    Figure[] | null
> {
    id: number[];
    node: number[];
    /** How many callers above its node the program's own frame is. */
    own_frame: number[];
}

/** The part of `glassheap report --json` that the page shows. */
export interface Report {
    findings: Finding[];
    /** Milliseconds since the heap was last split; 0 if at this moment. */
    deep_age_ms: Figure;
    sampling: { sample_bytes: Figure; cold_idle_ms: Figure } | null;
    threads: { live: Figure };
    swap_bytes: Figure;
    cgroup: { limit_bytes: Figure } | null;
    rss: { total: Figure; high_water_bytes: Figure; parts: Record<string, Figure> };
    heap: Heap | null;
    working_set?: WorkingSet | null;
    structs?: Struct[] | null;
}

export interface Heap {
    live_bytes: Figure;
    live_blocks: Figure;
    classes: SizeClass[];
    large: LargeBlocks;
}

export interface SizeClass {
    size: number;
    is_runs: boolean;
    live_blocks: Figure;
    resident_bytes: Figure;
    pinned_bytes: Figure;
    retained_bytes: Figure;
    releases_attempted: number;
    releases_skipped: Record<string, number>;
    released_bytes: number;
    last_released_bytes: Figure;
    last_release_ms_ago: Figure;
}

export interface LargeBlocks {
    live_blocks: Figure;
    live_bytes: Figure;
    cache_hits: number;
    cache_lookups: number;
    unmaps_total: number;
    unmaps: Record<string, number>;
    cache_max_count: number;
    cache_max_entry_bytes: number;
    cache: { bytes: number; freed_ms_ago: Figure; released: boolean }[];
}

export interface WorkingSet {
    granularity: number;
    /** Periods that the sampler was too late for. */
    missed_periods: number;
    total_bytes: number;
    series: Series[];
}

export interface Series {
    period_ms: number;
    bytes: number[];
    wrapped: boolean;
    /** Since the start, also those that no longer fit in `bytes`. */
    samples: number;
}

export interface Struct {
    name: string;
    size: number;
    certainty: "certain" | "likely" | "named" | "unknown";
    reads: number;
    writes: number;
    fragmentation_ratio: number;
    sites: string[];
    fields: Field[];
    suggested_order: string[];
    cold_fields: string[];
    hot_lines: number;
    suggested_hot_lines: number;
    note?: string | null;
}

export interface Field {
    name: string;
    offset: number;
    size: number;
    reads: number;
    writes: number;
}

async function unpack(base64: string): Promise<string> {
    const characters = atob(base64);
    const bytes = new Uint8Array(characters.length);
    for (let i = 0; i < bytes.length; i++) {
        bytes[i] = characters.charCodeAt(i);
    }
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

/** Small data is plain JSON; large data is deflated and in base 64. */
export async function readPage(): Promise<Page> {
    const holder = document.querySelector<HTMLScriptElement>("script#data");
    if (holder === null) {
        throw new Error("it has no data");
    }
    return JSON.parse(holder.type === "application/json" ? holder.text : await unpack(holder.text)) as Page;
}
