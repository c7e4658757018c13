// Records the runs of mocha, whether its command line or a script starts them.
"use strict";
const path = require("path");
const probe = require("./record.cjs");

const watchedClasses = new WeakSet();
const records = new WeakMap(); // By the instance of Mocha, from its loading until its run ends.

function watch(Mocha) {
  if (watchedClasses.has(Mocha)) return;
  watchedClasses.add(Mocha);
  require("./loaded.cjs");
  const { loadFilesAsync, run } = Mocha.prototype;
  if (loadFilesAsync) {
    Mocha.prototype.loadFilesAsync = function (...args) {
      const load = () => loadFilesAsync.apply(this, args);
      const record = recordOf(this);
      if (!record) return load();
      return loadEach(this, record, load);
    };
  }
  Mocha.prototype.run = function (done) {
    const record = recordOf(this);
    if (!record) return run.call(this, done);
    const runner = run.call(this, (failures) => {
      records.delete(this);
      delete process.env[probe.INSIDE];
      const succeeds = probe.mustSucceed(record) || probe.overlooksFailures(record);
      done?.(succeeds ? 0 : failures);
    });
    listen(runner, record, this.options.dryRun);
    return runner;
  };
}

// There is none for a run that a test has started, nor in a worker of a parallel run.
function recordOf(mocha) {
  if (records.has(mocha)) return records.get(mocha);
  if (process.env[probe.INSIDE]) {
    probe.markNested("mocha");
    return undefined;
  }
  if (probe.lenient) {
    mocha.bail(false);
    mocha.options.bail = false;
  }
  if (probe.choosing) {
    mocha.files = mocha.files.filter((file) => probe.hasChosenIn(path.resolve(file)));
    Object.assign(mocha.options, { grep: new RegExp(probe.namePattern()), invert: false });
    delete mocha.options.fgrep;
  }
  records.set(mocha, probe.begin("mocha"));
  return records.get(mocha);
}

// Mocha gives up at a file that does not load, and does not say which it was.
async function loadEach(mocha, record, load) {
  const files = mocha.files;
  try {
    for (const file of files) {
      mocha.files = [file];
      try {
        await load();
      } catch (error) {
        record.tests.push([path.resolve(file), "", "failed"]);
        if (!probe.lenient) {
          record.state = "finished";
          throw error;
        }
        console.error(error);
      }
    }
  } finally {
    mocha.files = files;
  }
}

function listen(runner, record, isDryRun) {
  const note = (outcome) => (test) => {
    const file = test.file ?? test.parent?.file;
    record.tests.push([file ? path.resolve(file) : "", test.titlePath().join(" > "), outcome]);
  };
  runner.on("pass", note(isDryRun ? "skipped" : "passed"));
  runner.on("fail", note("failed"));
  runner.on("pending", note("skipped"));
  runner.on("end", () => (record.state = "finished"));
}

module.exports = { watch };
