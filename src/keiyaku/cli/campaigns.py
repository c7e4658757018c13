"""The verbs on campaigns."""

import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import msgspec

from keiyaku.api.operation import failure_of
from keiyaku.campaign.coverage import Coverage
from keiyaku.campaign.operations import Book, Campaigns
from keiyaku.campaign.records import Cue
from keiyaku.campaign.report import GATE_HEADINGS, HEADINGS, cells, gate_rows
from keiyaku.campaign.rows import CampaignRow, CampaignTest, Capability, Scenario
from keiyaku.cli.common import (
    Face,
    Group,
    command,
    common_options,
    duration,
    option,
    read_words,
    table,
)
from keiyaku.errors import Refused
from keiyaku.system.text import first_few, one_line, parse_json

DOMAINS_SHOWN = 40
CHANGES_SHOWN = 10


def _ledger_option(name: str, help: str) -> click.Option:
    return option(
        f"--{name}", store=lambda face, given: face.ledger.update({name: given}), help=help
    )


def _json_of(kind: Any) -> Callable[[str], Any]:
    """A click type for an option whose value is JSON. Click names it after the function."""

    def json(text: str) -> Any:
        try:
            return msgspec.convert(parse_json(text, "the value"), kind)
        except (Refused, msgspec.ValidationError) as error:
            raise ValueError(str(error)) from error

    return json


def _report(face: Face, row: CampaignRow | Capability | Scenario | CampaignTest) -> None:
    face.emit(row, f"{row.id} {row.status}")


def _coverage_lines(found: Coverage) -> list[str]:
    tests = ", ".join(f"{count} {status}" for status, count in found.tests.items())
    gaps = [
        (f"  {gap.kind} {gap.id}", gap.status, str(gap.priority), one_line(gap.description))
        for gap in found.gaps
    ]
    return [
        f"{found.id}: {one_line(found.objective)}",
        *_matrix_lines(found.matrix),
        f"tests: {tests or 'none'}",
        f"gaps: {found.gaps_total or 'none'}",
        *table(gaps),
        *(f"evidence has changed: {line}" for line in found.changed_evidence[:CHANGES_SHOWN]),
    ]


def _matrix_lines(matrix: dict[str, dict[str, int]]) -> list[str]:
    if not matrix:
        return []
    statuses = sorted({status for counts in matrix.values() for status in counts})
    rows = [("domain", *statuses)]
    for domain, counts in matrix.items():
        numbers = [str(counts.get(status, "-")) for status in statuses]
        rows.append((domain, *numbers))
    return table(rows[: DOMAINS_SHOWN + 1], len(rows))


campaign = Group(
    "campaign",
    params=[
        _ledger_option("db", "The ledger.  [default: campaign.sqlite]"),
        _ledger_option("campaign", "Its id.  [default: default]"),
        *common_options(),
    ],
    help="Measure what agents can do.",
)
verb = partial(command, group=campaign)
text = partial(click.option, type=read_words, metavar="TEXT")
texts = partial(click.option, type=_json_of(list[str]), metavar="JSON")
test_id = text("--id", required=True, help="The test.")
version = text("--agent-version", "--aginti-version", "agent_version", help="What is being tested.")
outputs = texts("--expected-outputs", help="Paths that the work must leave.")
profile = text("--profile", help="A label for how the agent is set up.")
prompt_quality = text("--prompt-quality", help="A label such as vague or normal.")
validation = text("--validation", help="How a person would check it.")


@verb(example='keiyaku campaign init --objective "Repair small projects"')
@text("--objective", required=True, help="What it is to find out.")
@version
def init(face: Face, **options: Any) -> None:
    """Begin a campaign."""
    _report(face, Campaigns(face.session).init(Book(**face.ledger), **options))


@verb(example='keiyaku campaign capability --id migrate --domain data --description "Keep rows"')
@text("--id", required=True, help="A name for it, of your choice.")
@text("--domain", required=True, help="Its row in the coverage.")
@text("--description", required=True, help="What the agent should be able to do.")
@text("--subdomain", help="A finer grouping within the domain.")
@click.option("--priority", type=int, help="Higher matters more.")
def capability(face: Face, **options: Any) -> None:
    """Register something that an agent should be able to do."""
    _report(face, Campaigns(face.session).capability(Book(**face.ledger), **options))


@verb(
    example='keiyaku campaign scenario --id ids --domain data --prompt "Mend it" '
    '--fixture start --accept "sh judge.sh"'
)
@text("--id", required=True, help="A name for it, of your choice.")
@text("--domain", help="How the report groups it.")
@text("--subdomain", help="A finer grouping within the domain.")
@text("--capability", help="The one that it tries.")
@text("--prompt", help="All that the worker is told.")
@profile
@prompt_quality
@validation
@outputs
@click.option("--fixture", metavar="DIR", help="What each trial starts from.")
@click.option("--accept", metavar="CMD", help="The hidden judge.")
@click.option("--hidden-dir", metavar="DIR", help="Its files, as $KEIYAKU_HIDDEN.")
@click.option("--from-contract", metavar="KEI", help="Landed work, in place of those.")
@click.option(
    "--check", "checks", multiple=True, metavar="CMD", help="A visible one, for the gates."
)
@click.option("--require", multiple=True, metavar="WHAT", help="Evidence that it needs.")
@click.option("--unchanged", multiple=True, metavar="GLOB", help="Paths that must stay.")
@texts("--script", type=_json_of(list[Cue]), help="Messages that follow the prompt.")
@click.option("--timeout", type=duration, metavar="DURATION", help="30m by default.")
def scenario(face: Face, **options: Any) -> None:
    """Register a prompt, and how its result is judged."""
    _report(face, Campaigns(face.session).scenario(Book(**face.ledger), **options))


@verb(example='keiyaku campaign test --id db-1 --title "First run" --capability migrate')
@test_id
@text("--title", required=True, help="What it tries, in a few words.")
@text("--capability", help="The one that it tries.")
@text("--scenario", help="The one that it follows.")
@text("--prompt-path", help="The file that holds its prompt.")
@profile
@prompt_quality
@validation
@outputs
def test(face: Face, **options: Any) -> None:
    """Register a test that you run yourself."""
    _report(face, Campaigns(face.session).test(Book(**face.ledger), **options))


@verb(example="keiyaku campaign start --id db-1")
@test_id
@text("--session", help="The agent's conversation.")
@text("--tmux", help="The tmux session that it runs in.")
@version
def start(face: Face, **options: Any) -> None:
    """Note that a test has begun."""
    _report(face, Campaigns(face.session).start(Book(**face.ledger), **options))


@verb(example='keiyaku campaign event --id db-1 --kind note --detail "It asked twice"')
@test_id
@text("--kind", required=True, help="A label such as note.")
@text("--detail", required=True, help="What happened.")
@text("--evidence", metavar="PATH", help="A file that shows it.")
def event(face: Face, **options: Any) -> None:
    """Note something that happened in a test."""
    added = Campaigns(face.session).event(Book(**face.ledger), **options)
    face.emit(added, f"{added.test_id} {added.id} {added.kind}")


@verb(example="""keiyaku campaign finish --id a --status passed --summary Ok --evidence '["a"]'""")
@test_id
@text("--status", required=True, help="passed, passed_after_fix, failed or blocked.")
@text("--summary", required=True, help="How it went.")
@texts("--evidence", help="Files that show it.")
def finish(face: Face, **options: Any) -> None:
    """End a test."""
    _report(face, Campaigns(face.session).finish(Book(**face.ledger), **options))


@verb(example='keiyaku campaign fix --id db-1 --repo agent --summary "Read exit probes"')
@test_id
@text("--repo", required=True, help="Where the fix was made.")
@text("--summary", required=True, help="What was mended.")
@text("--commit", help="The commit that holds the fix.")
@text("--release", help="The release that holds the fix.")
@texts("--files", help="What it changed.")
@texts("--validation", help="What checked it.")
def fix(face: Face, **options: Any) -> None:
    """Note a fix that a test led to."""
    added = Campaigns(face.session).fix(Book(**face.ledger), **options)
    face.emit(added, f"{added.test_id} {added.id} {added.status}")


@verb(example="keiyaku campaign status --campaign repairs")
def status(face: Face) -> None:
    """Show coverage, and the most important gaps."""
    found = Campaigns(face.session).status(Book(**face.ledger))
    face.emit(found, _coverage_lines(found))


@verb(example="keiyaku campaign run --worker claude,codex --trials 5 -j 2")
@click.option("--worker", required=True, metavar="A[,B]", help="The archetypes to compare.")
@click.option("--examiner", metavar="A", help="Who sets an exam for each scenario.")
@click.option("--scenario", "scenarios", multiple=True, metavar="ID", help="All by default.")
@click.option("--trials", type=click.IntRange(1), default=1, help="For each pair.")
@click.option("-j", "--jobs", type=click.IntRange(1), default=1, help="Trials at once.")
@click.option("--budget", type=float, metavar="USD", help="For the whole run.")
def run(face: Face, **options: Any) -> None:
    """Have workers try the scenarios."""
    tried = Campaigns(face.session).run(Book(**face.ledger), **options)
    lines = table([("Worker", "Scenario", *HEADINGS), *map(cells, tried.rows)])
    gates = gate_rows(tried.by_worker)
    if gates:
        lines += ["", *table([GATE_HEADINGS, *gates])]
    lines.append(f"outputs: {tried.outputs}")
    failure = failure_of(tried)
    if failure:
        lines.append(failure.message)
    face.emit(tried, lines, failure)


@verb(example="keiyaku campaign report --out report.html")
@click.option("--out", required=True, metavar="FILE", help="Its ending chooses the format.")
def report(face: Face, out: str) -> None:
    """Write a report as .html, .csv or .md."""
    written = Campaigns(face.session).report(Book(**face.ledger), out=out)
    face.emit(written, written.out)


@verb("import", example="keiyaku campaign import old.sqlite --db campaign.sqlite")
@click.argument("file")
def bring_in(face: Face, file: str) -> None:
    """Bring in an AgInTiFlow ledger, whole."""
    done = Campaigns(face.session).bring_in(Book(**face.ledger), file=file)
    lines = ["new rows: " + ", ".join(f"{count} {name}" for name, count in done.new.items())]
    if done.differing:
        lines.append(
            f"kept as they are here, though they differ there: {first_few(done.differing)}"
        )
    db = shlex.quote(Book(**face.ledger).db)
    for id in done.campaigns:
        lines.append(f"see: keiyaku campaign status --db {db} --campaign {shlex.quote(id)}")
    face.emit(done, lines)
