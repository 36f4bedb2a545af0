// Puts the page together, and holds which process and moment it shows.

import "uplot/dist/uPlot.min.css";
import "./theme.css";
import "./page.css";
import { type Address, readAddress, writeAddress } from "./address";
import { classesSection } from "./classes";
import { crashSection } from "./crash";
import { type Finding, type Metric, type Moment, type Page, type Process, readPage } from "./data";
import { button, code, element, fill, note, refreshDrawings } from "./dom";
import { bytes, counted, duration } from "./format";
import { largeSection } from "./large";
import { leaksSection } from "./leaks";
import { mappingsSection } from "./mappings";
import { byTime, isOfCore, momentName } from "./moments";
import { residentSection } from "./resident";
import { serviceOpening } from "./service";
import { SitesSection } from "./sites";
import { Stacks } from "./stacks";
import { structsSection } from "./structs";
import { findingKey, findingsSection, headline } from "./summary";
import { workingSetSection } from "./working_set";

const METRIC_OF_FINDING: Record<string, Metric | undefined> = {
    growing_site: "live_bytes",
    pinning_site: "pinned_bytes",
    lost_memory: "lost_bytes",
    cold_site: "cold_bytes",
    large_cache_thrashing: "allocated_bytes",
};

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark: boolean): void {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
}

function momentOption(moment: Moment): HTMLOptionElement {
    const names = new Set([momentName(moment), duration(moment.time_ms), bytes(moment.report.rss.total)]);
    return new Option(isOfCore(moment) ? "core" : [...names].join(" · "), String(moment.id));
}

class ReportPage {
    private readonly processPicker = element("select", { id: "process" });
    private readonly momentPicker = element("select", { id: "moment" });
    private readonly above = element("div");
    private readonly below = element("div");
    private readonly stacks: Stacks;
    private readonly sites: SitesSection;
    private process: Process;
    private moment: Moment | null = null;
    private address = readAddress();

    constructor(
        private readonly page: Page,
        holder: Element,
    ) {
        this.stacks = new Stacks(page.stacks);
        this.sites = new SitesSection(this.stacks, this.comparisons(), (changes) => this.go(changes));
        this.process = page.processes[0];
        fill(holder, this.header(), element("main", {}, this.above, this.sites.element, this.below));
        this.show();
        addEventListener("hashchange", () => {
            this.address = readAddress();
            this.show();
        });
        new ResizeObserver(() => requestAnimationFrame(refreshDrawings)).observe(holder);
        prefersDark.addEventListener("change", () => this.changeTheme(prefersDark.matches));
        addEventListener("keydown", (event) => {
            if (event.key === "/" && event.target !== this.sites.searchBox) {
                event.preventDefault();
                this.sites.searchBox.focus();
            }
        });
    }

    private header(): HTMLElement {
        const { processes } = this.page;
        fill(
            this.processPicker,
            ...processes.map(
                ({ name, pid, peak_bytes }) => new Option(`${name} (${pid}) · ${bytes(peak_bytes)}`),
            ),
        );
        this.processPicker.addEventListener("change", () =>
            this.chooseProcess(processes[this.processPicker.selectedIndex] ?? this.process),
        );
        this.momentPicker.addEventListener("change", () =>
            this.go({ moment: this.momentPicker.value, finding: "" }),
        );
        const toggleTheme = () => this.changeTheme(document.documentElement.dataset.theme !== "dark");
        return element(
            "header",
            {},
            element(
                "div",
                {},
                element("span", { class: "brand" }, "glassheap"),
                element("label", {}, element("span", {}, "Process"), this.processPicker),
                element("label", {}, element("span", {}, "Moment"), this.momentPicker),
                button("", toggleTheme, {
                    class: "theme",
                    "aria-label": "Light or dark",
                    title: "Light or dark",
                }),
            ),
        );
    }

    private changeTheme(dark: boolean): void {
        setTheme(dark);
        this.showMoment();
    }

    private comparisons(): HTMLElement[] {
        return this.page.processes.map(({ name, pid, moments }) =>
            element("optgroup", { label: `${name} (${pid})` }, ...byTime(moments).map(momentOption)),
        );
    }

    private go(changes: Partial<Address>): void {
        this.address = { ...this.address, ...changes };
        writeAddress(this.address);
        this.show();
    }

    private chooseProcess(process: Process): void {
        this.go({ process: String(process.id), moment: "", finding: "" });
    }

    /** Null if the page lacks the finding's moment. */
    private openerOf(finding: Finding): (() => void) | null {
        const process = this.page.processes.find(
            ({ id, pid }) => id === finding.process && pid === finding.pid,
        );
        const hasSites = finding.sites.length > 0;
        if (!process?.moments.some(({ id }) => id === finding.moment)) {
            return null;
        }
        return () => {
            this.go({
                process: String(process.id),
                moment: String(finding.moment),
                finding: hasSites ? findingKey(finding) : "",
                measure: METRIC_OF_FINDING[finding.kind] ?? "",
                against: "",
                search: "",
            });
            if (hasSites) {
                this.sites.reveal();
            } else {
                document.getElementById("resident")?.scrollIntoView();
            }
        };
    }

    /** Makes the page what the address says. What the address gets wrong falls back to the default. */
    private show(): void {
        const { page, address } = this;
        const process = page.processes.find(({ id }) => String(id) === address.process) ?? page.processes[0];
        const moment =
            process.moments.find(({ id }) => String(id) === address.moment) ?? process.moments[0] ?? null;
        const hasMoved = process !== this.process || moment !== this.moment || !this.above.hasChildNodes();
        this.process = process;
        this.moment = moment;
        this.sites.element.hidden = moment === null;
        if (moment !== null) {
            const moments = page.processes.flatMap((each) => each.moments);
            const finding = [page.service, ...process.moments]
                .flatMap(({ findings }) => findings)
                .find((each) => each.moment === moment.id && findingKey(each) === address.finding);
            this.sites.show(
                address,
                moment,
                moments.find(({ id }) => String(id) === address.against) ?? null,
                finding ?? null,
            );
        }
        if (hasMoved) {
            document.title = `${process.name} (${process.pid}) · glassheap`;
            this.processPicker.selectedIndex = page.processes.indexOf(process);
            fill(this.momentPicker, ...byTime(process.moments).map(momentOption));
            this.momentPicker.disabled = moment === null;
            this.momentPicker.value = String(moment?.id);
            this.showMoment();
        }
    }

    private showMoment(): void {
        const { page, process, moment } = this;
        const { service } = page;
        const choose = (chosen: Moment) => this.go({ moment: String(chosen.id), finding: "" });
        const title = headline(process, moment, !service.is_tree);
        const findings =
            moment === null
                ? null
                : findingsSection(service, process, moment, (finding) => this.openerOf(finding), choose);
        const openProcess = (chosen: Process) => {
            this.chooseProcess(chosen);
            document.getElementById("chosen")?.scrollIntoView();
        };
        fill(
            this.above,
            moment === null ? null : crashSection(moment),
            ...(service.is_tree
                ? [...serviceOpening(page, openProcess), findings, title]
                : [title, findings]),
            moment === null ? null : leaksSection(moment),
        );
        fill(this.below, this.provenance());
        if (moment !== null) {
            this.above.append(...(isOfCore(moment) ? [] : [residentSection(page, process, moment, choose)]));
            const mappings = mappingsSection(page, this.stacks, moment);
            this.below.prepend(
                ...(mappings === null ? [] : [mappings]),
                classesSection(page, process, moment),
                largeSection(page, moment),
                workingSetSection(moment),
                structsSection(moment),
            );
        }
        refreshDrawings();
    }

    private provenance(): HTMLElement {
        const { version, recording, processes_left_out } = this.page;
        const source = this.moment !== null && isOfCore(this.moment) ? "a core" : "a running process";
        const leftOut = (what: string, flag: string) =>
            note(
                `To stay small, this page leaves out ${what}. `,
                code(`glassheap report ${flag}`),
                " puts one first.",
            );
        return element(
            "div",
            { class: "provenance" },
            note(`Made by glassheap ${version} from ${recording ?? source}.`),
            processes_left_out > 0
                ? leftOut(counted(processes_left_out, "smaller process", "smaller processes"), "--pid N")
                : null,
            this.process.marks_left_out > 0
                ? leftOut(counted(this.process.marks_left_out, "mark"), "--at LABEL")
                : null,
        );
    }
}

async function start(): Promise<void> {
    const holder = document.getElementById("report") ?? document.body;
    try {
        new ReportPage(await readPage(), holder);
    } catch (error) {
        fill(
            holder,
            element(
                "main",
                {},
                element(
                    "p",
                    { class: "problem" },
                    `This report cannot be shown (${String(error)}). The file may be cut short; write it again with `,
                    code("glassheap report --html"),
                    ".",
                ),
            ),
        );
    }
}

setTheme(prefersDark.matches);
addEventListener("DOMContentLoaded", () => void start());
