// Writes page.html, the whole page up to the place for its data, and licenses.txt, the licences of the packages
// in it. The build runs this in a copy of the folder.

import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const result = await build({
    entryPoints: ["src/main.ts"],
    outdir: "out",
    bundle: true,
    minify: true,
    // d3-flame-graph tells its own nodes from plain data by the name of their constructor.
    keepNames: true,
    target: "es2022",
    metafile: true,
    write: false,
});

function output(extension) {
    return result.outputFiles.find((file) => file.path.endsWith(extension)).text;
}

function licenses() {
    const folders = Object.keys(result.metafile.inputs).flatMap(
        (path) => /^node_modules\/[^/]+/.exec(path) ?? [],
    );
    return [...new Set(folders)]
        .sort()
        .map((folder) => {
            const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
            const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
            return `${name} ${version}\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n`;
        })
        .join("\n\n");
}

const script = output(".js");
const notices = licenses();
const parts = {
    script,
    style: output(".css"),
    hash: createHash("sha256").update(script).digest("base64"),
    licenses: notices.replaceAll("&", "&amp;").replaceAll("<", "&lt;"),
};
writeFileSync("licenses.txt", notices);
writeFileSync(
    "page.html",
    readFileSync("src/page.html", "utf8").replace(/@(\w+)@/g, (_, name) => parts[name]),
);
