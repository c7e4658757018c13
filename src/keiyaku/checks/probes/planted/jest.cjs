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
  return answer;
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
