"""A run of Node's runners that overlooks failing tests still fails for any other fault."""

import json
import os
import subprocess

import pytest

from keiyaku.checks.probes import Probe
from support.project import write

RED = "it('red', () => { throw new Error('red'); });\n"
HALF_USED = {"m.js": "exports.a = () => 1;\nexports.b = () => {\n  return 2;\n};\n"}
JEST = HALF_USED | {"a.test.js": "require('./m.js').a();\n" + RED}
NODE = HALF_USED | {"a.test.js": "const { it } = require('node:test');\n" + JEST["a.test.js"]}
NODE_COVERAGE = "node --test --experimental-test-coverage --test-coverage-lines"
LATE_ERROR = "it('late', () => { setTimeout(() => { throw new Error('late'); }); });\n"
REJECTION = "it('rejects', async () => { Promise.reject(1); await new Promise(setImmediate); });\n"
# Vitest's own providers are separate packages. Like this one, they fail a run by its exit code.
PROVIDER = """export default { getProvider: () => ({
  name: 'own', initialize(vitest) { this.options = vitest.config.coverage; },
  resolveOptions() { return this.options; }, clean() {}, onAfterSuiteRun() {},
  generateCoverage() {}, reportCoverage() { %s },
}) };"""


def jest(lines):
    settings = {"coverageThreshold": {"global": {"lines": lines}}}
    return JEST | {"package.json": json.dumps({"jest": settings})}


def vitest(on_coverage="", more=""):
    coverage = {"enabled": True, "provider": "custom", "customProviderModule": "./provider.mjs"}
    settings = {"test": {"globals": True, "bail": 1, "coverage": coverage}}
    return {
        "vitest.config.mjs": f"export default {json.dumps(settings)};",
        "provider.mjs": PROVIDER % on_coverage,
        "a.test.js": RED + more,
    }


@pytest.mark.needs("node", "jest", "vitest", "mocha")
@pytest.mark.parametrize(
    ("script", "files", "passes"),
    [
        ("jest --coverage", jest(10), True),
        ("jest --coverage", jest(100), False),
        ("vitest run", vitest(), True),
        ("vitest run", vitest(on_coverage="process.exitCode = 1;"), False),
        ("vitest run", vitest(more=REJECTION), False),
        (f"{NODE_COVERAGE}=10", NODE, True),
        (f"{NODE_COVERAGE}=100", NODE, False),
        ("node --test", NODE | {"a.test.js": NODE["a.test.js"] + LATE_ERROR}, False),
        ("mocha a.test.js", JEST, True),
    ],
)
def test_only_the_failing_test_is_overlooked(tmp_path, script, files, passes):
    tree = tmp_path / "tree"
    write(tree, files)
    probe = Probe(tmp_path, tree, lenient=True, only_failures=True)
    done = subprocess.run(["bash", "-ec", script], cwd=tree, env=probe.variables(os.environ))
    failed = [test.id for test in probe.report().tests if test.outcome == "failed"]
    assert failed == ["a.test.js::red"]
    assert (done.returncode == 0) == passes
