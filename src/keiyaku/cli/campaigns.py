"""The verbs on campaigns, and the runner that takes trials and checks from a server."""

from collections.abc import Callable, Iterable
from typing import Any

import click
import msgspec

from keiyaku.api.campaigns import Book, Campaigns, Tried
from keiyaku.campaign.coverage import Coverage
from keiyaku.campaign.ledger import Row
from keiyaku.campaign.records import Cue
from keiyaku.campaign.report import HEADINGS, cells
from keiyaku.cli.face import Face, Group, command, common_options, duration, read_words, table
from keiyaku.errors import Refused
from keiyaku.system.text import one_line, parse_json


def _book_options(store: dict[str, str]) -> list[click.Parameter]:
    def keep(_: click.Context, option: click.Parameter, value: str | None) -> None:
        store.update({str(option.name): value} if value else {})

    helps = {
        "--db": "The ledger; campaign.sqlite by default.",
        "--campaign": "Its id; default by default.",
    }
    return [
        click.Option([name], help=words, callback=keep, expose_value=False)
        for name, words in helps.items()
    ]


_book: dict[str, str] = {}  # These two go before or after the verb.
campaign = Group(
    "campaign", params=common_options() + _book_options(_book), help="Measure what agents can do."
)


def _json_of(kind: Any) -> Callable[[str], Any]:
    def json(text: str) -> Any:
        try:
            return msgspec.convert(parse_json(text, "the value"), kind)
        except (Refused, msgspec.ValidationError) as error:
            raise ValueError(str(error)) from error

    return json


def _text(flags: str, *, required: bool = False) -> list[click.Parameter]:
    return [
        click.Option([f"--{flag}"], required=required, type=read_words, metavar="TEXT")
        for flag in flags.split()
    ]


def _list(flag: str, help: str, kind: Any = str) -> click.Parameter:
    return click.Option([f"--{flag}"], type=_json_of(list[kind]), metavar="JSON", help=help)


def _row(row: Row) -> list[str]:
    return [" ".join(str(row[key]) for key in ("test_id", "id", "kind", "status") if key in row)]


def _verb(
    name: str,
    method: Callable[..., Any],
    help: str,
    example: str,
    params: Iterable[click.Parameter],
    render: Callable[[Any], list[str]] = _row,
) -> None:
    def run(face: Face, **options: Any) -> None:
        book = Book(_book.get("db", "campaign.sqlite"), _book.get("campaign", "default"))
        result = method(Campaigns(face.session), book, **options)
        owed = isinstance(result, Tried) and result.owed
        face.emit(
            result,
            render(result),
            Refused("unfinished", f"{owed} trials are still owed") if owed else None,
        )

    run.__doc__ = help
    made = command(name, group=campaign, example=f"keiyaku campaign {name} {example}")(run)
    own = [*params, *_book_options(_book)]
    # A fix has a --repo of its own.
    made.params = own + [p for p in made.params if p.opts not in [mine.opts for mine in own]]


def _coverage(found: Coverage) -> list[str]:
    statuses = sorted({status for counts in found.matrix.values() for status in counts})
    rows = [
        (domain, *(str(counts.get(s, "-")) for s in statuses))
        for domain, counts in found.matrix.items()
    ]
    gaps = [
        (f"  {gap.id}", gap.status, str(gap.priority), one_line(gap.description))
        for gap in found.gaps
    ]
    return [
        f"{found.id}: {one_line(found.objective)}",
        *table([("domain", *statuses), *rows[:40]], len(rows) + 1),
        "tests: "
        + (", ".join(f"{count} {status}" for status, count in found.tests.items()) or "none"),
        f"gaps: {found.gaps_total or 'none'}",
        *table(gaps),
        *(f"evidence has changed: {line}" for line in found.changed_evidence[:10]),
    ]


def _tried(found: Tried) -> list[str]:
    owed = [f"{found.owed} trials broke or had no budget; run again to make them"] * bool(
        found.owed
    )
    return [
        *table([("Worker", "Scenario", *HEADINGS), *map(cells, found.rows)]),
        f"outputs: {found.outputs}",
        *owed,
    ]


VERSION = click.Option(
    ["--agent-version", "--aginti-version", "agent_version"], help="What is being tested."
)
OUTPUTS = _list("expected-outputs", "Paths that the work must leave.")

_verb(
    "init",
    Campaigns.init,
    "Begin a campaign.",
    '--objective "Repair small projects"',
    [*_text("objective", required=True), VERSION],
)
_verb(
    "capability",
    Campaigns.capability,
    "Register something that an agent should be able to do.",
    '--id migrate --domain data --description "Keep every row"',
    [
        *_text("id domain description", required=True),
        *_text("subdomain"),
        click.Option(["--priority"], type=int, help="Higher matters more."),
    ],
)
_verb(
    "scenario",
    Campaigns.scenario,
    "Register a prompt, and how its result is judged.",
    '--id keep-ids --domain data --prompt "Mend it" --fixture start --accept "sh judge.sh"',
    [
        *_text("id", required=True),
        *_text("domain prompt subdomain capability profile prompt-quality validation"),
        OUTPUTS,
        click.Option(["--fixture"], metavar="DIR", help="What each trial starts from."),
        click.Option(["--accept"], metavar="CMD", help="The hidden judge."),
        click.Option(["--hidden-dir"], metavar="DIR", help="Its files, as $KEIYAKU_HIDDEN."),
        click.Option(["--from-contract"], metavar="KEI", help="Landed work, in place of those."),
        click.Option(["--require"], multiple=True, metavar="WHAT", help="Evidence that it needs."),
        click.Option(["--unchanged"], multiple=True, metavar="GLOB", help="Paths that must stay."),
        _list("script", "Messages that follow the prompt.", Cue),
        click.Option(["--timeout"], type=duration, metavar="DURATION", help="30m by default."),
    ],
)
_verb(
    "test",
    Campaigns.test,
    "Register a test that you run yourself.",
    '--id db-1 --title "First run" --capability migrate',
    [
        *_text("id title", required=True),
        *_text("capability scenario profile prompt-quality prompt-path validation"),
        OUTPUTS,
    ],
)
_verb(
    "start",
    Campaigns.start,
    "Note that a test has begun.",
    "--id db-1",
    [*_text("id", required=True), *_text("session tmux"), VERSION],
)
_verb(
    "event",
    Campaigns.event,
    "Note something that happened in a test.",
    '--id db-1 --kind note --detail "It asked twice"',
    [*_text("id kind detail", required=True), *_text("evidence")],
)
_verb(
    "finish",
    Campaigns.finish,
    "End a test as passed, passed_after_fix, failed or blocked.",
    """--id db-1 --status passed --summary "Ids kept" --evidence '["log.txt"]'""",
    [*_text("id status summary", required=True), _list("evidence", "Files that show it.")],
)
_verb(
    "fix",
    Campaigns.fix,
    "Note a fix that a test led to.",
    '--id db-1 --repo agent --summary "Read exit probes"',
    [
        *_text("id repo summary", required=True),
        *_text("commit release"),
        _list("files", "What it changed."),
        _list("validation", "What checked it."),
    ],
)
_verb(
    "status",
    Campaigns.status,
    "Show coverage, and the most important gaps.",
    "--campaign repairs",
    [],
    _coverage,
)
_verb(
    "run",
    Campaigns.run,
    "Have workers try the scenarios.",
    "--worker claude,codex --trials 5 -j 2",
    [
        click.Option(
            ["--worker"], required=True, metavar="A[,B]", help="The archetypes to compare."
        ),
        click.Option(
            ["--scenario", "scenarios"], multiple=True, metavar="ID", help="All by default."
        ),
        click.Option(["--trials"], type=click.IntRange(1), default=1, help="For each pair."),
        click.Option(["-j", "--jobs"], type=click.IntRange(1), default=1, help="Trials at once."),
        click.Option(["--budget"], type=float, metavar="USD", help="For the whole run."),
    ],
    _tried,
)
_verb(
    "report",
    Campaigns.report,
    "Write a report as .html, .csv or .md.",
    "--out report.html",
    [click.Option(["--out"], required=True, metavar="FILE")],
    lambda written: [written["out"]],
)
_verb(
    "import",
    Campaigns.bring_in,
    "Bring in an AgInTiFlow ledger, whole.",
    "old.sqlite --db campaign.sqlite",
    [click.Argument(["file"])],
    lambda counts: ["new rows: " + ", ".join(f"{count} {name}" for name, count in counts.items())],
)


@command(example="keiyaku runner -j 4")
@click.option("-j", "--jobs", type=click.IntRange(1), default=2, help="Pieces of work at once.")
def runner(face: Face, jobs: int) -> None:
    """Take trials and checks from the Temporal server that the settings name."""
    import asyncio

    from keiyaku import executor, settings
    from keiyaku.api import trial
    from keiyaku.contract import portable

    if not (server := settings.load(face.session.world).temporal):
        raise Refused(
            "no-server",
            "the settings name no Temporal server",
            'add "temporal" to your settings.json',
        )
    executor.insist_on_library()
    from keiyaku.executor.temporal import serve

    asyncio.run(serve(server, {"trial": trial.work, "check": portable.work}, jobs, face.progress))
