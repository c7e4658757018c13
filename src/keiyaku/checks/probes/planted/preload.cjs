// Loaded into every Node process of a check. It records runs of node --test, Jest and Vitest.
"use strict";
const fs = require("fs");
const Module = require("module");
const path = require("path");

// A runner that a test starts is that test's own business.
const INSIDE = "KEIYAKU_IN_RUNNER";
const lenient = fs.existsSync(path.join(__dirname, "lenient"));

// A test's name may hold half of a surrogate pair, which a strict JSON reader would refuse.
function wellFormed(_key, value) {
  if (typeof value !== "string") return value;
  return Buffer.from(value).toString();
}

function begin(runner) {
  const file = path.join(__dirname, "records", `${require("crypto").randomUUID()}.json`);
  const record = { runner, started: Date.now() / 1000, state: "started", tests: [] };
  const write = () => fs.writeFileSync(file, JSON.stringify(record, wellFormed));
  write();
  process.env[INSIDE] = `${runner} ${process.pid}`;
  process.on("exit", () => {
    write();
    if (lenient) process.exitCode = 0;
  });
  return record;
}

// A reporter of ours would upset the project's own, so listen to the root test instead.
function watchNode() {
  const record = begin("node");
  const hook = require("async_hooks").createHook({
    init(_id, type, _trigger, root) {
      if (type !== "Test") return;
      hook.disable();
      queueMicrotask(() => listen(root.reporter, record));
    },
  });
  hook.enable();
}

// Node shows a file without tests as a test that passed. Only a script of assertions really is one.
function isScriptOfAssertions(file) {
  const text = fs.readFileSync(file, "utf8");
  return text.includes("assert") && !text.includes("node:test");
}

function listen(events, record) {
  const names = [];
  const end = (passed) => (test) => {
    let file = test.file;
    if (file?.startsWith("file:")) file = require("url").fileURLToPath(file);
    let outcome = "failed";
    if (test.skip || test.todo) outcome = "skipped";
    else if (passed) outcome = "passed";
    if (test.nesting === 0 && path.resolve(test.name) === file) {
      if (passed && !isScriptOfAssertions(file)) outcome = "skipped";
      record.tests.push([file, "", outcome]);
    } else if (
      test.details?.type !== "suite" ||
      (outcome !== "passed" && test.details.error?.failureType !== "subtestsFailed")
    ) {
      const name = [...names.slice(0, test.nesting), test.name].join(" > ");
      record.tests.push([file ?? "", name, outcome]);
    }
  };
  events.on("test:start", (test) => (names[test.nesting] = test.name));
  events.on("test:pass", end(true));
  events.on("test:fail", end(false));
  events.on("test:plan", (plan) => {
    if (plan.nesting === 0) record.state = "finished";
  });
}

// Node takes a test file that exits with 0 for a success, whatever it had yet to run or report.
function watchNodeFile() {
  let drained = false;
  process.on("beforeExit", () => (drained = true));
  const exit = process.exit;
  process.exit = function (code) {
    const byRunner = new Error().stack.split("\n")[2]?.includes("node:internal");
    if (!drained && !byRunner && !Number(code ?? process.exitCode ?? 0)) begin("node");
    return exit.apply(this, arguments);
  };
}

function watchJest() {
  const load = Module._load;
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    if (request !== "@jest/core") return loaded;
    const runCLI = (options, projects) => runJest(loaded, options, projects);
    return Object.create(loaded, { runCLI: { value: runCLI, enumerable: true } });
  };
}

async function runJest(core, options, projects) {
  if (process.env[INSIDE] || options.listTests || options.showConfig || options.clearCache) {
    return core.runCLI(options, projects);
  }
  const record = begin("jest");
  if (lenient) options = { ...options, bail: 0 };
  const answer = await core.runCLI(options, projects);
  for (const { testFilePath, testExecError, testResults } of answer.results.testResults) {
    if (testExecError) record.tests.push([testFilePath, "", "failed"]);
    for (const { ancestorTitles, title, status, failing } of testResults) {
      const ran = status === "failed" || (status === "passed" && !failing);
      const name = [...ancestorTitles, title].join(" > ");
      record.tests.push([testFilePath, name, ran ? status : "skipped"]);
    }
  }
  record.state = answer.results.wasInterrupted ? "stopped" : "finished";
  delete process.env[INSIDE];
  if (lenient) answer.results.success = true;
  return answer;
}

function watchVitest(args) {
  const noRun = /^(list|init|bench|complete|-h|--help|-v|--version|--clearCache)$/;
  if (args.some((arg) => noRun.test(arg))) return;
  const added = [`--reporter=${path.join(__dirname, "vitest.cjs")}`];
  if (!args.some((arg) => arg.startsWith("--reporter"))) {
    // A flag would displace the configuration's reporters. Their output is read instead.
    const configs = fs.readdirSync(".").filter((name) => /^vite(st)?\..*[jt]s$/.test(name));
    if (configs.some((name) => fs.readFileSync(name, "utf8").includes("reporters"))) return;
    added.push("--reporter=default");
  }
  globalThis[Symbol.for("keiyaku.record")] = begin("vitest");
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  process.argv.splice(2 + end, 0, ...added);
}

if (require("worker_threads").isMainThread) {
  const inside = process.env[INSIDE];
  const program = /\/(jest|vitest|mocha)(\.m?js)?$/.exec(process.argv[1] ?? "")?.[1];
  const runner = process.execArgv.includes("--test") ? "node" : program;
  if (inside) {
    if (runner) fs.writeFileSync(path.join(__dirname, `nested-${runner}`), "");
    if (inside === `node ${process.ppid}` && process.env.NODE_TEST_CONTEXT) watchNodeFile();
  } else if (runner === "node") {
    watchNode();
  } else if (runner === "vitest") {
    watchVitest(process.argv.slice(2));
  } else {
    watchJest();
  }
}
