// Loaded into every Node process of a check. It hands each runner to the module that records it.
"use strict";
const Module = require("module");

const INSIDE = "KEIYAKU_IN_RUNNER"; // It is set within a run, by record.cjs or by a Python probe.

// The sandbox has Node use its proxy, and Node 22 then warns on stderr, which tests may compare.
function dropProxyWarning() {
  const emit = process.emit;
  process.emit = function (event, warning) {
    if (event === "warning" && warning?.code === "UNDICI-EHPA") return false;
    return emit.apply(this, arguments);
  };
}

// Jest and mocha are known by their code, since other programs and scripts start them too.
function watchLibraries() {
  const load = Module._load;
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    if (request === "@jest/core") return require("./jest.cjs").watched(loaded);
    if (/(^|\/)mocha(\.c?js)?$/.test(request) && loaded?.prototype?.loadFiles) {
      require("./mocha.cjs").watch(loaded);
    }
    return loaded;
  };
}

// A run of a few chosen tests cannot meet a threshold. A failed test still shows in the report.
function waiveThreshold() {
  if (!require("./record.cjs").choosing) return;
  const exit = process.reallyExit;
  process.reallyExit = () => exit.call(process, 0);
  process.on("exit", () => (process.exitCode = 0));
}

function usesNodeTest(script = "") {
  if (!/\.[cm]?[jt]sx?$/.test(script) || script.includes("/node_modules/")) return false;
  const fs = require("fs");
  try {
    if (!fs.statSync(script).isFile()) return false;
    return /["']node:test["']/.test(fs.readFileSync(script, "utf8"));
  } catch {
    return false; // Node will say what is wrong with it.
  }
}

function watchProcess() {
  const inside = process.env[INSIDE];
  const program = /\/_?(jest|vitest|mocha|c8|nyc)(\.m?js)?$/.exec(process.argv[1] ?? "")?.[1];
  const runner = process.execArgv.includes("--test") ? "node" : program;
  if (inside) {
    if (runner) require("./record.cjs").markNested(runner);
    if (inside === `node ${process.ppid}` && process.env.NODE_TEST_CONTEXT) {
      require("./node.cjs").watchFile();
    }
  } else if (runner === "node") {
    require("./node.cjs").watchRun();
  } else if (runner === "vitest") {
    require("./vitest.cjs").watch(process.argv.slice(2));
  } else if (runner === "c8" || runner === "nyc") {
    waiveThreshold();
  } else if (usesNodeTest(process.argv[1])) {
    require("./node.cjs").watchScript();
    watchLibraries();
  } else {
    if (runner) require("./loaded.cjs");
    watchLibraries();
  }
}

if (process.env.NODE_USE_ENV_PROXY) dropProxyWarning();
if (process.env[INSIDE]) require("./loaded.cjs");
if (require("worker_threads").isMainThread) watchProcess();
