"""Whether a test calls new code and asserts on the outcome, as far as its text tells."""

import pytest

from keiyaku.evidence.proof import new_names, outputs
from keiyaku.evidence.proof.new_names import Edit, NewNames
from keiyaku.evidence.proof.reading import SourceFile

NEW = NewNames(frozenset({"fresh", "Fresh", "LIMIT", "TooBig"}), frozenset({"extra"}))
FRAMES = {
    "py": ("t.py::test_it", "{0}\ndef test_it(capsys):\n    {1}\n"),
    "js": ("t.js::all > it", "{0}\ndescribe('all', () => {{ test('it', async () => {{ {1} }}) }})"),
    "go": ("a.b/p::TestIt/one", "package p\n{0}\nfunc TestIt(t *testing.T) {{\n{1}\n}}"),
    "rs": ("p (src/lib.rs)::tests::it", "mod tests {{ {0}\n#[test]\nfn it() {{ {1} }} }}"),
    "java": ("a.T::it()", "class T {{ {0}\n@Test void it() {{ {1} }} }}"),
    "c": ("ctest::it", "{0}\nint main(void) {{ {1} }}"),
}

PROVING = [
    ("py", "", "assert fresh(1) == 2"),
    ("py", "", "got = m.fresh(1); assert got.size == 2"),
    ("py", "", "self.assertEqual(fresh(1), 2)"),
    ("py", "", "with pytest.raises(ValueError): fresh(-1)"),
    ("py", "", "with pytest.raises(TooBig) as caught: old(99)"),
    ("py", "", "pytest.raises(ValueError, fresh, -1)"),
    ("py", "", "assert old(99) == LIMIT"),
    ("py", "", "items = [2, 1]; fresh(items); assert items == [1, 2]"),
    ("py", "", "fresh(); assert capsys.readouterr().out == 'a'"),
    ("py", "", "assert all(fresh(n) for n in (1, 2))"),
    ("py", "", "assert getattr(m, 'fresh')(1) == 2"),
    ("py", "", "assert run([PYTHON, 'extra.py']).stdout == b'5'"),
    ("py", "from extra import old", "assert old(1) == 2"),
    ("py", "from m import fresh as f", "assert f(1) == 2"),
    ("py", "def check(n, want):\n    assert fresh(n) == want", "check(1, 2)"),
    ("py", "def twice(n):\n    return fresh(fresh(n))", "assert twice(1) == 4"),
    ("py", "CASES = [(fresh, 2)]", "for f, want in CASES: assert f(1) == want"),
    ("py", "def setUp(self):\n    self.box = Fresh()", "assert self.box.size() == 0"),
    ("js", "", "expect(fresh(1)).toBe(2)"),
    ("js", "", "const got = await m.fresh(1); assert.equal(got, 2)"),
    ("js", "", "expect(() => fresh(-1)).toThrow()"),
    ("js", "", "assert.throws(() => old(99), TooBig)"),
    ("js", "const { fresh } = require('./m')", "assert(fresh(1))"),
    ("js", "const { old } = require('../extra.js')", "assert.ok(old(1))"),
    ("js", "import thing from './extra'", "expect(thing(1)).toEqual(2)"),
    ("js", "let box; beforeEach(() => { box = new Fresh() })", "expect(box.size).toBe(0)"),
    ("js", "const same = (n, want) => expect(fresh(n)).toBe(want)", "same(1, 2)"),
    ("go", "", 'if got := Fresh(1); got != 2 { t.Errorf("%d", got) }'),
    ("go", "", "for _, c := range cases { got := Fresh(c.n)\nrequire.Equal(t, c.want, got) }"),
    ("go", "", "_, err := Old(99)\nif !errors.Is(err, TooBig) { t.Fatal(err) }"),
    ("go", "func same(t *testing.T, a, b int) { if a != b { t.Fail() } }", "same(t, Fresh(1), 2)"),
    ("rs", "", "assert_eq!(super::fresh(1), 2);"),
    ("rs", "#[test]\nfn fresh() {}", "assert_eq!(super::fresh(1), 2);"),
    ("rs", "", "let got = Fresh::new().size(); assert!(got > 0);"),
    ("rs", "", "assert!(matches!(old(99), Err(Error::TooBig)));"),
    ("rs", "#[should_panic]", "fresh(-1);"),
    ("java", "", "assertEquals(2, Calc.fresh(1));"),
    ("java", "Fresh box = new Fresh();", "assertThat(box.size()).isEqualTo(0);"),
    ("java", "", "assertThrows(TooBig.class, () -> calc.old(99));"),
    ("java", "", "try { calc.fresh(-1); fail(); } catch (Exception e) {}"),
    ("c", "", "assert(fresh(1) == 2); return 0;"),
    ("c", "", "int out; fresh(&out); if (out != 2) return 1; return 0;"),
    ("c", "", "return fresh(1) != 2;"),
]
IDLE = [
    ("py", "", "assert hasattr(m, 'fresh')"),
    ("py", "", "assert 'fresh' in dir(m)"),
    ("py", "", "assert callable(fresh)"),
    ("py", "", "assert fresh"),
    ("py", "", "assert m.fresh is not None and old(1) == 1"),
    ("py", "", "assert fresh.__doc__.startswith('a')"),
    ("py", "", "assert len(inspect.signature(fresh).parameters) == 1"),
    ("py", "", "import extra; assert True"),
    ("py", "", "assert importlib.import_module('extra')"),
    ("py", "", "assert Path('extra.py').exists()"),
    ("py", "", "fresh(1)"),
    ("py", "", "got = fresh(1); assert True, got"),
    ("py", "", "fresh(1); assert old(1) == 1"),
    ("py", "", "assert LIMIT == 5"),
    ("py", "", "with pytest.raises(TooBig): raise TooBig()"),
    ("js", "", "expect(typeof fresh).toBe('function')"),
    ("js", "", "expect(m.fresh).toBeDefined()"),
    ("js", "", "expect(m).toHaveProperty('fresh')"),
    ("js", "", "assert('fresh' in m)"),
    ("js", "", "expect(fresh(1))"),
    ("js", "const m = require('./m')", "m.fresh(1); expect(m.old(1)).toBe(1)"),
    ("js", "", "assert.ok(require('./extra'))"),
    ("go", "", "_ = Fresh(1)"),
    ("go", "", "f := Fresh\nif f == nil { t.Fatal() }"),
    ("go", "", "if Fresh(1) != 2 { t.Log() }"),
    ("rs", "", "let _ = fresh(1); assert!(true);"),
    ("java", "", "assertNotNull(Fresh.class);"),
    ("java", "", 'assertNotNull(Calc.class.getMethod("fresh"));'),
    ("c", "", "fresh(1); return 0;"),
    ("c", "", "assert(fresh); return 0;"),
]
UNRELATED = [
    ("py", "from m import fresh\ndef test_other():\n    assert fresh(1)", "assert old(1) == 1"),
    ("py", "", "fresh = 1; assert old(fresh) == 1"),
    ("py", "", "assert main(['fresh']) == 0"),
    ("js", "test('it', () => expect(fresh(1)).toBe(2))", "expect(old(1)).toBe(1)"),
    ("go", "var _ = Fresh", "if Old(1) != 1 { t.Fail() }"),
    ("rs", "use super::fresh;", "assert_eq!(old(1), 1);"),
]


def read(ending, around, body):
    test, frame = FRAMES[ending]
    return SourceFile(f"t.{ending}", frame.format(around, body)).read(test, NEW)


@pytest.mark.parametrize(("ending", "around", "body"), PROVING)
def test_an_assertion_on_the_outcome_of_new_code_is_found(ending, around, body):
    assert read(ending, around, body).asserts_on_new_code


@pytest.mark.parametrize(("ending", "around", "body"), IDLE)
def test_a_test_that_only_touches_a_new_name_asserts_nothing_of_it(ending, around, body):
    reading = read(ending, around, body)
    assert reading.uses_new_names
    assert not reading.asserts_on_new_code


@pytest.mark.parametrize(("ending", "around", "body"), UNRELATED)
def test_a_test_gets_no_credit_for_the_rest_of_its_file(ending, around, body):
    reading = read(ending, around, body)
    assert reading.asserts
    assert not reading.uses_new_names
    assert not reading.asserts_on_new_code


@pytest.mark.parametrize(
    ("path", "test", "text"),
    [
        ("t.py", "t.py::test_a[x]", "@parametrize('f', [fresh])\ndef test_a(f):\n  assert f(1)"),
        ("t.py", "t.py::test_a", "def box():\n  yield Fresh()\ndef test_a(box):\n  assert box.n"),
        ("t.ts", "t.ts::is 2", "it.each([2])('is %i', (n: number) => expect(fresh(n)).toBe(n))"),
        ("m.py", "m.py::m.fresh", 'def fresh():\n  """\n  >>> fresh()\n  1\n  """'),
        ("m.rs", "m (doc)::m.rs - fresh", "/// assert_eq!(m::fresh(), 1);\npub fn fresh() {}"),
    ],
)
def test_tables_fixtures_and_examples_are_followed(path, test, text):
    assert SourceFile(path, text).read(test, NEW).asserts_on_new_code


@pytest.mark.parametrize(
    ("text", "asserts"),
    [('[ "$(./add 1 2)" = 3 ]', True), ("./add | grep -q 3", True), ("test -f add", False)],
)
def test_a_shell_script_asserts_only_if_it_compares(text, asserts):
    assert SourceFile("t.sh", text).read("", NEW).asserts == asserts


@pytest.mark.parametrize(
    ("path", "before", "after", "names"),
    [
        ("m.py", "def f(a): pass", "def f(a: int):\n  b = 1", ""),
        ("m.py", "def f(a): pass", "def f(a, b): pass\nN = 1\nclass E: pass", "E N f"),
        ("m.py", "class A: pass", "class A:\n  def g(self):\n    self.n = 1", "g n"),
        ("m.js", "", "exports.f = () => 1; export const g = 1; class A { h() {} }", "A f g h"),
        ("m.go", "package p", "package p\nconst N = 1\nfunc (a A) F() { b := 1 }", "F N"),
        ("m.go", "package p\nfunc F() int {}", "package p\nfunc F() (int, error) {}", "F"),
        ("m.rs", "enum E { A }", "enum E { A, B }\n#[cfg(test)]\nmod tests { fn t() {} }", "B"),
        ("M.java", "class M {}", "class M { int n = 1; int f() { int b = 1; } }", "f n"),
        ("m.c", None, "#define N 1\nchar *f(int a) { int b; }", "N f"),
    ],
)
def test_the_new_names_are_those_that_a_test_could_use(path, before, after, names):
    assert sorted(new_names.of([Edit(path, before, after)]).names) == names.split()


def test_a_new_modules_names_are_new_only_where_they_are_imported_from_it():
    module = Edit("pkg/extra.py", None, "def old(): pass")
    assert new_names.of([module]) == NewNames(modules=frozenset({"extra"}))
    package = Edit("pkg/__init__.py", "", "from .extra import *")
    assert "old" in new_names.of([module, package]).names


def test_only_a_complaint_about_a_new_name_counts_as_one():
    assert outputs.misses_a_name("AttributeError: module 'm' has no attribute 'fresh'", NEW)
    assert not outputs.misses_a_name("AttributeError: 'NoneType' has no attribute 'group'", NEW)
