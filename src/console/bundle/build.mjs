// Makes ../assets/vendor from the versions in package-lock.json, with the licence of each package that went in.
// The result is committed, so that building Lakewire needs no Node.js.

import { readFileSync, readdirSync, writeFileSync } from "node:fs";

import { build } from "esbuild";

process.chdir(import.meta.dirname);
const outdir = "../assets/vendor";

const { metafile } = await build({
  entryPoints: ["entries/*.js"],
  outdir,
  bundle: true,
  format: "esm",
  minify: true,
  legalComments: "none",
  banner: { js: "// Made by src/console/bundle. The licences are in LICENSES.txt." },
  metafile: true,
});

const folders = Object.keys(metafile.inputs).flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []);
// dagre ships with graphlib already inside it.
const notices = [...new Set([...folders, "node_modules/@dagrejs/graphlib"])].sort().map((folder) => {
  const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  return `${name} ${version}\n\n${readFileSync(`${folder}/${licence}`, "utf8").trim()}\n`;
});
writeFileSync(`${outdir}/LICENSES.txt`, notices.join(`\n${"-".repeat(80)}\n\n`));
