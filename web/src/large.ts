// The section on large blocks and the cache of their mappings.

import type { LargeBlocks, Moment, Page } from "./data";
import { element, facts, longTable, missing, note, section, table } from "./dom";
import { bytes, count, duration, percent } from "./format";

const TITLE = "Large blocks and their cache";
const FIRST_ROWS = 5;

function cacheEntries({ cache }: LargeBlocks): HTMLElement {
    if (cache.length === 0) {
        return note("The cache is empty.");
    }
    return longTable(
        "Cached mappings",
        [
            { title: "Cached mapping, newest first", cell: (entry) => bytes(entry.bytes) },
            {
                title: "Freed",
                cell: ({ freed_ms_ago }) => (freed_ms_ago === null ? null : `${duration(freed_ms_ago)} ago`),
            },
            { title: "Its pages", cell: (entry) => (entry.released ? "released" : "kept") },
        ],
        cache,
        FIRST_ROWS,
    );
}

function unmaps(page: Page, large: LargeBlocks): HTMLElement | null {
    const reasons = page.unmap_reasons.filter(({ name }) => large.unmaps[name]);
    return reasons.length === 0
        ? null
        : table(
              "Unmaps by reason",
              [
                  { title: "Why a mapping was unmapped", cell: (reason) => reason.meaning },
                  { title: "Times", kind: "number", cell: (reason) => count(large.unmaps[reason.name] ?? 0) },
              ],
              reasons,
          );
}

export function largeSection(page: Page, { report }: Moment): HTMLElement {
    const large = report.heap?.large;
    if (large === undefined) {
        return section(
            "large",
            TITLE,
            missing(
                "The cache belongs to glassheap's allocator. Run the program on it:",
                "glassheap run -- COMMAND",
            ),
        );
    }
    if (large.cache_lookups === 0 && large.unmaps_total === 0 && !large.live_blocks) {
        return section(
            "large",
            TITLE,
            element("p", { class: "empty" }, "No block so far needed a mapping of its own."),
        );
    }
    const hitRate =
        (large.cache_lookups ?? 0) > 0 ? ` (${percent(large.cache_hits, large.cache_lookups)})` : "";
    return section(
        "large",
        TITLE,
        facts([
            ["Live blocks", count(large.live_blocks)],
            ["Live bytes", bytes(large.live_bytes)],
            ["Cache hits", `${count(large.cache_hits)} of ${count(large.cache_lookups)}${hitRate}`],
            ["Cache entries", `${count(large.cache.length)} of ${count(large.cache_max_count)}`],
            ["Largest entry allowed", bytes(large.cache_max_entry_bytes)],
            ["Unmaps", count(large.unmaps_total)],
        ]),
        element("div", { class: "columns" }, cacheEntries(large), unmaps(page, large)),
    );
}
