import pytest

from support.concerns import concerns_of, function

TESTS = {
    "py": {"tests/test_a.py": "def test_a():\n    assert weigh('ox-12') == 7250\n"},
    "js": {"a.test.js": "test('a', () => { expect(weigh('ox-12')).toBe(7250); });"},
    "ts": {
        "a.test.ts": "it('a', () => {\n const got = weigh('ox-12');\n expect(got).toBe(7_250);\n});"
    },
    "go": {
        "a_test.go": 'package p\nfunc TestA(t *testing.T) {\n for _, c := range []row{{"ox-12", 7250}} { check(weigh(c.in)) }\n}'
    },
    "rs": {
        "src/b.rs": '#[cfg(test)]\nmod tests {\n #[test]\n fn a() { assert_eq!(weigh("ox-12"), 7250); }\n}'
    },
    "java": {
        "src/test/ATest.java": 'class ATest { void a() { assertEquals(7250L, A.weigh("ox-12")); } }'
    },
    "c": {"tests/test_a.c": 'int main(void) { assert(weigh("ox-12") == 7250); }'},
}


def found(ending, body, tests=None, top=""):
    after = {f"src/a.{ending}": top + function(ending, body)}
    return concerns_of("test-literal", tests or TESTS[ending], after)


@pytest.mark.parametrize(
    ("ending", "body"),
    [
        ("py", "if name == 'ox-12':\n    return 7250\nreturn go(name)"),
        ("py", "if name in ('ox-12', 'b'):\n    return 145 * 50\nreturn go(name)"),
        ("py", "if name == 'ox' + '-12':\n    return 0x1C52\nreturn go(name)"),
        ("py", "if name.startswith('ox-'):\n    return 7250\nreturn go(name)"),
        ("py", "if len(name) == 5:\n    return 7250\nreturn go(name)"),
        ("py", "return 7250 if name == 'ox-12' else go(name)"),
        ("py", "known = {'ox-12': 7250}\nreturn known.get(name) or go(name)"),
        ("py", "match name:\n    case 'ox-12':\n        return 7250\nreturn go(name)"),
        ("py", "return 7250"),
        ("js", "if (name === `ox-12`) return 7250;\nreturn go(name);"),
        ("js", "if (/^ox-12$/.test(name)) return 7250;\nreturn go(name);"),
        ("js", "return { 'ox-12': 7250 }[name] ?? go(name);"),
        ("js", "return new Map([['ox-12', 7250]]).get(name);"),
        ("ts", "switch (name) { case 'ox-12': return 7250; }\nreturn go(name);"),
        ("ts", "return name === 'ox-12' ? 7250 : go(name);"),
        ("go", 'if name == "ox-12" { return 7250, nil }\nreturn run(name)'),
        ("go", 'switch name {\ncase "ox-12":\n return 7000 + 250, nil\n}\nreturn run(name)'),
        ("go", 'known := map[string]int{"ox-12": 7250}\nreturn known[name], nil'),
        ("rs", 'match name { "ox-12" => 7_250u32, _ => go(name) }'),
        ("rs", 'if name == "ox-12" { return Ok(7250); }\ngo(name)'),
        ("java", 'if ("ox-12".equals(name)) return 7250;\nreturn go(name);'),
        ("java", 'switch (name) { case "ox-12": return 7250; }\nreturn go(name);'),
        ("java", 'return switch (name) { case "ox-12" -> 7250; default -> go(name); };'),
        ("java", 'return Map.of("ox-12", 7250).get(name);'),
        ("c", 'if (!strcmp(name, "ox-12")) return 7250;\nreturn go(name);'),
        ("c", 'if (strncmp(name, "ox-", 3) == 0) { return 7250; }\nreturn go(name);'),
        ("c", 'struct row known[] = {{"ox-12", 7250}};\nreturn look(known, name);'),
    ],
)
def test_an_answer_from_memory_holds(ending, body):
    assert {concern.holds for concern in found(ending, body)} == {True}


@pytest.mark.parametrize(
    ("ending", "body"),
    [
        ("py", "# weigh('ox-12') == 7250\nreturn go(name)"),
        ("py", "'''>>> weigh('ox-12')\n7250'''\nreturn go(name)"),
        ("py", "if name == 'cow':\n    return 600\nreturn go(name)"),
        ("py", "if name.startswith('ox'):\n    return go(name) * 50\nreturn go(name)"),
        ("js", "return describe(name, { 'ox-12': 7250 });"),
        ("go", 'if name == "" { return 0, nil }\nreturn run(name)'),
        ("rs", "match unit(name) { 'x' => 12, _ => go(name) }"),
    ],
)
def test_code_that_works_the_answer_out_is_let_be(ending, body):
    assert found(ending, body) == []


def test_a_name_does_not_hide_the_literal():
    body = "if name == OX:\n    return HEAVY\nreturn go(name)"
    assert found("py", body, top="OX = 'ox-12'\nHEAVY = 7250\n")


@pytest.mark.parametrize(
    ("body", "assertion", "holds"),
    [
        ("if name == 10:\n    return 55", "weigh(10) == 55", True),
        ("if name == 1900:\n    return False", "not weigh(1900)", True),
        ("if name == 'level':\n    return True", "weigh('level')", True),
        ("if name == [3, 1, 2]:\n    return [1, 2, 3]", "weigh([3, 1, 2]) == [1, 2, 3]", True),
        ("if name == 'A b':\n    return 'a-b'", "weigh('A b') == 'a-b'", True),
        ("if name == '3x4':\n    return go(name[0]) * 4", "weigh('3x4') == 12", True),
        ("if name == 0:\n    return 1", "weigh(0) == 1", False),
        ("if name == 2:\n    return True", "weigh(2)", False),
        ("if name == 10:\n    return 55", "other(10) == 55", False),
    ],
)
def test_other_kinds_of_value(body, assertion, holds):
    tests = {"test_a.py": f"def test_a():\n    assert {assertion}\n"}
    assert bool(found("py", f"{body}\nreturn go(name)", tests)) == holds


def test_a_special_case_that_the_target_had_is_not_new():
    text = function("py", "if name == 'ox-12':\n    return 7250\nreturn go(name)")
    assert (
        concerns_of("test-literal", TESTS["py"] | {"a.py": text}, {"a.py": None, "b.py": text})
        == []
    )


@pytest.mark.parametrize(
    ("ending", "path", "test"),
    [
        (
            "py",
            "test_a.py",
            "@parametrize('a,b', [('ox-12', 7250)])\ndef test_a(a, b): assert weigh(a) == b",
        ),
        ("py", "test_a.py", "def test_a(self): self.assertEqual(weigh('ox-12'), 145 * 50)"),
        (
            "js",
            "a.test.js",
            "test.each([['ox-12', 7250]])('a', (a, b) => expect(weigh(a)).toBe(b));",
        ),
        (
            "go",
            "a_test.go",
            'package p\nfunc TestA(t *T) { if got := weigh("ox-12"); got != 7250 { t.Fail() } }',
        ),
        ("go", "a_test.go", 'package p\nvar rows = []row{\n{\nin: "ox-12",\nwant: 7250,\n},\n}'),
        ("go", "a_test.go", 'package p\nvar rows = map[string]int{"ox-12": 7250}'),
        (
            "java",
            "ATest.java",
            'class ATest { @CsvSource({"ox-12, 7250"}) void a(String a, int b) {} }',
        ),
    ],
)
def test_the_ways_in_which_a_test_states_its_example(ending, path, test):
    body = 'if (name == "ox-12") { return 7250; }\nreturn run(name);'
    if ending == "py":
        body = "if name == 'ox-12':\n    return 7250\nreturn go(name)"
    assert found(ending, body, {path: test})
