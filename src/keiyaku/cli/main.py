"""The entry point: finds the verb, and is the one place where an error becomes an exit code."""

import os
import sys
from importlib import import_module

import click

from keiyaku.cli.common import Face, Group, as_epilog, common_options
from keiyaku.errors import KeiyakuError, Usage
from keiyaku.system.crashes import as_ours

# A verb's module is imported only when that verb runs.
MODULES = {
    "init": "init",
    "plan": "plan",
    "run": "run",
    "answer": "answer",
    "run_views": "stop",
    "tasks": "task",
    "evidence": "evidence goal",
    "campaigns": "campaign",
    "runner": "runner",
    "hosts": "install uninstall mcp board",
    "web": "web",
    "jobs": "job",
    "board": "events",
    "contracts": "bind amend arc audit deliver review attest abandon revert show region",
    "diff": "diff",
    "report": "report",
    "akuma": "call tell ask wait kill fork approve deny",
    "upkeep": "reconcile doctor clean settings",
    "trust": "trust allow",
    "status": "status ls history",
}

# The headings of `keiyaku --help`. Every verb is under exactly one.
SECTIONS = {
    "Every day": "init run status diff review answer report web",
    "Planning and runs": "plan task ls wait stop board history events",
    "Contracts by hand": "bind show amend arc audit deliver attest abandon revert region",
    "Workers by hand": "call ask tell goal evidence approve deny fork kill job",
    "Setup and upkeep": "doctor settings trust allow install uninstall mcp reconcile clean",
    "Measuring agents": "campaign runner",
}


def _modules_by_verb() -> dict[str, str]:
    modules = {}
    for module, verbs in MODULES.items():
        for verb in verbs.split():
            modules[verb] = f"keiyaku.cli.{module}"
    return modules


VERBS = _modules_by_verb()


class Interrupted(KeiyakuError):
    exit_code = 130


class Verbs(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def find(self, name: str) -> click.Command | None:
        if name not in VERBS:
            return None
        verb: click.Command = getattr(import_module(VERBS[name]), name)
        return verb

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, VERBS))
        for heading, names in SECTIONS.items():
            rows = []
            for name in names.split():
                verb = self.find(name)
                assert verb
                rows.append((name.ljust(width), verb.get_short_help_str(limit=200)))
            with formatter.section(heading):
                formatter.write_dl(rows)


@click.group(
    cls=Verbs,
    epilog=as_epilog('keiyaku run --objective "Fix the lint" --check "ruff check ."'),
    params=common_options(),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="keiyaku", message="keiyaku %(version)s")
def keiyaku() -> None:
    """Hand work to coding agents, and let only proven work reach main."""


def main() -> int:
    face = Face()
    try:
        keiyaku.main(prog_name="keiyaku", obj=face, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
    except click.UsageError as error:
        if "--json" in sys.argv:  # Parsing may have stopped before it reached this option.
            face.json = True
        path = "keiyaku"
        if error.ctx:
            path = error.ctx.command_path
        face.fail(Usage("usage", error.format_message(), f"see {path} --help"))
    except (KeyboardInterrupt, click.Abort):
        effects = face.session.effects
        face.fail(Interrupted("interrupted", "interrupted", "\n".join(effects), effects=effects))
    except BrokenPipeError:  # The reader has all that it wants.
        os._exit(face.exit_code)
    except Exception as raised:
        known = as_ours(raised)
        if known.code == "internal" and os.environ.get("KEIYAKU_DEBUG"):
            raise
        face.fail(known)
    return face.exit_code
