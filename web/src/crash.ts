// The section on the misuse of memory that ended a process.

import type { Crash, Frame, Moment } from "./data";
import { type Child, element, section } from "./dom";
import { baseName, count } from "./format";

function frameItem(frame: Frame): HTMLElement {
    const module = baseName(frame.module ?? "");
    const name =
        frame.function ?? `${module === "" ? "" : `${module}+`}0x${(frame.address ?? 0).toString(16)}`;
    const place =
        frame.file === null ? module : `${frame.file}${frame.line === null ? "" : `:${frame.line}`}`;
    return element("li", {}, element("b", {}, name), " ", element("span", {}, place));
}

function stack(heading: string, frames: Frame[]): Child {
    const last = frames.findIndex((frame) => frame.function === "main");
    const shown = last < 0 ? frames : frames.slice(0, last + 1);
    return frames.length === 0
        ? null
        : element(
              "div",
              { class: "stack" },
              element("p", {}, heading),
              element("ol", {}, ...shown.map(frameItem)),
          );
}

function neighbour(role: string, block: Crash["before"], frames: Frame[]): Child {
    if (block.address === null) {
        return null;
    }
    const state = block.live ? "block" : "free slot";
    const words = `${role} is a ${count(block.size)}-byte ${state} at 0x${block.address.toString(16)}${block.damaged ? ", with a changed canary" : ""}`;
    return stack(`${words}. It was allocated at`, frames) ?? element("p", {}, `${words}.`);
}

export function crashSection({ report: { crash } }: Moment): HTMLElement | null {
    if (crash === null) {
        return null;
    }
    const call = crash.call === "" ? "" : ` in ${crash.call}, called`;
    return section(
        "crash",
        "It misused memory",
        element("div", { class: "problem" }, element("h3", {}, crash.what), element("p", {}, crash.advice)),
        stack(`It was ${crash.how === "discovery" ? "found" : "stopped"}${call} at`, crash.access),
        stack("The block was freed at", crash.freed),
        stack("The block was allocated at", crash.allocated),
        neighbour("What probably overflowed", crash.culprit, crash.culprit_allocated),
        crash.before.address === crash.culprit.address
            ? null
            : neighbour("Before it", crash.before, crash.before_allocated),
        neighbour("After it", crash.after, crash.after_allocated),
    );
}
