// Records a run of `node --test`, which starts a process for each test file.
"use strict";
const fs = require("fs");
const path = require("path");
const { begin, chosen, choosing, hasChosenIn, isChosen, overlooksFailures } = require("./record.cjs");

function onRootTest(callback) {
  const hook = require("async_hooks").createHook({
    init(_id, type, _trigger, root) {
      if (type !== "Test") return;
      hook.disable();
      callback(root);
    },
  });
  hook.enable();
}

// A reporter of ours would upset the project's own, so listen to the root test instead.
function watchRun() {
  const record = begin("node");
  onRootTest((root) => queueMicrotask(() => listen(root.reporter, record)));
}

// A test file can also be run as a plain script, and then runs its tests in its own process.
function watchScript() {
  require("./loaded.cjs");
  onRootTest((root) => {
    const record = begin("node");
    if (choosing) skipUnchosen(root);
    queueMicrotask(() => listen(root.reporter, record));
  });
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
      if (passed && !(hasChosenIn(file) && isScriptOfAssertions(file))) outcome = "skipped";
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
  // Node has no event for a missed threshold, nor for an error that comes after its test's end.
  let hasOtherFault = false;
  events.on("test:diagnostic", ({ nesting, message }) => {
    if (nesting === 0 && /^(Error: |Warning: .*(activity|coverage))/.test(message)) {
      hasOtherFault = true;
    }
  });
  process.on("exit", () => {
    if (overlooksFailures(record) && !hasOtherFault) process.exitCode = 0;
  });
}

// Node's own pattern of names cannot choose one subtest, so the other tests are told to skip.
function skipUnchosen(root) {
  const prototype = Object.getPrototypeOf(root);
  const run = prototype.run;
  prototype.run = function () {
    const isTest = this.parent && Object.getPrototypeOf(this) === prototype;
    if (isTest && !isNeeded(this)) {
      this.fn = () => {};
      this.skip();
    }
    return run.apply(this, arguments);
  };
}

function isNeeded(test) {
  const names = [];
  for (let step = test; step.parent; step = step.parent) names.unshift(step.name);
  const name = names.join(" > ");
  const file = process.argv[1];
  const holdsChosen = (other) => other[0] === file && other[1].startsWith(`${name} > `);
  return chosen.some(holdsChosen) || isChosen(file, name);
}

function watchFile() {
  if (!hasChosenIn(process.argv[1])) process.exit(0);
  if (choosing) onRootTest(skipUnchosen);
  watchEarlyExit();
}

// Node takes a test file that exits with 0 for a success, whatever it had yet to run or report.
function watchEarlyExit() {
  let drained = false;
  process.on("beforeExit", () => (drained = true));
  const exit = process.exit;
  process.exit = function (code) {
    const byRunner = new Error().stack.split("\n")[2]?.includes("node:internal");
    if (!drained && !byRunner && !Number(code ?? process.exitCode ?? 0)) begin("node");
    return exit.apply(this, arguments);
  };
}

module.exports = { watchRun, watchFile, watchScript };
