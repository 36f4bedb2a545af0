// The page in a browser, on real recordings. The server's sizes are those in tests/web/server.c.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { statSync, truncateSync } from "node:fs";
import { join, resolve } from "node:path";
import { after, before, describe, it } from "node:test";
import type { Browser, Page } from "playwright-core";
import { folder, glassheap, launch, program, record, visit } from "./harness";

const HOSTILE = "</script><!--<img src=x onerror=alert(1)>\"'&amp;$&";

async function chooseMoment(page: Page, label: string): Promise<void> {
    const options = await page.locator("#moment option").allTextContents();
    await page.selectOption("#moment", { index: options.findIndex((text) => text.startsWith(label)) });
}

const siteNames = (page: Page) => page.locator(".site b").allTextContents();
const boxNames = (page: Page) =>
    page.locator(".flame g").evaluateAll((all) => all.map((box) => box.getAttribute("name")));
const textOf = (page: Page, selector: string) => page.locator(selector).first().innerText();

void describe("the report page", () => {
    let browser: Browser;
    let server: string;
    before(async () => {
        server = record("server", "--sample-bytes", "1", "--", program("web_server"));
        browser = await launch();
    });
    after(() => browser.close());

    void it("has every section in order, and names the command for those without data", () =>
        visit(browser, server, async (page) => {
            assert.deepEqual(await page.locator("section h2").allTextContents(), [
                "The service",
                "Findings",
                "Resident memory",
                "Allocation sites",
                "Outside the heap",
                "Size classes",
                "Large blocks and their cache",
                "Working set",
                "Struct fields",
            ]);
            assert.match(
                await textOf(page, "h1"),
                /^web_server \(1 process\): [\d.]+ MiB at its peak.*counted once/,
            );
            assert.match(await textOf(page, "#service tbody tr"), /web_server.*\d+.*MiB/s);
            assert.match(await textOf(page, "#chosen .name"), /^web_server: [\d.]+ MiB resident at .*peak/);
            assert.equal(await page.locator("#resident canvas").count(), 2);
            assert.match(await textOf(page, "#working-set"), /glassheap cc COMPILER/);
            assert.match(await textOf(page, "#structs"), /glassheap cc --fields/);
            await page.getByLabel("Cold", { exact: true }).check();
            assert.match(await textOf(page, "#sites"), /glassheap run --cold/);
            assert.doesNotMatch(await textOf(page, "main"), /undefined|NaN|null/);
        }));

    void it("draws what is lost and who holds the rest, each as wide as its bytes", () => {
        const steps = [program("reports_losses"), "lose", "keep", "keep"];
        return visit(browser, record("lost", "--leaks", "--sample-bytes", "1", ...steps), async (page) => {
            const widthOf = async (name: string) =>
                (await page.locator(".holder-map span", { hasText: name }).first().boundingBox())?.width ?? 0;
            assert(Math.abs((await widthOf("kept_list")) / (await widthOf("lost")) - 3) < 0.05);
            assert.match(await textOf(page, "#leaks tbody tr"), /2,000-byte blocks.*lose_blocks.*195 KiB/s);
            assert.match(await textOf(page, ".holders"), /kept_list.*586 KiB.*keep_blocks/s);
            await page.locator(".finding", { hasText: "is lost" }).getByText("Show the stack").click();
            assert.deepEqual(await siteNames(page), ["lose_blocks"]);
            assert.doesNotMatch(await textOf(page, "main"), /undefined|NaN|null/);
        });
    });

    void it("opens with a misuse", () =>
        visit(browser, record("crash", program("reports_losses"), "fork", "twice"), async (page) => {
            assert.match(
                await textOf(page, "section"),
                /^It misused memory.*double free.*free_twice.*losses\.c:\d+/s,
            );
            assert.doesNotMatch(await textOf(page, "main"), /undefined|NaN|null/);
        }));

    void it("shows a core, and the recording of its scan", async () => {
        const env = {
            ...process.env,
            LD_PRELOAD: resolve(program(""), "../../libglassheap.so"),
            GLASSHEAP_OPTIONS: "allow_inspect=1:sample_bytes=1",
        };
        const child = spawn(program("reports_losses"), ["lose", "keep", "wait"], { env });
        try {
            await once(child.stdout, "data");
            execFileSync("gcore", ["-o", "core", String(child.pid)], { cwd: folder, stdio: "pipe" });
        } finally {
            child.kill();
        }
        const core = `core.${child.pid ?? 0}`;
        glassheap("leaks", core, "-o", "core.ghr");
        for (const source of [core, "core.ghr"]) {
            glassheap("report", source, "--html", "core.html");
            await visit(browser, join(folder, "core.html"), async (page) => {
                assert.match(await textOf(page, "#chosen .name"), /KiB live, by its core$/);
                assert.deepEqual((await siteNames(page)).slice(0, 2), ["keep_blocks", "lose_blocks"]);
                assert.equal(await page.locator("#leaks").count(), Number(source !== core));
                assert.doesNotMatch(await textOf(page, "main"), /undefined|NaN|null/);
            });
        }
    });

    void it("ranks mappings by resident bytes, and names their files as text", () => {
        const known = `cd '${folder}' && exec '${program("mappings_known")}' every_kind < /dev/null`;
        return visit(browser, record("mappings", "--", "sh", "-c", known), async (page) => {
            assert.match(await textOf(page, ".sites tbody tr"), /cut_up.*\[mapping\].*10 MiB/s);
            assert.match(await textOf(page, ".sites"), /map_file.*\[mapping of \S+data <b>\.bin\]/);
            assert.match(await textOf(page, "#mappings tbody tr"), /\[anonymous\] at 0x.*11 MiB/s);
            assert.match(await textOf(page, "#mappings"), /data <b>\.bin\s+map_file known\.c/);
            await page.getByLabel("Live", { exact: true }).check();
            assert.equal((await siteNames(page))[0], "reserve");
        });
    });

    void it("follows the moment, the metric and the process", () =>
        visit(browser, server, async (page) => {
            await chooseMoment(page, "busy");
            assert.match(await textOf(page, ".sites tbody tr"), /request_parse.*45\.8 MiB.*200,000/s);
            assert.match(await textOf(page, "#classes tbody tr"), /212,500/);
            await chooseMoment(page, "drained");
            assert.match(await textOf(page, ".sites tbody tr"), /cache_entry_new.*19\.1 MiB.*20,000/s);
            await page.getByLabel("Allocated", { exact: true }).check();
            assert.equal((await siteNames(page))[0], "request_parse");
            await page.getByLabel("Pinned", { exact: true }).check();
            assert.equal((await siteNames(page))[0], "session_new");
            await page.getByLabel("Live", { exact: true }).check();
            await page.selectOption("#process", { index: 1 });
            await chooseMoment(page, "worker ready");
            assert.match(await textOf(page, ".sites tbody tr"), /run_worker.*5 MiB/s);
            assert.match(await textOf(page, "#large"), /Live bytes\s+5 MiB/);
        }));

    void it("leads from a finding to its own moment, total and stack", () =>
        visit(browser, server, async (page) => {
            const before = await textOf(page, "#chosen .name");
            const finding = page.locator(".finding", { hasText: "session_new" }).first();
            const pinned = Number(/pins (\d+) MiB/.exec(await finding.innerText())?.[1]);
            await finding.getByRole("button").click();
            assert.notEqual(await textOf(page, "#chosen .name"), before);
            assert.deepEqual(await siteNames(page), ["session_new"]);
            assert(Math.abs(parseFloat(await textOf(page, ".sites td.chosen")) - pinned) <= 0.5);
            assert.match(
                await textOf(page, ".stack"),
                /session_new .*server\.c:\d+\s+handle_request.*\s+serve.*\s+main/,
            );
        }));

    void it("explains the chart under the pointer, and chooses a moment on a click", () =>
        visit(browser, server, async (page) => {
            const chart = page.locator("#resident .u-over").first();
            const { width } = (await chart.boundingBox()) ?? assert.fail();
            await chart.click({ position: { x: width - 1, y: 100 } });
            await page.locator("#chosen .name", { hasText: "at its end" }).waitFor();
            await chart.hover({ position: { x: width * 0.7, y: 100 } });
            await page.locator(".tip:visible", { hasText: "live heap" }).waitFor();
        }));

    void it("keeps the moment on a double click, and the zoom on a change of measure", () =>
        visit(browser, server, async (page) => {
            await chooseMoment(page, "busy");
            await page.clock.install();
            await page
                .locator("#resident .u-over")
                .first()
                .dblclick({ position: { x: 5, y: 100 } });
            await page.clock.runFor(2000);
            assert.match(await textOf(page, "#chosen .name"), /busy/);
            await page.locator('.flame g[name="warm_cache"] rect').click();
            await page.getByLabel("Allocated", { exact: true }).check();
            assert.deepEqual(await siteNames(page), ["cache_entry_new", "index_new"]);
        }));

    void it("compares two moments, and keeps the view in its address", () =>
        visit(browser, server, async (page) => {
            await chooseMoment(page, "drained");
            const busy = await page.locator("#against option", { hasText: "busy" }).getAttribute("value");
            await page.selectOption("#against", busy);
            await page.getByRole("searchbox").fill("handle_request");
            for (const step of ["as chosen", "after a reload"]) {
                assert.match(await textOf(page, "#chosen .name"), /drained/, step);
                assert.deepEqual(await siteNames(page), ["request_parse", "session_new"], step);
                assert.match(await textOf(page, ".sites tbody tr"), /45\.8 MiB\s+0 B\s+−45\.8 MiB/, step);
                await page.reload();
                await page.locator("main").waitFor();
            }
            await page.getByRole("searchbox").fill("");
            const colourOf = (name: string) =>
                page.locator(`.flame g[name="${name}"] rect`).getAttribute("fill");
            assert.match((await colourOf("request_parse")) ?? "", /shrank\) 100%/);
            assert.match((await colourOf("cache_entry_new")) ?? "", / 0%/);
            await page.selectOption("#process", { index: 1 });
            await page.getByLabel("Allocated", { exact: true }).check();
            await page.reload();
            assert.equal(
                await page.locator("#process").evaluate((picker: HTMLSelectElement) => picker.selectedIndex),
                1,
            );
            assert(await page.getByLabel("Allocated", { exact: true }).isChecked());
        }));

    void it("has the sites of the text report, finds them as printed, and shows a deep match", async () => {
        const file = record("paths", "--sample-bytes", "1", "--", program("web_paths"));
        const [, place = ""] =
            /new_node \((paths\.c:\d+)\), by 2 stacks/.exec(glassheap("report", "paths.ghr")) ??
            assert.fail();
        await visit(browser, file, async (page) => {
            assert.match(await textOf(page, ".sites tbody tr"), /new_node.*by 2 stacks.*\s3 MiB/s);
            for (const query of [place, `new_node ${place}`, `new_node (${place})`]) {
                await page.getByRole("searchbox").fill(query);
                assert.deepEqual(await siteNames(page), ["new_node"]);
            }
            await page.locator(".site").click();
            assert.equal(await page.locator(".stack ol").count(), 2);
            await page.getByRole("searchbox").fill("at_the_bottom");
            const graph = (await page.locator(".flame").boundingBox()) ?? assert.fail();
            const match = (await page.locator('.flame [fill*="match"]').boundingBox()) ?? assert.fail();
            assert(match.y >= graph.y && match.y + match.height <= graph.y + graph.height);

            await page.setViewportSize({ width: 420, height: 800 });
            await page.locator(".site").click();
            assert(((await page.locator(".site").boundingBox())?.width ?? 0) > 150);
        });
    });

    void it("gives each process its moments, or the reason that it has one", async () => {
        const steps =
            "fork hold 9 mark one hold 9 mark two end reap fork hold 1 mark only _exit 0 end reap hold 30";
        await visit(browser, record("tree", "--", program("recorded"), ...steps.split(" ")), async (page) => {
            for (const index of [1, 2]) {
                await page.selectOption("#process", { index });
                const moments = await page.locator("#moment option").count();
                assert(index === 2 || moments >= 3);
                assert.match(
                    await textOf(page, "#resident"),
                    moments > 1 ? /nearest moment|read only once/ : /Only one moment|read only once/,
                );
            }
        });
    });

    void it("advises on missing names as the text does", async () => {
        execFileSync("strip", ["-o", join(folder, "stripped"), program("web_paths")]);
        await visit(browser, record("stripped", "--sample-bytes", "1", "--", "./stripped"), async (page) =>
            assert.match(
                await textOf(page, "#sites"),
                /Names are missing for .*stripped.*GLASSHEAP_DEBUG_PATH/,
            ),
        );
    });

    void it("searches and zooms by keyboard", () =>
        visit(browser, server, async (page) => {
            await chooseMoment(page, "busy");
            await page.keyboard.press("/");
            await page.keyboard.type(" HANDLE_req");
            assert.deepEqual(await siteNames(page), ["request_parse", "session_new"]);
            assert.match(await textOf(page, "#sites .note"), /^48\.6 MiB \(\d+% of/);
            assert.equal(
                await page.locator('.flame g:has([fill*="match"])').getAttribute("name"),
                "handle_request",
            );
            await page.keyboard.type("(*");
            assert.deepEqual(await siteNames(page), []);
            await page.getByRole("searchbox").fill("");

            await page.keyboard.press("Tab");
            const levels = await page
                .locator('.flame g[name="serve"]')
                .evaluate((box) => (box as unknown as { __data__: { depth: number } }).__data__.depth);
            for (const key of [...Array<string>(levels).fill("ArrowDown"), "ArrowRight", "Enter"]) {
                await page.keyboard.press(key);
            }
            assert.deepEqual(await siteNames(page), ["cache_entry_new", "index_new"]);
            assert(!(await boxNames(page)).includes("serve"));
            await page.keyboard.press("Escape");
            assert((await boxNames(page)).includes("serve"));
        }));

    void it("turns the flame graph over, and zooms on a click", () =>
        visit(browser, server, async (page) => {
            await chooseMoment(page, "busy");
            await page.getByLabel("Allocators first").check();
            assert.deepEqual((await boxNames(page)).slice(0, 3), ["all", "request_parse", "cache_entry_new"]);
            await page.locator('.flame g[name="index_new"] rect').click();
            assert.deepEqual(await siteNames(page), ["index_new"]);
        }));

    void it("fits a narrow window, in dark and in light", () =>
        visit(
            browser,
            server,
            async (page) => {
                const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
                assert.equal(await background(), "rgb(16, 20, 27)");
                await page.getByLabel("Light or dark").click();
                assert.equal(await background(), "rgb(245, 246, 248)");
                assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
                await page.setViewportSize({ width: 320, height: 700 });
                await page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth);
            },
            { colorScheme: "dark", viewport: { width: 400, height: 700 } },
        ));

    void it("keeps names, labels and command lines as text", async () => {
        const name = join(folder, "<img src=x>");
        execFileSync("objcopy", [
            "--strip-debug",
            `--redefine-sym=session_new=${HOSTILE}`,
            program("web_server"),
            name,
        ]);
        await visit(
            browser,
            record("<b>hostile", "--sample-bytes", "16k", "--", name, HOSTILE),
            async (page) => {
                await chooseMoment(page, HOSTILE);
                await page.getByRole("searchbox").fill(HOSTILE);
                assert.deepEqual(await siteNames(page), [HOSTILE]);
                assert((await boxNames(page)).includes(HOSTILE));
                await page.locator(".site").click();
                for (const selector of ["#chosen .name", "#service", ".command", "#findings", ".stack"]) {
                    assert((await textOf(page, selector)).includes(HOSTILE), selector);
                }
                assert.match(await page.title(), /^<img src=x>/);
                assert.equal(await page.locator("img").count(), 0);
            },
        );
    });

    void it("draws the working set and the structs of an instrumented build", async () => {
        glassheap(
            "cc",
            "--fields",
            "gcc",
            "-O1",
            "-g",
            resolve("../tests/web/particles.c"),
            "-o",
            "particles",
        );
        record("particles", "--", "./particles");
        glassheap("report", "particles.ghr", "--at", "end", "--html", "particles.html");
        await visit(browser, join(folder, "particles.html"), async (page) => {
            assert.match(await textOf(page, "#classes tbody tr"), /^runs ≤/);
            assert.equal(await page.locator("#working-set canvas").count(), 1);
            assert.match(await textOf(page, "#working-set tbody tr"), /^20 ms/);
            assert.match(await textOf(page, ".struct h3"), /particle/);
            const lines = await page.locator(".struct").first().locator(".cache-line").allInnerTexts();
            assert.deepEqual(
                lines.map((line) => line.split(/\s+/)),
                [
                    ["+0", "position", "kind", "name"],
                    ["+64", "name", "created", "speed"],
                    ["+128", "flags"],
                ],
            );
            assert.match(await textOf(page, ".struct"), /20,000 instances.*would save [\d,]+ misses, \d+%/s);
            assert.match(await textOf(page, ".struct pre"), /^struct particle {\s+double position;.*};$/s);
            assert.match(
                await textOf(page, ".struct"),
                /would shrink from \d+ to \d+ bytes with these cold fields in an array/,
            );
            assert.doesNotMatch(await textOf(page, "main"), /undefined|NaN|null/);
        });
    });

    void it("draws the miss curve, and ranks the sites for the chosen cache", async () => {
        glassheap("cc", "--misses", "gcc", "-O2", resolve("../tests/access/miss_life.c"), "-o", "misses");
        record("misses", "--", "./misses");
        glassheap("report", "misses.ghr", "--at", "end", "--html", "misses.html");
        await visit(browser, join(folder, "misses.html"), async (page) => {
            assert.match(await textOf(page, "#misses .facts"), /90% of accesses hit in\s+6(\.5)? MiB/);
            assert.equal(await page.locator("#misses canvas").count(), 1);
            assert.match(await textOf(page, "#misses tbody tr:nth-child(2)"), /^make_index/);
            await page.locator("#misses").getByLabel("1 MiB").check();
            assert.match(await textOf(page, "#misses tbody tr:nth-child(2)"), /^other memory/);
            assert.doesNotMatch(await textOf(page, "#misses"), /undefined|NaN|null/);
        });
    });

    void it("shows a running process that does not use the library", async () => {
        const sleeper = spawn("cat");
        await once(sleeper, "spawn");
        try {
            glassheap("report", String(sleeper.pid), "--html", "live.html");
        } finally {
            sleeper.kill();
        }
        await visit(browser, join(folder, "live.html"), async (page) => {
            assert.match(await textOf(page, "#resident"), /glassheap record \d+.*mapped files/s);
            for (const id of ["#findings", "#sites", "#classes", "#large"]) {
                assert.match(await textOf(page, id), /glassheap run -- COMMAND/);
            }
        });
    });

    void it("does not call a single scan the peak", async () => {
        const env = {
            LD_PRELOAD: resolve(program("web_server"), "../../../libglassheap.so"),
            GLASSHEAP_OPTIONS: "allow_inspect=1",
        };
        const sleeper = spawn("/bin/cat", { env });
        try {
            sleeper.stdin.write("up\n");
            await once(sleeper.stdout, "data");
            glassheap("leaks", String(sleeper.pid), "-o", "once.glassheap");
        } finally {
            sleeper.kill();
        }
        glassheap("report", "once.glassheap", "--html", "once.html");
        await visit(browser, join(folder, "once.html"), async (page) => {
            assert.match(await textOf(page, "h1"), /resident at “scan”$/);
        });
    });

    void it("holds 50,000 sites in under 10 MB, and says so when the file is cut short", async () => {
        const file = record("many", "--sample-bytes", "1", "--", program("web_many_sites"));
        assert(statSync(file).size < 10_000_000);
        await visit(browser, file, async (page) => {
            assert.match(await textOf(page, ".more"), /^12 of 1,02\d sites/);
            assert.match(await textOf(page, "#sites .note"), /by 50,00\d stacks/);
            await page.getByText("Show more").click();
            assert.equal((await siteNames(page)).length, 112);
            await page.getByRole("searchbox").fill("emit_plhd");
            assert.match(await textOf(page, "#sites .note"), /by 1,\d{3} stacks/);
            assert((await page.locator("*").count()) < 10_000);
        });
        truncateSync(file, 1_000_000);
        await visit(browser, file, async (page) => assert.match(await textOf(page, "main"), /cut short/));
    });
});
