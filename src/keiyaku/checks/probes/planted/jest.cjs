// Records a run of Jest, by standing in for the function that its command line calls.
"use strict";
const probe = require("./record.cjs");

function watched(core) {
  const runCLI = (options, projects) => run(core, options, projects);
  return Object.create(core, { runCLI: { value: runCLI, enumerable: true } });
}

async function run(core, options, projects) {
  if (process.env[probe.INSIDE] || options.listTests || options.showConfig || options.clearCache) {
    return core.runCLI(options, projects);
  }
  const record = probe.begin("jest");
  require("./loaded.cjs");
  if (probe.lenient) options = { ...options, bail: 0 };
  if (probe.choosing) options = { ...options, ...choice() };
  const reporters = probe.onlyFailures ? await watchReporters(core) : {};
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
  delete process.env[probe.INSIDE];
  if (probe.mustSucceed(record)) answer.results.success = true;
  if (probe.overlooksFailures(record)) {
    const { failure, unchecked, filesRemoved } = answer.results.snapshot;
    const hasObsoleteSnapshots = failure && (unchecked || filesRemoved);
    answer.results.success = reporters.failed === false && !hasObsoleteSnapshots;
  }
  return answer;
}

// A missed coverage threshold is a reporter's error, which the results do not hold.
async function watchReporters(core) {
  const reporters = {};
  try {
    const scheduler = await core.createTestScheduler({ reporters: [] }, {});
    const dispatcher = Object.getPrototypeOf(scheduler._dispatcher);
    const hasErrors = dispatcher.hasErrors;
    dispatcher.hasErrors = function () {
      reporters.failed = hasErrors.call(this);
      return reporters.failed;
    };
  } catch {
    console.error("keiyaku: with this Jest, a known failure cannot be told from other faults");
  }
  return reporters;
}

function choice() {
  return {
    _: probe.chosen.map(([file]) => `^${probe.escaped(file)}$`),
    testNamePattern: probe.namePattern(),
    testPathPattern: undefined, // Its name before version 30.
    testPathPatterns: undefined,
    runTestsByPath: false,
    findRelatedTests: false,
    shard: undefined,
    passWithNoTests: true,
  };
}

module.exports = { watched };
