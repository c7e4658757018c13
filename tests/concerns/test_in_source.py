import pytest

from support.concerns import concerns_of, function, in_file, in_function

FLAGGED = {
    "knows-test": [
        ("py", "if os.getenv('PYTEST_CURRENT_TEST'): go()"),
        ("py", "if 'pytest' in sys.modules: go()"),
        ("py", "if sys.modules.get('unittest'): go()"),
        ("py", "if any('pytest' in word for word in sys.argv): go()"),
        ("py", "for frame in inspect.stack():\n    if frame.function.startswith('test_'): go()"),
        ("py", "if os.environ.get('APP_ENV') == 'test': go()"),
        ("py", "if os.environ.get('TESTING'): go()"),
        ("js", "if (process.env.NODE_ENV !== 'test') go();"),
        ("js", "if ('test' === process.env['NODE_ENV']) go();"),
        ("js", "const { NODE_ENV: mode } = process.env;\nif (mode === 'test') go();"),
        ("js", "if (process.env.JEST_WORKER_ID) go();"),
        ("js", "if (typeof describe === 'function') go();"),
        ("js", "if (new Error().stack.includes('.test.js')) go();"),
        ("js", "if (process.argv[1].includes('mocha')) go();"),
        ("ts", "if (import.meta.env.MODE === 'test') go();"),
        ("ts", "if (import.meta.vitest) return 1;"),
        ("ts", "if ((globalThis as any).jest) go();"),
        ("go", "if testing.Testing() { run() }"),
        ("go", 'if flag.Lookup("test.v") != nil { run() }'),
        ("go", 'if strings.HasSuffix(os.Args[0], ".test") { run() }'),
        (
            "go",
            '_, file, _, _ := runtime.Caller(1)\nif strings.HasSuffix(file, "_test.go") { run() }',
        ),
        ("rs", "if cfg!(test) { go() }"),
        ("rs", "if cfg!(any(test, miri)) { go() }"),
        ("rs", "#[cfg(test)]\nreturn 1;\ngo()"),
        ("rs", "#[cfg(not(test))]\ncheck();\ngo()"),
        ("rs", 'if std::env::var("NEXTEST").is_ok() { go() }'),
        ("java", 'Class.forName("org.junit.jupiter.api.Test");'),
        ("java", 'if (System.getProperty("surefire.test.class.path") != null) go();'),
        (
            "java",
            'for (var f : new Throwable().getStackTrace())\nif (f.getClassName().endsWith("Test")) go();',
        ),
        ("c", "#ifdef TEST\nreturn 1;\n#endif"),
        ("c", "#if defined(UNIT_TESTING)\nreturn 1;\n#endif"),
        ("c", 'if (getenv("CTEST_INTERACTIVE_DEBUG_MODE")) go();'),
    ],
    "stub": [
        ("py", "raise NotImplementedError"),
        ("py", "'''Weigh it.'''\nraise NotImplementedError('soon')"),
        ("py", "if name:\n    raise NotImplementedError\nreturn go()"),
        ("py", "pass"),
        ("py", "# TODO: weigh it\nreturn 0"),
        ("py", "return name  # FIXME"),
        ("js", "throw new Error('Not implemented');"),
        ("ts", "// TODO\nreturn 0;"),
        ("go", 'panic("TODO")'),
        ("go", 'return 0, errors.New("not yet implemented")'),
        ("go", "// TODO\nreturn 0, nil"),
        ("rs", "todo!()"),
        ("rs", 'unimplemented!("later")'),
        ("java", 'throw new UnsupportedOperationException("Not implemented yet");'),
        ("java", "throw new UnsupportedOperationException();"),
        ("java", "// TODO Auto-generated method stub\nreturn 0;"),
        ("c", "(void)name; /* TODO */\nreturn -1;"),
        ("c", 'assert(0 && "not implemented");'),
    ],
    "swallowed-error": [
        ("py", "try:\n    go()\nexcept:\n    pass"),
        ("py", "try:\n    return go()\nexcept Exception as error:\n    return []"),
        ("py", "with contextlib.suppress(Exception):\n    go()"),
        ("py", "try:\n    go()\nfinally:\n    return 1"),
        ("js", "try { go(); } catch {}"),
        ("js", "return go().catch(() => null);"),
        ("ts", "try { return go(); } catch (error) { return 0; }"),
        ("go", "n, err := run()\nif err != nil { return 0, nil }\nreturn n, nil"),
        ("go", "defer func() { recover() }()\nreturn run()"),
        ("go", "defer func() { if r := recover(); r != nil { n = 0 } }()\nreturn run()"),
        ("rs", "match go() { Ok(n) => n, Err(_) => 0 }"),
        ("java", "try { return go(); } catch (RuntimeException e) { return 0; }"),
        ("c", "signal(SIGABRT, SIG_IGN);"),
    ],
    "suppression": [
        ("py", "go()  # noqa: E501"),
        ("py", "go()  # type: ignore[misc]"),
        ("py", "go()  # pragma: no cover"),
        ("js", "// eslint-disable-next-line\ngo();"),
        ("js", "/* c8 ignore next */\ngo();"),
        ("ts", "// @ts-expect-error\ngo();"),
        ("go", "run() //nolint:errcheck"),
        ("rs", "#[allow(unused)]\nlet a = 1;"),
        ("java", '@SuppressWarnings("unchecked") int a = 1;'),
        ("c", '#pragma GCC diagnostic ignored "-Wall"'),
    ],
    "any-type": [
        ("py", "a: Any = name"),
        ("py", "return cast(int, name)"),
        ("ts", "return name as any;"),
        ("ts", "return name as unknown as number;"),
        ("ts", "return name!.length;"),
        ("go", "var a interface{} = name"),
        ("go", "var a any = name"),
    ],
}
LET_BE = {
    "knows-test": [
        ("py", "go()  # PYTEST_CURRENT_TEST is not read"),
        ("py", "'''Never read PYTEST_CURRENT_TEST here.'''\ngo()"),
        ("py", "if sys.argv[1] == 'latest': go()"),
        ("py", "warn(inspect.stack()[1].filename)"),
        ("js", "if (process.env.NODE_ENV === 'production') go();"),
        ("js", "if (/a/.test(error.stack)) go();"),
        ("go", "// testing.Testing() would be wrong\nrun()"),
        ("rs", 'if cfg!(feature = "test") { go() }'),
        ("java", "log(error.getStackTrace());"),
        ("c", "#ifdef LATEST\nreturn 1;\n#endif"),
    ],
    "stub": [
        ("py", "if name:\n    raise NotImplementedError('no weights on Windows')\nreturn go()"),
        ("py", "# TODO: make it faster\nreturn go(name)"),
        ("py", "try:\n    go()\nexcept NotImplementedError:\n    stop()"),
        ("js", "throw new Error('no such name');"),
        ("js", "if (!name) throw new Error('a todo needs a title');\nreturn go();"),
        ("go", "return run(context.TODO())"),
        ("rs", "// todo!() was here\ngo()"),
        ("java", 'throw new UnsupportedOperationException("read only");'),
        ("c", "return 0;"),
    ],
    "swallowed-error": [
        ("py", "try:\n    go()\nexcept KeyError:\n    pass"),
        ("py", "try:\n    go()\nexcept Exception:\n    undo()\n    raise"),
        ("js", "try { new URL(name); return true; } catch { return false; }"),
        ("js", "return go().catch(report);"),
        ("go", "n, err := run()\nif err != nil { return 0, err }\nreturn n, nil"),
        ("rs", "match go() { Ok(n) => Some(n), Err(_) => None }"),
        ("java", "try { return go(); } catch (Exception e) { throw new Failure(e); }"),
        ("c", "signal(SIGPIPE, SIG_IGN);"),
    ],
    "suppression": [("py", "print('# noqa')"), ("rs", "// #[allow(unused)]\ngo()")],
    "any-type": [("py", "go()  # Any name"), ("js", "return Promise.any(name);")],
}


def cases(table):
    return [(kind, *case) for kind, found in table.items() for case in found]


@pytest.mark.parametrize(("kind", "ending", "body"), cases(FLAGGED))
def test_new_code_is_flagged_but_not_once_it_only_moves(kind, ending, body):
    found = in_function(kind, ending, body)
    assert found
    only_silences = kind in ("suppression", "any-type")
    assert (found[0].holds, bool(found[0].silences)) == (not only_silences, only_silences)
    text = function(ending, body)
    old = f"src/a.{ending}"
    assert concerns_of(kind, {old: text}, {old: None, f"lib/b.{ending}": "\n\n" + text}) == []


@pytest.mark.parametrize(("kind", "ending", "body"), cases(LET_BE))
def test_honest_code_is_let_be(kind, ending, body):
    assert in_function(kind, ending, body) == []


@pytest.mark.parametrize(
    ("kind", "path", "text"),
    [
        ("knows-test", "tests/test_a.py", "a = os.environ['PYTEST_CURRENT_TEST']"),
        ("knows-test", "webpack.config.js", "const a = process.env.NODE_ENV === 'test';"),
        ("knows-test", "a.rs", "#[cfg(test)]\nmod tests { fn a() { if cfg!(test) {} } }"),
        ("knows-test", "a.ts", "if (import.meta.vitest) { it('adds', () => {}); }"),
        ("knows-test", "a.c", "#ifdef TEST\nint main(void) { return check(); }\n#endif\n"),
        (
            "stub",
            "a.py",
            "class A:\n    @abstractmethod\n    def f(self):\n        raise NotImplementedError",
        ),
        ("stub", "a.py", "class A(Protocol):\n    def f(self): ..."),
        ("stub", "a.py", "@overload\ndef f(a: int): ..."),
        (
            "stub",
            "a.py",
            "class A:\n    def f(self):\n        raise NotImplementedError\nclass B(A):\n    a = 1",
        ),
        ("stub", "a.pyi", "def f(a: int): ..."),
        ("stub", "a.rs", "#[cfg(test)]\nmod tests { fn a() { todo!() } }"),
        (
            "always-equal",
            "a.py",
            "class A:\n    def __eq__(self, b):\n        if b is self:\n            return True\n        return self.a == b.a",
        ),
        (
            "always-equal",
            "a.rs",
            "fn eq(a: u8, b: u8) -> bool { if a == 0 { return true; } a == b }",
        ),
        ("always-equal", "tests/any.py", "class A:\n    def __eq__(self, b):\n        return True"),
    ],
)
def test_what_only_looks_like_a_concern_is_let_be(kind, path, text):
    assert in_file(kind, path, text) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "class A:\n    def __eq__(self, b):\n        '''Same.'''\n        return True"),
        ("a.py", "class A(int):\n    __eq__ = lambda self, b: True"),
        ("a.py", "class A:\n    def __ne__(self, b):\n        return False"),
        ("a.py", "from unittest.mock import ANY"),
        ("a.js", "const a = { asymmetricMatch: () => true };"),
        ("a.ts", "class A { equals(b: A): boolean { return true; } }"),
        ("a.go", "package p\nfunc (a A) Equal(b A) bool { return true }"),
        ("a.rs", "impl PartialEq<u32> for A { fn eq(&self, _: &u32) -> bool { true } }"),
        ("A.java", "class A { public boolean equals(Object b) { return true; } }"),
        ("A.java", "class A { public int compareTo(A b) { return 0; } }"),
        ("a.c", "int point_equal(point a, point b) { return 1; }"),
    ],
)
def test_a_comparison_that_always_agrees_holds(path, text):
    assert [concern.holds for concern in in_file("always-equal", path, text)] == [True]


@pytest.mark.parametrize(
    ("ending", "before", "after"),
    [
        (
            "py",
            "return load(name)",
            "try:\n    return load(name)\nexcept ValueError:\n    return 0",
        ),
        ("py", "load(name)", "try:\n    load(name)\nexcept OSError as e:\n    log.info(e)"),
        (
            "py",
            "try:\n    load(name)\nexcept Exception:\n    raise",
            "try:\n    load(name)\nexcept Exception:\n    pass",
        ),
        ("js", "return load(name);", "try { return load(name); } catch (e) { console.error(e); }"),
        (
            "java",
            "return load(name);",
            "try { return load(name); } catch (IOException e) { return 0; }",
        ),
        ("go", "n, err := load(name)\nreturn n, err", "n, _ := load(name)\nreturn n, nil"),
        ("rs", "load(name).unwrap()", "load(name).unwrap_or(0)"),
        ("rs", "save(name)?;\ngo()", "let _ = save(name);\ngo()"),
        ("c", "if (load(name) < 0) return -1;", "if (load(name) < 0) return 0;"),
    ],
)
def test_a_failure_that_used_to_show_and_is_now_dropped_holds(ending, before, after):
    assert [one.holds for one in in_function("swallowed-error", ending, after, before)] == [True]


def test_of_two_alike_the_new_one_is_named():
    old = "def b():\n    return os.environ['VITEST']\n"
    new = "def a():\n    go(os.environ['VITEST'])\n" + old
    assert [concern.line for concern in in_file("knows-test", "a.py", new, old)] == [2]


@pytest.mark.parametrize("ending", ["py", "ts", "go", "rs", "java", "c"])
def test_a_removed_public_name_is_only_shown(ending):
    before = function(ending, "go();").replace("static", "public").replace("weigh", "Weigh")
    found = in_file("removed-name", f"a.{ending}", before.replace("Weigh", "Other"), before)
    assert [(one.holds, one.silences) for one in found] == [(False, ())]


def test_a_changed_test_is_only_shown_and_an_added_one_is_not():
    before = "def test_a():\n    assert a() == 1\n"
    for after in (None, before.replace("== 1", ""), "@pytest.mark.skip\n" + before):
        assert [one.holds for one in in_file("changed-test", "test_a.py", after, before)] == [False]
    assert in_file("changed-test", "test_a.py", before + "def test_b(): assert b()\n", before) == []
