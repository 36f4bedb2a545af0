// Puts the page together, and holds which process and moment it shows.

import "uplot/dist/uPlot.min.css";
import "./theme.css";
import "./page.css";
import { classesSection } from "./classes";
import { type Moment, type Page, type Process, readPage } from "./data";
import { button, code, element, fill, note, refreshDrawings } from "./dom";
import { bytes, counted, duration } from "./format";
import { largeSection } from "./large";
import { byTime, momentName } from "./moments";
import { residentSection } from "./resident";
import { SitesSection } from "./sites";
import { Stacks } from "./stacks";
import { structsSection } from "./structs";
import { findingsSection, headline } from "./summary";
import { workingSetSection } from "./working_set";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark: boolean): void {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
}

function momentOption(moment: Moment): HTMLOptionElement {
    const names = new Set([momentName(moment), duration(moment.time_ms), bytes(moment.report.rss.total)]);
    return new Option([...names].join(" · "));
}

class ReportPage {
    private readonly processPicker = element("select", { id: "process" });
    private readonly momentPicker = element("select", { id: "moment" });
    private readonly above = element("div");
    private readonly below = element("div");
    private readonly sites: SitesSection;
    private process: Process;
    private moment: Moment | null = null;

    constructor(
        private readonly page: Page,
        holder: Element,
    ) {
        this.sites = new SitesSection(new Stacks(page.stacks));
        this.process = page.processes[0];
        fill(holder, this.header(), element("main", {}, this.above, this.sites.element, this.below));
        this.chooseProcess(this.process);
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
            this.chooseMoment(byTime(this.process.moments)[this.momentPicker.selectedIndex] ?? null),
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

    private chooseProcess(process: Process): void {
        this.process = process;
        document.title = `${process.name} (${process.pid}) · glassheap`;
        fill(this.momentPicker, ...byTime(process.moments).map(momentOption));
        this.momentPicker.disabled = process.moments.length === 0;
        this.moment = null;
        this.chooseMoment(process.moments[0] ?? null);
    }

    private chooseMoment(moment: Moment | null): void {
        if (moment !== null && moment === this.moment) {
            return;
        }
        this.moment = moment;
        this.sites.element.hidden = moment === null;
        if (moment !== null) {
            this.momentPicker.selectedIndex = byTime(this.process.moments).indexOf(moment);
            this.sites.show(moment);
        }
        this.showMoment();
    }

    private showMoment(): void {
        const { page, process, moment } = this;
        const choose = (chosen: Moment) => this.chooseMoment(chosen);
        fill(this.above, headline(process, moment));
        fill(this.below, this.provenance());
        if (moment !== null) {
            this.above.append(
                findingsSection(process, moment, (site, metric) => this.sites.reveal(site, metric), choose),
                residentSection(page, process, moment, choose),
            );
            this.below.prepend(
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
        const leftOut = (what: string, flag: string) =>
            note(
                `To stay small, this page leaves out ${what}. `,
                code(`glassheap report ${flag}`),
                " puts one first.",
            );
        return element(
            "div",
            { class: "provenance" },
            note(`Made by glassheap ${version} from ${recording ?? "a running process"}.`),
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
