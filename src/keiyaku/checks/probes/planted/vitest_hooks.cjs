// A hook of Node's module loader, which adds our reporter where Vitest makes its own.
"use strict";
const THEIRS = "createReporters(resolved.reporters,";
const BOTH =
  'createReporters([...resolved.reporters, globalThis[Symbol.for("keiyaku.reporter")]()],';

function withOurReporter(url, found) {
  if (!url.includes("/vitest/dist/") || !found.source) return found;
  const source = Buffer.from(found.source).toString();
  if (!source.includes(THEIRS)) return found;
  return { ...found, source: source.replace(THEIRS, BOTH) };
}

exports.withOurReporter = withOurReporter;
// The form that Node takes before version 22.15.
exports.load = async (url, context, next) => withOurReporter(url, await next(url, context));
