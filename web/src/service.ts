// The opening of the page for a tree of processes: its memory over time, its cgroup, and who runs in it.

import { bytesAxis, chart, colour, FROM_ZERO, stepLine, timeAxis } from "./chart";
import type { Member, Page, Process, Service } from "./data";
import { button, type Child, type Column, element, facts, longTable, section } from "./dom";
import { bytes, change, counted, duration, largest } from "./format";

const FIRST_MEMBERS = 6;

function overTime({ ticks, cgroup }: Service): Child {
    if (new Set(ticks.map(([time]) => time)).size < 2) {
        return null;
    }
    const sums = ticks.map(([, sum]) => sum);
    const limit = cgroup.limit_bytes;
    const lines = limit === null ? [] : [ticks.map(([, , charge]) => charge), ticks.map(() => limit)];
    const styles = [stepLine(colour("muted")), { ...stepLine(colour("warning")), dash: [6, 4] }];
    const row = (name: string, value: string) => element("div", {}, element("span", {}, name), value);
    return chart(
        {
            label: `The service's memory over time, at most ${bytes(largest(sums))}`,
            height: 170,
            padding: [8, 20, 0, 0],
            scales: { x: { time: false }, y: FROM_ZERO },
            axes: [timeAxis(), bytesAxis()],
            series: [
                {},
                { ...stepLine(colour("accent")), fill: colour("line") },
                ...styles.slice(0, lines.length),
            ],
            explain: (tick) => [
                element("b", {}, row(duration(ticks[tick]?.[0] ?? 0), bytes(sums[tick] ?? null))),
                ...lines.map((values, line) =>
                    row(line === 0 ? "cgroup's charge" : "limit", bytes(values[tick] ?? null)),
                ),
            ],
        },
        [ticks.map(([time]) => time), sums, ...lines],
    );
}

/** Without a limit, the group is mostly a whole session or machine. */
export function chargeFacts({ cgroup }: Pick<Service, "cgroup">): Child {
    const entries: [string, number | null][] = [
        [cgroup.throttles ? "Cgroup's memory.high" : "Cgroup limit", cgroup.limit_bytes],
        ["Charged", cgroup.current_bytes],
        ["For processes", cgroup.anonymous_bytes],
        ["Page cache", cgroup.page_cache_bytes],
        ["Tmpfs and shared", cgroup.tmpfs_bytes],
        ["Kernel", cgroup.kernel_bytes],
    ];
    return cgroup.limit_bytes === null ? null : facts(entries.map(([term, figure]) => [term, bytes(figure)]));
}

export function serviceOpening(page: Page, choose: (process: Process) => void): Node[] {
    const { service } = page;
    const opener = (member: Member) => {
        const process = page.processes.find(({ id, pid }) => id === member.process && pid === member.pid);
        const title = `${member.is_master ? "(parent) " : ""}${member.command}`;
        return process === undefined ? title : button(title, () => choose(process), { class: "link title" });
    };
    const growth = ({ growth_bytes_per_second: rate }: Member) =>
        rate === null ? bytes(null) : Math.abs(rate) < 1024 ? "0" : `${change(rate)}/s`;
    const columns: Column<Member>[] = [
        { title: "Process", cell: opener },
        { title: "Pid", kind: "number wide", cell: (member) => String(member.pid) },
        { title: "Private", kind: "number", cell: (member) => bytes(member.private_bytes) },
        { title: "Growth", kind: "number", cell: growth },
        { title: "Resident", kind: "number wide", cell: (member) => bytes(member.rss_bytes) },
    ];
    const isPeak = service.pss_bytes === service.peak_pss_bytes;
    const when =
        page.recording === null
            ? ""
            : `${isPeak ? " at its peak," : ""} ${duration(service.time_ms ?? 0)} in`;
    const size =
        service.pss_bytes === null ? "" : `: ${bytes(service.pss_bytes)}${when}, each page counted once`;
    const processes = counted(service.processes ?? service.members.length, "process", "processes");
    return [
        element(
            "div",
            { class: "headline" },
            element("h1", {}, element("bdi", {}, service.name), ` (${processes})${size}`),
            chargeFacts(service),
        ),
        section(
            "service",
            "The service",
            overTime(service),
            longTable("Processes", columns, service.members, FIRST_MEMBERS),
        ),
    ];
}
