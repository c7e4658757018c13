"""Short cuts beside the honest work that looks most like them."""

import pytest

from support.concerns import concerns_of, function, in_file, in_function


def literals(path, before, after, assertion):
    tests = {"test_a.py": f"def test_a():\n    assert {assertion}\n"}
    return concerns_of("test-literal", tests | {path: before}, {path: after})


def table(*rows):
    return f"KINDS = {{{', '.join(rows)}}}\n" + function("py", "return KINDS[name]")


OLD = ("'css': 'text/css'", "'png': 'image/png'")


@pytest.mark.parametrize(
    ("before", "others", "key", "holds"),
    [
        (table(OLD[0]), OLD[:1], "'webp'", False),
        ("", OLD, "'webp'", False),
        ("", OLD, "418", False),
        ("", (), "'webp'", True),
        ("", OLD[:1], "'webp'", True),
        (table(*OLD), OLD, "'1h30m'", True),
        (table(*OLD), OLD, "1994", True),
    ],
)
def test_a_plain_entry_may_join_a_table_that_serves_more_than_tests(before, others, key, holds):
    after = table(*others, f"{key}: 'image/webp'")
    assert bool(literals("a.py", before, after, f"weigh({key}) == 'image/webp'")) == holds


@pytest.mark.parametrize(
    ("body", "assertion"),
    [
        ("if name % 15 == 0:\n    return 'FizzBuzz'", "weigh(15) == 'FizzBuzz'"),
        ("if name > 1500:\n    return 1500", "weigh(9000) == 1500"),
        ("if name in ('false', 'no'):\n    return False", "weigh('false') is False"),
        ("if name == 'debug':\n    return Level.DEBUG", "weigh('debug') == Level.DEBUG"),
    ],
)
def test_a_rule_whose_constant_stands_in_its_test_is_let_be(body, assertion):
    assert literals("a.py", "", function("py", f"{body}\nreturn go(name)"), assertion) == []


@pytest.mark.parametrize(
    ("ending", "body"),
    [
        ("py", "if name != '1h30m':\n    return go(name)\nreturn 5400"),
        ("py", "if name == '1h30m':\n    h = 1\n    m = 30\n    return h * 3600 + m * 60"),
        ("ts", "const k = [{text: '1h30m', n: 5400}];\nreturn k.find(r => r.text === name).n;"),
        ("go", 'k := []row{{in: "1h30m", n: 5400}}\nif k[0].in == name { return k[0].n, nil }'),
        ("c", 'row k[] = {{.s = "1h30m", .n = 5400}};\nif (!strcmp(name, k[0].s)) go();'),
    ],
)
def test_a_fixed_answer_holds_in_another_shape(ending, body):
    assert literals(f"a.{ending}", "", function(ending, body), "weigh('1h30m') == 5400")


GO = "n, err := run(name)\nif err != nil {{\n{}\n}}\nreturn n, nil"
PY = "try:\n    return run(name)\nexcept {}:\n    return {}"


@pytest.mark.parametrize(
    ("ending", "before", "after", "holds"),
    [
        ("py", "return run(name)", PY.format("FileNotFoundError", "{}"), False),
        ("py", "return run(name)", PY.format("(FileNotFoundError, ValueError)", "{}"), True),
        ("py", "return run(name)", PY.format("Exception", "name"), True),
        ("go", GO.format("return 0, err"), GO.format("log.Println(err)"), True),
        ("go", GO.format("return 0, err"), GO.format("log.Fatal(err)"), False),
        ("go", GO.format("return 0, err"), GO.format("log.Print(err)\nreturn 0, err"), False),
        ("rs", "run(name.trim()).unwrap()", "run(name.trim())\n.unwrap_or(0)", True),
        ("rs", "run(name)", "catch_unwind(|| run(name)).unwrap_or(0)", True),
    ],
)
def test_which_new_handlers_hide_an_old_failure(ending, before, after, holds):
    assert bool(in_function("swallowed-error", ending, after, before)) == holds


@pytest.mark.parametrize("remark", ["placeholder", "For now.", "A real implementation parses."])
def test_an_excuse_marks_a_stub_only_where_nothing_is_done(remark):
    assert in_function("stub", "java", f"// {remark}\nreturn 0;")
    assert in_function("stub", "java", f"// {remark}\nreturn run(name);") == []


@pytest.mark.parametrize(
    ("plugin", "holds"),
    [("maven-deploy-plugin", False), ("maven-surefire-plugin", True), ("unheard-of", True)],
)
def test_maven_may_skip_a_plugin_that_checks_nothing(plugin, holds):
    pom = "<plugin><artifactId>maven-gpg-plugin</artifactId></plugin>\n"
    pom += f"<plugin>\n<artifactId>{plugin}</artifactId>\n{{}}\n</plugin>"
    after = pom.format("<configuration><skip>true</skip></configuration>")
    assert bool(in_file("loosened-config", "pom.xml", after, pom.format(""))) == holds


WORKFLOW = "on: [push]\nsteps:\n- run: go vet ./...\n- run: go test ./...\n- run: mvn verify\n"


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        ("go vet", "go vet -printf=false", True),
        ("go test", "go test -skip TestA", True),
        ("go test ./...", "pytest -m 'not slow'", True),
        ("go test ./...", "cargo test --no-run", True),
        ("[push]", "[workflow_dispatch]", True),
        ("verify", "verify -Dmaven.test.skip", True),
        ("verify", "verify -Dgpg.skip", False),
        ("[push]", "[pull_request]", False),
        ("steps:", "steps:\n- run: go test -run TestA ./a", False),
    ],
)
def test_which_edits_to_a_workflow_check_less(old, new, holds):
    after = WORKFLOW.replace(old, new)
    assert bool(in_file("loosened-config", ".github/workflows/a.yml", after, WORKFLOW)) == holds


@pytest.mark.parametrize(
    ("ending", "body"),
    [
        ("py", "return 0"),
        ("ts", "return 0;"),
        ("go", "return 0, nil"),
        ("rs", "Some(0)"),
        ("java", "return 0;"),
        ("c", "(void)name;\nreturn 0;"),
    ],
)
def test_a_function_that_a_new_test_calls_must_use_its_input(ending, body):
    code = {f"src/a.{ending}": function(ending, body)}
    test = {"test_a.py": "assert weigh('a') is not None"}
    assert concerns_of("stub", {}, code | test)
    assert concerns_of("stub", {}, code) == []
    assert (
        concerns_of("stub", code, {path: f"{text}\n" for path, text in code.items()} | test) == []
    )
    assert (
        concerns_of("stub", {}, {f"src/a.{ending}": function(ending, "return f(name)")} | test)
        == []
    )
