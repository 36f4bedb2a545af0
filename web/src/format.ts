// Figures as people read them. Null is a figure that was not measured.

import type { Figure } from "./data";

const UNMEASURED = "–";
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const grouped = new Intl.NumberFormat("en-US");

function threeDigits(value: number): string {
    return String(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
}

export function bytes(figure: Figure): string {
    if (figure === null) {
        return UNMEASURED;
    }
    let value = figure;
    let unit = 0;
    for (; Math.round(value) >= 1024; unit++) {
        value /= 1024;
    }
    return `${threeDigits(value)} ${BYTE_UNITS[unit] ?? ""}`;
}

export function change(difference: number): string {
    return difference === 0 ? "0" : `${difference > 0 ? "+" : "−"}${bytes(Math.abs(difference))}`;
}

export function count(figure: Figure): string {
    return figure === null ? UNMEASURED : grouped.format(figure);
}

export function counted(figure: number, one: string, many = `${one}s`): string {
    return `${count(figure)} ${figure === 1 ? one : many}`;
}

export function percent(part: Figure, whole: Figure): string {
    if (part === null || whole === null || whole === 0) {
        return UNMEASURED;
    }
    const share = (100 * part) / whole;
    return share > 0 && share < 0.1 ? "<0.1%" : `${share.toFixed(share > 0 && share < 9.95 ? 1 : 0)}%`;
}

const LONG_UNITS = [
    { name: "d", seconds: 86400, next: "h", nextSeconds: 3600 },
    { name: "h", seconds: 3600, next: "min", nextSeconds: 60 },
    { name: "min", seconds: 60, next: "s", nextSeconds: 1 },
];

export function duration(ms: number): string {
    const seconds = Math.round(ms / 1000);
    const unit = LONG_UNITS.find((candidate) => seconds >= candidate.seconds);
    if (unit === undefined) {
        return ms < 1000 ? `${threeDigits(ms)} ms` : `${threeDigits(ms / 1000)} s`;
    }
    const rest = Math.floor((seconds % unit.seconds) / unit.nextSeconds);
    return `${Math.floor(seconds / unit.seconds)} ${unit.name}${rest > 0 ? ` ${rest} ${unit.next}` : ""}`;
}

export function baseName(path: string): string {
    return path.slice(path.lastIndexOf("/") + 1);
}

export function sum(figures: Iterable<Figure>): number {
    let total = 0;
    for (const figure of figures) {
        total += figure ?? 0;
    }
    return total;
}

/** Unlike Math.max, takes any number of figures. */
export function largest(figures: Iterable<Figure>): number {
    let most = 0;
    for (const figure of figures) {
        most = Math.max(most, figure ?? 0);
    }
    return most;
}
