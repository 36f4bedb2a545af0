// The tree of all stacks. A node stands for one frame and, through its callers, for a whole stack.

import type { StackData } from "./data";
import { baseName } from "./format";

export const ROOT = 0;

export class Stacks {
    private readonly moduleRanks: Map<number, number>;

    constructor(private readonly data: StackData) {
        this.moduleRanks = new Map([...new Set(data.frame_modules)].map((module, rank) => [module, rank]));
    }

    caller(node: number): number {
        return node - (this.data.node_gaps[node] ?? node);
    }

    /** Equal for nodes in the same function. */
    nameId(node: number): number {
        return this.data.frame_names[this.frame(node)] ?? 0;
    }

    name(node: number): string {
        return node === ROOT ? "(no stack)" : this.text(this.nameId(node));
    }

    module(node: number): string {
        return this.text(this.data.frame_modules[this.frame(node)]);
    }

    /** Counts the modules from 0, in the order in which the data names them. */
    moduleRank(node: number): number {
        return this.moduleRanks.get(this.data.frame_modules[this.frame(node)] ?? 0) ?? 0;
    }

    /** The file and line, or else the module. */
    place(node: number): string {
        const frame = this.frame(node);
        const file = this.text(this.data.frame_files[frame]);
        const line = this.data.frame_lines[frame] ?? 0;
        return file === "" ? this.module(node) : `${file}${line > 0 ? `:${line}` : ""}`;
    }

    shortPlace(node: number): string {
        return baseName(this.place(node));
    }

    depth(node: number): number {
        let frames = 0;
        for (let at = node; at !== ROOT; at = this.caller(at)) {
            frames++;
        }
        return frames;
    }

    /** The nodes of a stack, innermost first. */
    path(node: number): number[] {
        const nodes = [];
        for (let at = node; at !== ROOT; at = this.caller(at)) {
            nodes.push(at);
        }
        return nodes;
    }

    /** The frame that a site is named after. */
    own(node: number, callers: number): number {
        return callers === 0 || node === ROOT ? node : this.own(this.caller(node), callers - 1);
    }

    /** Equal for nodes on the same line of the same function. */
    lineKey(node: number): string {
        const { frame_files, frame_lines, frame_modules } = this.data;
        const frame = this.frame(node);
        return node === ROOT
            ? ""
            : [this.nameId(node), frame_files[frame], frame_lines[frame], frame_modules[frame]].join();
    }

    /** Finds a text, whatever its case, in modules and in frames as the table and the text report print them. */
    search(query: string): Matches {
        const { frame_names, frame_files, frame_lines, frame_modules, node_frames } = this.data;
        const wanted = query.toLowerCase();
        const texts = this.data.texts.map((text) => text.toLowerCase());
        const inFrame = frame_names.map((nameIndex, frame) => {
            const name = texts[nameIndex] ?? "";
            const module = texts[frame_modules[frame] ?? 0] ?? "";
            const file = texts[frame_files[frame] ?? 0] ?? "";
            const place = file === "" ? module : `${file}:${frame_lines[frame] ?? 0}`;
            return [module, place, `${name} ${baseName(place)}`, `${name} (${baseName(place)})`].some(
                (text) => text.includes(wanted),
            );
        });
        const inStack = new Uint8Array(node_frames.length);
        const isMatch = (node: number) => node !== ROOT && inFrame[this.frame(node)] === true;
        for (let node = 1; node < inStack.length; node++) {
            inStack[node] = Number(inStack[this.caller(node)] === 1 || isMatch(node));
        }
        return { frame: isMatch, stack: (node) => inStack[node] === 1 };
    }

    private frame(node: number): number {
        return this.data.node_frames[node] ?? 0;
    }

    private text(index: number | undefined): string {
        return this.data.texts[index ?? 0] ?? "";
    }
}

export interface Matches {
    frame: (node: number) => boolean;
    stack: (node: number) => boolean;
}
