// bench PAGE ROUNDS: prints, as a JSON array, the milliseconds until the page's flame graph has been painted.

import { launch, visit } from "./harness";

const [file = "", rounds = "1"] = process.argv.slice(2);
const browser = await launch();
const times: number[] = [];
while (times.length < Number(rounds)) {
    await visit(browser, file, async (page) => {
        await page.locator(".flame rect[width]").first().waitFor();
        await page.evaluate(() => new Promise(requestAnimationFrame));
        times.push(await page.evaluate(() => performance.now()));
    });
}
await browser.close();
console.log(JSON.stringify(times));
