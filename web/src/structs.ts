// The section on struct fields: each struct drawn as cache lines, with its fields coloured by their accesses.

import type { Field, Moment, Struct } from "./data";
import { type Child, code, element, missing, note, section, shortened, table } from "./dom";
import { bytes, count, counted, largest, percent } from "./format";

const TITLE = "Struct fields";
const LINE_BYTES = 64;
const FIRST_STRUCTS = 5;
const FIRST_LINES = 12;

const DOUBTS: Partial<Record<Struct["certainty"], string>> = {
    likely: "The type is likely, not certain.",
    unknown: "The type is unknown, so fields are shown by offset.",
};

function accesses(field: Field): number {
    return field.reads + field.writes;
}

function heat(field: Field, most: number): string {
    const share = Math.round(100 * Math.sqrt(accesses(field) / most));
    return accesses(field) === 0
        ? "var(--heat-none)"
        : `color-mix(in oklab, var(--heat-high) ${share}%, var(--heat-low))`;
}

function lastByte(field: Field): number {
    return field.offset + Math.max(field.size, 1) - 1;
}

/** The lines where a field starts or ends. Those in between look the same, and a struct may have millions. */
function linesToDraw(fields: Field[]): number[] {
    const edges = fields.flatMap((field) => [field.offset, lastByte(field)]);
    return [...new Set(edges.map((offset) => Math.floor(offset / LINE_BYTES)))].sort((a, b) => a - b);
}

function cacheLine(struct: Struct, line: number, most: number): HTMLElement {
    const start = line * LINE_BYTES;
    const cells = struct.fields
        .filter((field) => field.offset < start + LINE_BYTES && lastByte(field) >= start)
        .map((field) => {
            const from = Math.max(field.offset - start, 0) + 1;
            const to = Math.min(lastByte(field) - start + 1, LINE_BYTES) + 1;
            return element(
                "span",
                {
                    class: "field",
                    style: `grid-column: ${from} / ${to}; background: ${heat(field, most)}`,
                    title: `${field.name}: ${counted(field.reads, "read")}, ${counted(field.writes, "write")}`,
                },
                field.name,
            );
        });
    const past =
        struct.size - start < LINE_BYTES
            ? element("span", {
                  class: "past-end",
                  style: `grid-column: ${Math.max(struct.size - start, 0) + 1} / -1`,
              })
            : null;
    return element(
        "div",
        { class: "cache-line" },
        element("span", {}, `+${start}`),
        element("div", {}, ...cells, past),
    );
}

function cacheLines(struct: Struct): HTMLElement {
    const most = largest(struct.fields.map(accesses));
    return shortened(linesToDraw(struct.fields), FIRST_LINES, (lines) =>
        lines.flatMap((line, i) => {
            const skipped = line - (lines[i - 1] ?? -1) - 1;
            const drawn = cacheLine(struct, line, most);
            if (skipped <= 1) {
                return skipped === 1 ? [cacheLine(struct, line - 1, most), drawn] : [drawn];
            }
            return [
                element(
                    "div",
                    { class: "cache-line note" },
                    element("span", {}, "⋮"),
                    counted(skipped, "line"),
                ),
                drawn,
            ];
        }),
    );
}

function saving(struct: Struct, misses: number): string {
    return `${counted(misses, "miss", "misses")}, ${percent(misses, struct.program_misses ?? 0)} of the program's`;
}

function newOrder(struct: Struct): Child[] {
    const { suggested_order, hot_lines, suggested_hot_lines, saved_misses, declaration } = struct;
    if (suggested_order.length === 0) {
        return [];
    }
    const lines =
        suggested_hot_lines < hot_lines
            ? `Its hot fields cover ${hot_lines} cache lines, and would cover ${suggested_hot_lines}. `
            : "";
    const gain = saved_misses ? `This order would save ${saving(struct, saved_misses)}. ` : "";
    return [
        element("p", {}, element("b", {}, "Try: "), gain, lines),
        element("pre", {}, declaration?.join("\n") ?? suggested_order.join(", ")),
        struct.caution === undefined ? null : note(struct.caution),
    ];
}

function split(struct: Struct): Child {
    const { cold_fields, split_saved_misses, split_pointer } = struct;
    if (cold_fields.length === 0) {
        return null;
    }
    const place = split_pointer ? "behind a pointer" : "in an array of their own";
    return element(
        "p",
        {},
        split_saved_misses ? `A split would save ${saving(struct, split_saved_misses)}. ` : "",
        `It would shrink from ${struct.size} to ${struct.hot_size} bytes with these cold fields `,
        `${split_saved_misses ? place : "split off"}: `,
        code(cold_fields.join(", ")),
    );
}

function fieldTable(struct: Struct): HTMLElement {
    return element(
        "details",
        {},
        element("summary", {}, "Reads and writes by field"),
        table(
            `Fields of ${struct.name}`,
            [
                { title: "Field", cell: (field) => field.name },
                { title: "Offset", kind: "number", cell: (field) => count(field.offset) },
                { title: "Size", kind: "number", cell: (field) => count(field.size) },
                { title: "Reads", kind: "number", cell: (field) => count(field.reads) },
                { title: "Writes", kind: "number", cell: (field) => count(field.writes) },
                {
                    title: "Share",
                    kind: "number",
                    cell: (field) => percent(accesses(field), struct.reads + struct.writes),
                },
            ],
            struct.fields,
        ),
    );
}

function structCard(struct: Struct): HTMLElement {
    const figures = [
        bytes(struct.size),
        ...(struct.instances ? [counted(struct.instances, "instance")] : []),
        counted(struct.reads, "read"),
        counted(struct.writes, "write"),
        ...(struct.program_misses ? [`${percent(struct.misses ?? 0, struct.program_misses)} of misses`] : []),
        `fragmentation ratio ${count(Math.round(struct.fragmentation_ratio))}`,
        ...struct.sites.slice(0, 3),
    ];
    const doubt = struct.note ?? DOUBTS[struct.certainty];
    return element(
        "article",
        { class: "struct" },
        element("h3", {}, struct.name),
        note(figures.join(" · ")),
        doubt === undefined ? null : note(doubt),
        cacheLines(struct),
        ...newOrder(struct),
        split(struct),
        ...(struct.kept ?? []).map((sentence) => note(sentence)),
        fieldTable(struct),
    );
}

export function structsSection({ report }: Moment): HTMLElement {
    if (!report.structs?.length) {
        return section(
            "structs",
            TITLE,
            missing(
                "To count reads and writes by field, build the program this way and record it again:",
                "glassheap cc --fields COMPILER ARGS...",
            ),
        );
    }
    const cache = report.structs[0]?.cache;
    return section(
        "structs",
        TITLE,
        note(
            `A row is a ${LINE_BYTES}-byte cache line, if the struct starts on one. Few accesses`,
            element("span", { class: "heat-scale" }),
            "most in the struct. Grey is untouched, and hatched is padding.",
            cache === undefined
                ? null
                : ` Misses are those of a ${bytes(cache.size)}, ${cache.ways}-way cache.`,
        ),
        shortened(report.structs, FIRST_STRUCTS, (structs) => structs.map(structCard)),
    );
}
