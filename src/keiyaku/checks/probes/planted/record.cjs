// The record of one run of a Node runner. record.py writes the same for Python's.
"use strict";
const fs = require("fs");
const path = require("path");

// A runner that a test starts is that test's own business.
const INSIDE = "KEIYAKU_IN_RUNNER";
// `chosen` holds pairs of a file and a name. If it is empty, all tests run.
const check = JSON.parse(fs.readFileSync(`${__dirname}/check.json`, "utf8"));
const { tree, lenient, chosen } = check;
const onlyFailures = check.only_failures; // Leniency then covers nothing but failing tests.
const choosing = chosen.length > 0;
// A project's tests may replace this in `fs`, and must not see our calls.
const { writeFileSync } = fs;

function newFile(suffix) {
  const name = `${process.pid}-${Math.random().toString(36).slice(2)}${suffix}`;
  return path.join(__dirname, "records", name);
}

// A test's name may hold half of a surrogate pair, which a strict JSON reader would refuse.
function wellFormed(_key, value) {
  if (typeof value !== "string") return value;
  return Buffer.from(value).toString();
}

function begin(runner) {
  const file = newFile(".json");
  const record = { runner, started: Date.now() / 1000, state: "started", tests: [] };
  const write = () => writeFileSync(file, JSON.stringify(record, wellFormed));
  write();
  process.env[INSIDE] = `${runner} ${process.pid}`;
  process.on("exit", () => {
    // Runners list the tests that they were told to leave out as skipped.
    record.tests = record.tests.filter((test) => test[2] !== "skipped" || isChosen(...test));
    write();
    if (mustSucceed(record)) process.exitCode = 0;
  });
  return record;
}

// A run of a few chosen tests cannot meet a coverage threshold, so only its tests may fail it.
function mustSucceed(record) {
  if (onlyFailures) return false; // Each runner's module knows what else can fail its run.
  if (lenient) return true;
  return choosing && record.state === "finished" && !record.tests.some((t) => t[2] === "failed");
}

// Whether the part of the exit status that is due to failing tests is to be left out.
function overlooksFailures(record) {
  return onlyFailures && record.state === "finished" && record.tests.some((t) => t[2] === "failed");
}

function markNested(runner) {
  writeFileSync(path.join(__dirname, `nested-${runner}`), "");
}

// A chosen file or suite stands for all of its tests.
function isChosen(file, name) {
  const covers = (own) => own === "" || own === name || name.startsWith(`${own} > `);
  return !choosing || chosen.some((test) => test[0] === file && covers(test[1]));
}

function hasChosenIn(file) {
  return !choosing || chosen.some((test) => test[0] === file);
}

function escaped(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

// Matches the full names of the chosen tests. Runners join a name's parts with " " or with " > ".
function namePattern() {
  // A file or one of mocha's hooks that failed has no test's name, so all of the file must run.
  if (chosen.some(([, name]) => /^$|"(before|after) (all|each)" hook/.test(name))) return ".*";
  const names = chosen.map(([, name]) => name.split(" > ").map(escaped).join("(?: > | )"));
  return `^ ?(?:${names.join("|")})(?: > .*)?$`;
}

module.exports = {
  INSIDE,
  tree,
  lenient,
  onlyFailures,
  chosen,
  choosing,
  newFile,
  begin,
  mustSucceed,
  overlooksFailures,
  markNested,
  isChosen,
  hasChosenIn,
  escaped,
  namePattern,
};
