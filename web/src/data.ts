// The page's data, as src/cli/outputs/html writes it. A figure that was not measured is null.

import type {
    CachedMappingFigures,
    ClassFigures,
    CrashFigures,
    Figure,
    HolderFigures,
    KernelFigures,
    LeaksFigures,
    LibraryFigures,
    LostGroupFigures,
    MappingFigures,
    ServiceFigures,
    SiteFigures,
} from "../generated/figures";

export type { Figure };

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
    service: Service;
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

export type Service = ServiceFigures & {
    name: string;
    is_tree: boolean;
    is_undecided: boolean;
    peak_pss_bytes: Figure;
    /** The time, the memory with each page counted once, and the cgroup's charge. */
    ticks: [number, Figure, Figure][];
    members: Member[];
    findings: Finding[];
    notes: string[];
};

export interface Member {
    is_master: boolean;
    /** The `id` of a process, which the page may have left out. */
    process: number;
    pid: number;
    command: string;
    rss_bytes: Figure;
    private_bytes: Figure;
    growth_bytes_per_second: Figure;
}

export interface Process {
    id: number;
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
    moments_left_out: number;
}

export interface Ticks {
    time_ms: number[];
    total_bytes: Figure[];
    heap_bytes: Figure[];
    threads: Figure[];
    parts: Figure[][];
}

export interface Moment {
    /** Unique in the page. */
    id: number;
    time_ms: number;
    label: string | null;
    is_peak: boolean;
    is_end: boolean;
    sites: Sites;
    report: Report;
    /** Of this process. */
    findings: Finding[];
    names_advice: string | null;
}

export interface Finding {
    kind: string;
    title: string;
    evidence: string;
    advice: string;
    pid: number;
    /** The ids of the process and the moment whose figures it gives, and of the sites behind it. */
    process: number;
    moment: number;
    sites: number[];
}

export type Metric =
    "resident_bytes" | "live_bytes" | "allocated_bytes" | "pinned_bytes" | "cold_bytes" | "lost_bytes";

/** One array a column. A column that no site has a figure for is null. */
export interface Sites extends Record<Exclude<keyof SiteFigures, "id"> | "lost_bytes", Figure[] | null> {
    id: number[];
    node: number[];
    /** How many callers above its node the program's own frame is. */
    own_frame: number[];
    /** For a site of mappings, its file or an empty text. It is null for a site of blocks. */
    maps: (string | null)[] | null;
}

/** What `glassheap report --json` says of one moment. */
export type Report = KernelFigures & {
    sampling: LibraryFigures["sampling"] | null;
    heap: Heap | null;
    mappings: Mapping[] | null;
    leaks: Leaks | null;
    holders: Holder[] | null;
    crash: Crash | null;
    working_set?: WorkingSet | null;
    structs?: Struct[] | null;
};

export type Leaks = LeaksFigures & { groups: LostGroup[]; moment: { time_ms: number } | null };
export type LostGroup = LostGroupFigures & { site_name: string | null };
export type Holder = HolderFigures & { name: string; site_name: string | null; children: Holder[] };
export type Crash = CrashFigures &
    Record<"access" | "freed" | "allocated" | `${"before" | "after" | "culprit"}_allocated`, Frame[]>;

export interface Frame {
    function: string | null;
    file: string | null;
    line: Figure;
    module: string | null;
    address: Figure;
}

export type Mapping = MappingFigures & { part: string; name: string };
export type Heap = LibraryFigures["heap"] & { classes: SizeClass[]; large: LargeBlocks };
export type SizeClass = ClassFigures & { releases_skipped: Record<string, Figure> };
export type LargeBlocks = LibraryFigures["heap"]["large"] & {
    cache: CachedMappingFigures[];
    unmaps: Record<string, Figure>;
};

export interface WorkingSet {
    granularity: number;
    /** Periods that the sampler was too late for. */
    missed_periods: number;
    total_bytes: number;
    series: Series[];
    /** Absent in older recordings. */
    miss_curve?: MissPoint[] | null;
    misses?: Misses | null;
}

export interface MissPoint {
    cache_bytes: number;
    miss_ratio: number;
}

export interface Misses {
    accesses: number;
    samples: number;
    first_touches: number;
    cache_for: { hit_ratio: number; cache_bytes: number | null }[];
    steps: MissPoint[];
    sites: MissSite[] | null;
}

export interface MissSite {
    name: string;
    accesses: number;
    touched_bytes: number;
    /** One for each point of `miss_curve`. */
    misses: number[];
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
    hot_size: number;
    hot_lines: number;
    suggested_hot_lines: number;
    // Recordings of earlier versions have none of these.
    instances?: number;
    misses?: number;
    program_misses?: number;
    cache?: { size: number; ways: number };
    saved_misses?: number;
    declaration?: string[];
    caution?: string;
    split_saved_misses?: number;
    split_pointer?: boolean;
    kept?: string[];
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
