// Adds our reporter to a run of Vitest, and leaves the project's own reporters as they are.
"use strict";
const fs = require("fs");
const Module = require("module");
const { pathToFileURL } = require("url");
const { begin } = require("./record.cjs");

const REPORTER = `${__dirname}/vitest_reporter.cjs`;
const NO_RUN = /^(list|init|bench|complete|-h|--help|-v|--version|--clearCache)$/;

function watch(args) {
  if (args.some((arg) => NO_RUN.test(arg))) return;
  require("./loaded.cjs");
  const added = [`--reporter=${REPORTER}`];
  if (!args.some((arg) => arg.startsWith("--reporter"))) {
    if (configurationHasReporters(args)) {
      joinConfiguredReporters();
      return;
    }
    added.push("--reporter=default");
  }
  globalThis[Symbol.for("keiyaku.record")] = begin("vitest");
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  process.argv.splice(2 + end, 0, ...added);
}

function configurationHasReporters(args) {
  const files = fs.readdirSync(".").filter((name) => /^vite(st)?\..*[jt]s$/.test(name));
  const named = /(?:^|\0)(?:-c|--config)[=\0]([^\0]+)/.exec(args.join("\0"));
  if (named && fs.existsSync(named[1])) files.push(named[1]);
  return files.some((name) => fs.readFileSync(name, "utf8").includes("reporters"));
}

// A flag would displace the configuration's reporters, and Vitest has none that adds to them.
// So ours joins the list as Vitest's code loads. Where that fails, the printed summary is read.
function joinConfiguredReporters() {
  globalThis[Symbol.for("keiyaku.reporter")] = () => {
    globalThis[Symbol.for("keiyaku.record")] ??= begin("vitest");
    return new (require(REPORTER))();
  };
  const hooks = `${__dirname}/vitest_hooks.cjs`;
  if (Module.registerHooks) {
    const { withOurReporter } = require(hooks);
    const registered = Module.registerHooks({
      load(url, context, next) {
        const found = next(url, context);
        const changed = withOurReporter(url, found);
        if (changed !== found) registered.deregister();
        return changed;
      },
    });
  } else {
    Module.register?.(pathToFileURL(hooks));
  }
}

module.exports = { watch };
