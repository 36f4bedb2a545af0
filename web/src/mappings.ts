// The section on what lies outside the heap: the rows beneath each part of resident memory.

import type { Mapping, Moment, Page } from "./data";
import { element, longTable, note, partColour, section, swatch } from "./dom";
import { bytes } from "./format";
import type { Stacks } from "./stacks";

const FIRST_ROWS = 6;

function nameOf({ name, address, site }: Mapping): string {
    return name === "[anonymous]" && address !== null && site === null
        ? `${name} at 0x${address.toString(16)}`
        : name;
}

export function mappingsSection(page: Page, stacks: Stacks, { report, sites }: Moment): HTMLElement | null {
    const rows = (report.mappings ?? []).filter((row) => row.resident_bytes !== 0);
    if (rows.length === 0) {
        return null;
    }
    const mapper = ({ site }: Mapping) => {
        const stack = site === null ? -1 : sites.id.indexOf(site);
        if (stack < 0) {
            return null;
        }
        const own = stacks.own(sites.node[stack] ?? 0, sites.own_frame[stack] ?? 0);
        return element("span", {}, element("b", {}, stacks.name(own)), ` ${stacks.shortPlace(own)}`);
    };
    const partOf = ({ part }: Mapping) =>
        element(
            "span",
            {},
            swatch(partColour(part)),
            page.parts.find(({ name }) => name === part)?.label ?? part,
        );
    return section(
        "mappings",
        "Outside the heap",
        longTable(
            "Mappings",
            [
                { title: "Mapping", kind: "path", cell: nameOf },
                { title: "Mapped by", kind: "path", cell: mapper },
                { title: "Part", kind: "name wide", cell: partOf },
                { title: "Resident", kind: "number", cell: (row) => bytes(row.resident_bytes) },
                { title: "Mapped", kind: "number wide", cell: (row) => bytes(row.mapped_bytes) },
            ],
            rows,
            FIRST_ROWS,
        ),
        note("What the loader, libc or a raw system call mapped has only the kernel's name."),
    );
}
