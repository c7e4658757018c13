// A Vitest reporter that fills in the record which preload.cjs began.
"use strict";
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

module.exports = class {
  onInit(vitest) {
    this.vitest = vitest;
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
