// The top of the page: what was measured, its main figures, and the findings.

import type { Figure, Finding, Metric, Moment, Process } from "./data";
import { button, type Child, element, facts, missing, note, section } from "./dom";
import { bytes, count } from "./format";
import { byTime, momentName, momentPhrase } from "./moments";

const METRIC_OF_FINDING: Record<string, Metric | undefined> = {
    pinning_site: "pinned_bytes",
    cold_site: "cold_bytes",
};

function mainFigures({ report }: Moment): HTMLElement {
    const entries: [string, Figure | undefined, typeof bytes][] = [
        ["Live, as requested", report.heap?.live_bytes, bytes],
        ["Live blocks", report.heap?.live_blocks, count],
        ["Kernel's high-water mark", report.rss.high_water_bytes, bytes],
        ["Swap", report.swap_bytes, bytes],
        ["Cgroup limit", report.cgroup?.limit_bytes, bytes],
        ["Threads", report.threads.live, count],
    ];
    return facts(
        entries.flatMap(([term, figure, format]): [string, string][] =>
            typeof figure === "number" ? [[term, format(figure)]] : [],
        ),
    );
}

export function headline(process: Process, moment: Moment | null): HTMLElement {
    const resident =
        moment === null ? "" : `: ${bytes(moment.report.rss.total)} resident ${momentPhrase(moment)}`;
    return element(
        "div",
        { class: "headline" },
        element("h1", {}, element("bdi", {}, process.name), resident),
        element("p", { class: "command" }, element("code", {}, process.command)),
        element("p", { class: "note" }, `Process ${process.pid}. ${process.ending}`),
        process.problem === null ? null : element("p", { class: "problem" }, process.problem),
        moment === null ? null : mainFigures(moment),
    );
}

/** Findings put commands between backquotes. */
function prose(text: string): Child[] {
    const pieces = text.split("`");
    return pieces.length % 2 === 0
        ? [text]
        : pieces.map((piece, i) => (i % 2 === 0 ? piece : element("code", {}, piece)));
}

/** Links to the peak, the end and the marks that have a finding which these lack. */
function elsewhere(process: Process, shown: Finding[], choose: (moment: Moment) => void): Child {
    const isNew = ({ kind, site }: Finding) =>
        !shown.some((other) => other.kind === kind && other.site === site);
    const links = byTime(process.moments)
        .filter(
            (moment) =>
                (moment.is_peak || moment.is_end || moment.label !== null) &&
                moment.report.findings.some(isNew),
        )
        .map((moment) => button(momentName(moment), () => choose(moment), { class: "link" }));
    return links.length === 0 ? null : note("Other findings at:", ...links);
}

export function findingsSection(
    process: Process,
    { report }: Moment,
    reveal: (siteId: number, metric: Metric) => void,
    choose: (moment: Moment) => void,
): HTMLElement {
    const { findings } = report;
    const card = ({ kind, title, evidence, advice, site }: Finding) =>
        element(
            "article",
            { class: "finding" },
            element("h3", {}, title),
            element("p", {}, evidence),
            element("p", {}, element("b", {}, "Try: "), ...prose(advice)),
            site === null
                ? null
                : button("Show the stack", () => reveal(site, METRIC_OF_FINDING[kind] ?? "live_bytes"), {
                      class: "link",
                  }),
        );
    if (report.heap === null) {
        return section(
            "findings",
            "Findings",
            missing(
                "Findings need glassheap's allocator. Run the program on it:",
                "glassheap run -- COMMAND",
            ),
        );
    }
    const none = element("p", { class: "healthy" }, "Nothing stands out at this moment.");
    return section(
        "findings",
        "Findings",
        ...(findings.length > 0 ? findings.map(card) : [none]),
        elsewhere(process, findings, choose),
    );
}
