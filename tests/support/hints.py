"""Running a command that Keiyaku has printed, through a shell and just as it was printed.

A hint is named by its module and its text there, with `{}` for each value that is put in, as in
"api/jobs: keiyaku job logs {}". tests/test_hints.py fails for a hint that no test names.
"""

import re
import shlex
import subprocess

# A command ends with its line, or at one of `,;` outside quotes.
END = r"(?=$|[`,;])"
VALUE = r"""(?:'[^'\n]*'|"[^"\n]*"|[^'"`,;\n])+"""
FIRST_STEP = rf"(?:(?<=: )\w+ {VALUE} && )?"  # Some commands are printed with one before them.
PLACEHOLDER = re.compile(r"(?<= )[A-Z]+(?= |$)")


def follow(project, output, hint, *, cwd=None, exit=0, **placeholders):
    """Run the command of `hint` that is in `output`, and return all that it printed.

    A keyword fills in a word that the user is meant to replace, as in USD=5.
    """
    template = hint.partition(": ")[2]
    pattern = VALUE.join(map(re.escape, template.split("{}")))
    found = re.search(FIRST_STEP + pattern + END, output, re.MULTILINE)
    assert found, f"{template} is not in:\n{output}"
    assert set(placeholders) == set(PLACEHOLDER.findall(template))
    command = found[0]
    for name, value in placeholders.items():
        command = re.sub(rf"(?<= ){name}\b", shlex.quote(str(value)), command)
    done = subprocess.run(
        command,
        shell=True,
        cwd=cwd or project.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == exit, f"{command}\n{done.stdout}"
    return done.stdout


def said(project, *arguments, **options):
    """All that a command prints, whether it succeeds or not."""
    done = project.run(*arguments, exit=None, **options)
    return done.stdout + done.stderr
