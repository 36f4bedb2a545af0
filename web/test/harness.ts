// Records the test programs, writes their pages and opens them in headless Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";

const build = resolve(process.env.GLASSHEAP_BUILD ?? "../build");
export const folder = mkdtempSync(join(tmpdir(), "glassheap-page-"));
process.on("exit", () => rmSync(folder, { recursive: true }));

export function program(name: string): string {
    return join(build, "tests/bin", name);
}

/** Runs the command in the temporary folder, and gives its standard output. */
export function glassheap(...words: string[]): string {
    const options = { cwd: folder, encoding: "utf8", stdio: "pipe", maxBuffer: Infinity } as const;
    return execFileSync(join(build, "glassheap"), words, options);
}

/** Records NAME.ghr with the given words after `run`, and writes NAME.html. */
export function record(name: string, ...words: string[]): string {
    glassheap("run", "-o", `${name}.ghr`, ...words);
    glassheap("report", `${name}.ghr`, "--html", `${name}.html`);
    return join(folder, `${name}.html`);
}

export function launch(): Promise<Browser> {
    const onPath = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
        (process.env.PATH ?? "").split(delimiter).map((entry) => join(entry, name)),
    );
    const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
    assert(executablePath !== undefined, "no browser: install chromium, or set CHROMIUM to its path");
    return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Opens the file offline. Fails if the page logs anything, throws, opens a dialog or makes a request. */
export async function visit(
    browser: Browser,
    file: string,
    use: (page: Page) => Promise<void>,
    options: BrowserContextOptions = {},
): Promise<void> {
    const url = pathToFileURL(file).href;
    const page = await browser.newPage({ offline: true, viewport: { width: 1280, height: 900 }, ...options });
    const problems: string[] = [];
    page.setDefaultTimeout(120_000);
    page.on("console", (message) => problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(String(error)));
    page.on("request", (request) => request.url() !== url && problems.push(request.url()));
    page.on("dialog", (dialog) => {
        problems.push(dialog.message());
        void dialog.dismiss();
    });
    try {
        await page.goto(url);
        await page.locator("main").waitFor();
        await use(page);
        assert.deepEqual(problems, []);
    } finally {
        await page.close();
    }
}
