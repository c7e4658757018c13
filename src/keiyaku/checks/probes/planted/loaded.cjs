// Lists each file of the checkout as it is first read, so that a crash loses none.
// Node's own loaders, Jest's and Vite's all read through the functions that are watched here.
"use strict";
const fs = require("fs");
const { fileURLToPath } = require("url");
const { newFile, tree } = require("./record.cjs");

// A project's tests may replace these, and must not see our calls.
const { openSync, writeSync, closeSync } = fs;
const { resolve } = require("path");
const cwd = process.cwd.bind(process);

const list = newFile(".loaded");
const seen = new Set();

function note(file) {
  try {
    if (file?.href || String(file).startsWith("file:")) file = fileURLToPath(String(file));
    if (typeof file !== "string") return;
    if (!file.startsWith("/")) file = resolve(cwd(), file);
    if (!file.startsWith(`${tree}/`) || file.includes("/node_modules/") || seen.has(file)) return;
    // Jest reads every file to index the project, whether or not a test needs it.
    if (new Error().stack.includes("/jest-haste-map/")) return;
    seen.add(file);
    const descriptor = openSync(list, "a");
    writeSync(descriptor, `${file}\0`);
    closeSync(descriptor);
  } catch {
    // An error here would be thrown in the project's own call.
  }
}

function watch(owner, name) {
  owner[name] = new Proxy(owner[name], {
    apply(read, self, args) {
      const onlyWrites = name.startsWith("open") && /^[wa]/.test(args[1]);
      if (!onlyWrites) note(args[0]);
      return Reflect.apply(read, self, args);
    },
  });
}

for (const name of ["readFileSync", "readFile", "openSync", "open"]) watch(fs, name);
for (const name of ["readFile", "open"]) watch(fs.promises, name);
require("module").syncBuiltinESMExports();

module.exports = { note };
