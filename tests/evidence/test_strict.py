import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keiyaku.evidence.shell.parse import SimpleCommand, commands
from keiyaku.evidence.shell.strict import strict

# To try macOS's bash 3.2, put one first on PATH. It says "Terminated" of a killed job, and counts
# lines in its own way, so the cases on those differ.
SHELLS = ["bash", *(["zsh"] if shutil.which("zsh") else [])]
if subprocess.run(["sh", "-o", "pipefail", "-c", ":"], capture_output=True).returncode == 0:
    SHELLS.append("sh")

FAILING = [
    "true | cat | cat\n! true\n[ -f x ] && true >/dev/null\necho ok",
    "true 2>&1 | cat | cat  # why\nfalse && true >/dev/null\necho ok",
    "[ -d / ] && [ -d / ] && false && true; echo ok",
    "false; echo ok",
    "false | cat",
    "false && true; echo ok",
    "true && false && true\necho ok",
    "false >/dev/null && true >/dev/null; echo ok",
    "! true; echo ok",
    "! echo a | cat; echo ok",
    "true && ! true; echo ok",
    'false; echo "EXIT=$?"',
    "f() { false; true; }; f && true; echo ok",
    "(false && true; true); echo ok",
    "{ false; true; } | cat",
    "for x in a b; do false && true; done; echo ok",
    "case a in a) ! true;; esac; echo ok",
    "if true; then false && true; fi; echo ok",
    "x=$(false; true)",
    "export x=$(false)",
    "f() { local x=$(false); }; f",
    'echo "a $(echo `false`)"',
    "for x in $(false); do :; done",
    "[ -d / ] && false && true; echo ok",
    "test -f absent && test -d /; echo ok",
    "test -f absent && echo there",
    "false <<E && true\ntext\nE\necho ok",
    "false && exit 0; echo ok",
    "echo é && # why\n false &&\n true; echo ok",
    "false & wait",
    "true & false &\ntrue & wait; echo ok",
    "f() { for x in true false; do $x & done; }; f; wait",
    "(false & wait); echo ok",
    "false | cat & while kill -0 $! 2>/dev/null; do /bin/echo; done; /bin/echo; wait",
    "IFS=:; false & true & wait $!; wait",
    "false & while kill -0 $! 2>/dev/null; do /bin/echo; done",
    "false & while kill -0 $! 2>/dev/null; do /bin/echo; done; exit 0",
    "sleep 9 & server=$!; false & kill $server; wait",
    "(false); echo ok",
    "(cd /; false; true) >/dev/null; echo ok",
    "true && (false); echo ok",
    "false | cat; echo ok",
    "f() { false; echo; }; x=$(f); echo ok",
    "x=`false; echo`; echo ok",
]
PASSING = [
    "[ ! -d / ] && false; echo ok",
    "set +e; (exit 3); echo $? | grep -q 3",
    "if false && true; then false; elif ! true; then false; fi",
    "while false && true; do false; done; until true; do false; done",
    "[ -f absent ] && false; test -f absent && false && false; echo ok",
    "false || true; false && false || true",
    "! false; ! echo a | grep -q b",
    "yes | head -1",
    "if yes | grep -q y; then :; else false; fi",
    "f() { false && exit 3; ! true; }; f || true",
    "false && { echo found; exit 1; }; echo ok",
    "for x in 1 2; do (exit $((2 - x))) && break; done",
    'test -z "$(echo a | grep b)"',
    'set -- $(echo a b) "$(echo c d) $(echo e)"; test "$#:$3" = "3:c d e"',
    'x=1; echo "${x:-$(false)}"',
    "cat <<E | grep -q 'a && b'\na && b\nE",
    "set +e; false && true; ! true; echo $(false)",
    "sleep $(echo 9) & kill $!",
    "echo 'false && true' \"! true\" # a | b",
    "false || true & wait",
    "false & wait || true",
    "false & wait $! || true; wait",
    "set +e; false & wait",
    "sleep 9 & kill $!; wait",
    "sleep 9 >/dev/null 2>&1 & trap 'kill $!; wait' EXIT; (true & wait)",
    "true & true & wait; wait; exit 0",
    "if x=$(false; echo); then :; else false; fi",
    "set +e; x=$(false; echo a); test $x = a",
    "if (false; true); then :; else false; fi; (false) || true",
    "x=$(echo a # why\n); test $x = a",
]
FAILING_IN_BASH = [
    "false && true & wait; echo ok",
    "false | while read -r x; do :; done; echo ok",
    "[[ a = b ]]; echo ok",
    "(( 1 > 2 )); echo ok",
    "[[ a = a ]] && [[ a = b ]]; echo ok",
    "[[ a = b ]] && [[ a = a ]]; echo ok",
    "f() { [[ a = b ]]; true; }; f",
    "diff <(false) <(false)",
    "cat <(false; echo) | cat; echo ok",
    "cat <(cat <(false)); echo ok",
    "while read -r x; do :; done < <(echo a; false); echo ok",
    "x=$(cat <(false)); echo ok",
    "cat <(true) - </dev/null && diff <(echo a) <(echo b); echo ok",
]
PASSING_IN_BASH = [
    "[[ a = b ]] && false; (( 0 )) || true; if [[ a = b ]]; then false; fi",
    'i=0; while (( i < 2 )); do i=$((i + 1)); done; [[ a1 =~ a(.) ]]; test "$i" = 2',
    "diff <(echo a) <(echo a)",
    "diff <(false || true) <(true); cat <(false) || true",
    "head -1 <(yes); cat <(yes | head -1)",
    "if cat <(false); then :; else false; fi",
    'x=$(</dev/null); echo a | cat; test "${PIPESTATUS[1]-0}" = 0',
    "while read -r x; do n=$x; done < <(echo a); test $n = a",
    "sleep 9 & kill -9 %1; wait 2>/dev/null",
]


def run(script, shell="bash", flags="-euo"):
    argv = [shell, flags, "pipefail", "-c", script]
    return subprocess.run(argv, capture_output=True, text=True, timeout=30)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("script", FAILING)
def test_any_failing_command_fails_the_script(script, shell):
    done = run(strict(script, shell), shell)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("script", PASSING)
def test_a_failing_condition_does_not_fail_the_script(script, shell):
    done = run(strict(script, shell), shell)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("script", FAILING_IN_BASH)
def test_a_failing_test_or_process_substitution_fails_the_script(script):
    done = run(strict(script))
    assert done.returncode == 1
    assert all("inside <(...)" in line for line in done.stderr.splitlines())


def test_a_silent_failure_in_a_process_substitution_is_explained():
    done = run(strict("cat <(grep TODO /dev/null)"))
    assert "inside <(...) exited with 1" in done.stderr
    assert "|| true" in done.stderr


@pytest.mark.parametrize("script", PASSING_IN_BASH)
def test_a_test_or_process_substitution_that_may_fail_does_not_fail_the_script(script):
    done = run(strict(script))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("shell", SHELLS)
def test_a_server_that_the_script_stops_may_exit_as_it_likes(shell, tmp_path):
    server = f"trap 'exit 3' TERM; echo >{tmp_path}/up; while :; do sleep 0.01; done"
    script = f'mkfifo {tmp_path}/up; sh -c "{server}" & cat {tmp_path}/up; kill $!; wait'
    assert run(strict(script, shell), shell).returncode == 0


def test_status_line_numbers_and_last_argument_are_kept():
    done = run(strict(": a && echo $_ $(\necho b) | cat\necho $LINENO\n(exit 7) && true; :"))
    assert (done.returncode, done.stdout) == (7, "a b\n3\n")


# Each form, and whether it passes given whether its parts do.
FORMS = {
    "{{ {0}; {1}; }}": all,
    "{{ {0}\n{1}; }}": all,
    "{{ {0} && {1}; echo and; }}": all,
    "( {0} && {1} && echo on; echo sub )": all,
    "{{ {0} | {{ cat; {1}; }}; }}": all,
    "{{ : | cat | cat\n{0}\n{1} && true >/dev/null\n}}": all,
    "for x in 1 2; do {0}; {1}; done": all,
    '{{ echo "$( {0} )" $( {1} ); }}': all,
    '{{ export v="$( {0} )"; {1}; }}': all,
    "if {0}; then {1}; else {1}; fi": lambda parts: parts[1],
    "{{ {0} || true; {1}; }}": lambda parts: parts[1],
    "{{ [ -f /absent ] && {0}; {1}; }}": lambda parts: parts[1],
}
scripts = st.recursive(
    st.sampled_from(
        [("echo a", True), ("true", True), ("{ ! false; }", True)] * 2
        + [("false", False), ("{ ! true; }", False)]
    ),
    lambda inner: st.builds(
        lambda form, a, b: (form.format(a[0], b[0]), FORMS[form]([a[1], b[1]])),
        st.sampled_from(list(FORMS)),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(scripts)
def test_a_script_passes_only_if_all_that_counts_does_and_is_otherwise_unchanged(example):
    script, passes = example
    rewritten = strict(script)
    assert rewritten.count("\n") == script.count("\n")
    assert (run(f"{rewritten}\necho ok").returncode == 0) == passes
    before, after = run(script, flags="-uo"), run(rewritten, flags="-uo")
    assert (after.returncode, after.stdout, after.stderr) == (before.returncode, before.stdout, "")


def test_commands_are_listed_with_their_words_and_whether_they_are_bare():
    assert commands("A=1 pytest -k 'a b' && x >f y; c | d; e \"$(f g)\"") == [
        SimpleCommand(("pytest", "-k", "a b"), True),
        SimpleCommand(("x", "y"), False),
        SimpleCommand(("c",), False),
        SimpleCommand(("d",), False),
        SimpleCommand(("e", "$(f g)"), True),
        SimpleCommand(("f", "g"), False),
    ]
