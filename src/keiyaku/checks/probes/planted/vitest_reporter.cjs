// A Vitest reporter that fills in the record of a run.
"use strict";
const loaded = require("./loaded.cjs");
const probe = require("./record.cjs");

// Vitest may evaluate this file in a module system of its own, so the record comes by a global.
const record = globalThis[Symbol.for("keiyaku.record")];

function note(file, task, names) {
  const state = task.result?.state;
  if (task.tasks) {
    if (task.result?.errors?.length) record.tests.push([file, names.join(" > "), "failed"]);
    for (const child of task.tasks) note(file, child, [...names, child.name]);
    return;
  }
  if (state === "run") record.state = "stopped";
  let outcome = "skipped";
  if (state === "fail") outcome = "failed";
  else if (state === "pass" && !task.fails) outcome = "passed";
  record.tests.push([file, names.join(" > "), outcome]);
}

function choose(vitest, projects) {
  const testNamePattern = new RegExp(probe.namePattern());
  vitest.configOverride.testNamePattern = testNamePattern;
  vitest.config.passWithNoTests = true;
  const chosenOf = (files) => files.filter(probe.hasChosenIn);
  for (const project of projects) {
    project.config.testNamePattern = testNamePattern;
    const glob = project.globTestFiles.bind(project);
    project.globTestFiles = async (...args) => {
      const found = await glob(...args);
      if (Array.isArray(found)) return chosenOf(found); // As it is before version 2.1.
      // Any file of type tests would have the compiler check the whole project.
      const typecheckTestFiles = chosenOf(found.typecheckTestFiles ?? []);
      return { ...found, testFiles: chosenOf(found.testFiles), typecheckTestFiles };
    };
  }
}

// Vitest sets its exit status for the tests just before it tells its reporters of the end. What
// sets it afterwards, as a coverage threshold does, is another fault.
function overlookFailures(vitest, fillRecord) {
  const report = vitest.report;
  let hasEnded = false;
  vitest.report = function (event, ...args) {
    if (!hasEnded && (event === "onTestRunEnd" || event === "onFinished")) {
      hasEnded = true;
      fillRecord();
      const hasErrors = args[1]?.length && !vitest.config.dangerouslyIgnoreUnhandledErrors;
      if (probe.overlooksFailures(record) && !hasErrors) process.exitCode = 0;
      // Otherwise Vitest does not even look at the thresholds once a test has failed.
      const { config, _coverageOptions, coverageProvider } = vitest;
      for (const options of [config.coverage, _coverageOptions, coverageProvider?.options]) {
        if (options) options.reportOnFailure = true;
      }
    }
    return report.call(this, event, ...args);
  };
}

module.exports = class {
  onInit(vitest) {
    this.vitest = vitest;
    const projects = vitest.projects ?? [];
    // Vite bundles its configuration in native code, whose reading cannot be watched.
    for (const owner of [vitest, ...projects]) {
      const config = (owner.vite ?? owner.server)?.config;
      for (const file of config?.configFileDependencies ?? []) loaded.note(file);
    }
    if (probe.lenient) for (const owner of [vitest, ...projects]) owner.config.bail = 0;
    if (probe.choosing) choose(vitest, projects);
    if (probe.onlyFailures) overlookFailures(vitest, () => this.onTestRunEnd());
  }

  onTestRunEnd() {
    this.onFinished(this.vitest.state.getFiles());
  }

  // What Vitest calls before version 3.
  onFinished(files = []) {
    Object.assign(record, { state: "finished", tests: [] });
    for (const file of files) note(file.filepath, file, []);
  }
};
