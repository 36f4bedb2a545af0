// The top of the page: what was measured, its main figures, and the findings.

import type { Figure, Finding, Moment, Process, Service } from "./data";
import { button, type Child, element, facts, missing, note, section } from "./dom";
import { bytes, count } from "./format";
import { byTime, isOfCore, momentName, momentPhrase } from "./moments";
import { chargeFacts } from "./service";

function mainFigures({ report }: Moment): HTMLElement {
    const entries: [string, Figure | undefined, typeof bytes][] = [
        ["Live, as requested", report.heap?.live_bytes, bytes],
        ["Live blocks", report.heap?.live_blocks, count],
        ["Kernel's high-water mark", report.rss.high_water_bytes, bytes],
        ["Swap", report.swap_bytes, bytes],
        ["Threads", report.threads.live, count],
    ];
    return facts(
        entries.flatMap(([term, figure, format]): [string, string][] =>
            typeof figure === "number" ? [[term, format(figure)]] : [],
        ),
    );
}

function sizeOf(moment: Moment): string {
    const { rss, heap } = moment.report;
    return isOfCore(moment)
        ? `: ${bytes(heap?.live_bytes ?? null)} live, by its core`
        : `: ${bytes(rss.total)} resident ${momentPhrase(moment)}`;
}

export function headline(process: Process, moment: Moment | null, isAlone: boolean): HTMLElement {
    return element(
        "div",
        { class: "headline", id: "chosen" },
        element(
            isAlone ? "h1" : "h2",
            { class: "name" },
            element("bdi", {}, process.name),
            moment === null ? null : sizeOf(moment),
        ),
        element("p", { class: "command" }, element("code", {}, process.command)),
        element("p", { class: "note" }, `Process ${process.pid}. ${process.ending}`),
        process.problem === null ? null : element("p", { class: "problem" }, process.problem),
        moment === null ? null : mainFigures(moment),
        moment !== null && isAlone ? chargeFacts(moment.report) : null,
        moment?.report.unsteady
            ? element("p", { class: "problem" }, "The heap changed too fast to be read whole at this moment.")
            : null,
    );
}

/** Findings put commands between backquotes. */
function prose(text: string): Child[] {
    const pieces = text.split("`");
    return pieces.length % 2 === 0
        ? [text]
        : pieces.map((piece, i) => (i % 2 === 0 ? piece : element("code", {}, piece)));
}

/** The same for one fault at any moment. */
export function findingKey({ pid, kind, sites }: Finding): string {
    return `${pid}.${kind}.${sites[0] ?? ""}`;
}

/** Links to the peak, the end and the marks that have a finding which these lack. */
function elsewhere(process: Process, shown: Finding[], choose: (moment: Moment) => void): Child {
    const isNew = (finding: Finding) => !shown.some((other) => findingKey(other) === findingKey(finding));
    const links = byTime(process.moments)
        .filter(
            (moment) =>
                (moment.is_peak || moment.is_end || moment.label !== null) && moment.findings.some(isNew),
        )
        .map((moment) => button(momentName(moment), () => choose(moment), { class: "link" }));
    return links.length === 0 ? null : note("Other findings at:", ...links);
}

/** Those of the moment, and those that the other processes have in the service's list. */
export function findingsSection(
    service: Service,
    process: Process,
    moment: Moment,
    openerOf: (finding: Finding) => (() => void) | null,
    choose: (moment: Moment) => void,
): HTMLElement {
    const isOfService = ({ kind }: Finding) => kind === "growing_charge" || kind === "growing_service";
    const isOwn = (finding: Finding) =>
        finding.pid === process.pid && finding.process === process.id && !isOfService(finding);
    const ofOthers = service.findings.filter((finding) => !isOwn(finding));
    const rank = (finding: Finding) => {
        const at = service.findings.findIndex((other) => findingKey(other) === findingKey(finding));
        return at < 0 ? service.findings.length : at;
    };
    const findings = [...moment.findings, ...ofOthers].sort((a, b) => rank(a) - rank(b));
    const card = (finding: Finding) => {
        const member = service.members.find(({ pid }) => pid === finding.pid);
        const open = isOfService(finding) ? null : openerOf(finding);
        return element(
            "article",
            { class: "finding" },
            element("h3", {}, finding.title),
            service.is_tree && !isOfService(finding)
                ? note(`In process ${finding.pid}`, member ? `: ${member.command}` : null)
                : null,
            element("p", {}, finding.evidence),
            element("p", {}, element("b", {}, "Try: "), ...prose(finding.advice)),
            open === null
                ? null
                : button(finding.sites.length > 0 ? "Show the stack" : "Show that moment", open, {
                      class: "link",
                  }),
        );
    };
    const none =
        moment.report.heap === null
            ? missing(
                  "Findings need glassheap's allocator. Run the program on it:",
                  "glassheap run -- COMMAND",
              )
            : element("p", { class: "healthy" }, "Nothing stands out at this moment.");
    return section(
        "findings",
        "Findings",
        ...service.notes.map((text) => element("p", { class: "problem" }, text)),
        ...(findings.length > 0 || service.is_undecided ? findings.map(card) : [none]),
        elsewhere(process, findings, choose),
    );
}
