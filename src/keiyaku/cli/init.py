"""The verb `init`. It trusts what it writes, so it is no operation, and no agent has it."""

import json
from collections.abc import Collection, Iterator
from shlex import join
from textwrap import indent

import click

from keiyaku.cli import asking
from keiyaku.cli.common import Face, command
from keiyaku.cli.trust import persons_world
from keiyaku.init import writing
from keiyaku.init.proposal import Proposal, Proposer
from keiyaku.init.trial import Tried
from keiyaku.sandbox import modes
from keiyaku.settings import PROJECT_FILE
from keiyaku.system.text import counted, first_few

MOST_TESTS_SHOWN = 30
AGAIN = "keiyaku init --yes"
EXAMINER = "An examiner writes hidden tests before the work, for one more turn on each task."


@command(example="keiyaku init")
@click.option("--yes", is_flag=True, help="Write the settings without asking.")
def init(face: Face, yes: bool) -> None:
    """Find the project's checks and setup, try them on the target, and write the settings."""
    world = persons_world(face, "init")
    asks = not yes and asking.can_ask(face)
    proposer = Proposer(world, face.session.cwd)
    proposal = proposer.find()
    if proposal.checks:
        _try_out(face, proposer, proposal, yes=yes, asks=asks)
    lines = list(_findings(proposal, proposer.settings.known_failures))
    if proposal.setup_failure:
        again = f"nothing was written; when that is mended, run: {AGAIN}"
        face.emit(proposal, [*lines, again])
        return

    if asks:
        face.progress("\n".join(lines))
        lines = []
    worker = proposal.additions.get("run", {}).get("worker") or proposer.settings.run.worker
    if worker and not proposer.is_set("run", "examiner"):
        examiner = worker.rpartition(",")[2].strip()
        if asks and asking.agrees(f"{EXAMINER} Use {examiner} as one?"):
            proposal.additions.setdefault("run", {})["examiner"] = examiner
        elif not asks:
            lines.append(f'{EXAMINER} To have one, add "examiner": "{examiner}" under "run".')

    if not proposal.additions:
        face.emit(proposal, [*lines, f"nothing to add to {PROJECT_FILE}", _next_step(proposal)])
        return
    lines += [f"to add to {PROJECT_FILE}:", indent(writing.as_text(proposal.additions), "  ")]
    if asks:
        face.progress("\n".join(lines))
        lines = []
        yes = asking.agrees("Write and trust this?")
    if not yes:
        face.emit(proposal, [*lines, f"nothing was written; to write it: {AGAIN}"])
        return
    writing.write(world, proposal.additions)
    proposal.written = True
    face.emit(proposal, [*lines, "init has added that, and it is trusted", _next_step(proposal)])


def _try_out(face: Face, proposer: Proposer, proposal: Proposal, *, yes: bool, asks: bool) -> None:
    """With no sandbox, a project's code is run only with consent."""
    where = modes.label(modes.mode(face.session.repo))
    if where != "confined" and not yes:
        question = "Your settings turn the sandbox off. Run this project's code without it?"
        if not (asks and asking.agrees(question)):
            proposal.notes.append("nothing was tried, since your settings turn the sandbox off")
            return
    face.progress(f"trying {', '.join(proposal.checks)} on {proposal.target}, {where}")
    proposer.try_out(proposal, face.progress)


def _findings(proposal: Proposal, known_failures: Collection[str]) -> Iterator[str]:
    found = ", ".join(proposal.toolchains) or "no toolchain that it knows"
    yield f"found on {proposal.target} at {proposal.commit[:7]}: {found}"
    if proposal.setup_failure:
        yield proposal.setup_failure
    if proposal.tried:
        yield from (f"setup passed: {join(step.argv)}" for step in proposal.setup)
    for tried in proposal.tried:
        yield from _of_check(tried, proposal, known_failures)
    if not proposal.checks:
        example = '"checks": {"tests": {"run": "./test.sh"}}'
        yield f"there is no check, so nothing can be verified; add one to {PROJECT_FILE}: {example}"
    yield from (f"note: {note}" for note in proposal.notes)
    ready = [agent.name for agent in proposal.agents if agent.ready]
    yield f"agents that are installed: {', '.join(ready) or 'none'}"
    if ready:
        yield "  whether you are logged in shows only in an agent's first turn"
    for agent in proposal.agents:
        if not agent.ready:
            yield f"  {agent.name} is not: {agent.why_not}"


def _of_check(tried: Tried, proposal: Proposal, known_failures: Collection[str]) -> Iterator[str]:
    facts = [f"{tried.seconds:.1f}s"]
    if tried.passed:
        facts.insert(0, f"{counted(tried.passed, 'test')} passed")
    if not tried.fault:
        yield f"check {tried.name} is green: {tried.run} ({', '.join(facts)})"
        return
    yield f"check {tried.name} is red: {tried.run} ({', '.join([tried.fault, *facts])})"
    yield from (f"    {line}" for line in tried.output)
    if tried.failing:
        yield f"  {len(tried.failing)} failed: {first_few(tried.failing, MOST_TESTS_SHOWN)}"
    if tried.name not in proposal.checks:
        yield f"  it is left out, since no work could land; add it once {proposal.target} passes it"
    elif tried.failing and set(tried.failing).issubset(known_failures):
        yield "  `knownFailures` lists them all, so they hold up no work"
    elif 0 < len(tried.failing) <= MOST_TESTS_SHOWN:
        listed = json.dumps(sorted({*known_failures, *tried.failing}))
        yield "  no work lands until they pass, or you add this and run `keiyaku trust`:"
        yield f'    "knownFailures": {listed}'
    elif tried.failing:
        yield "  no work lands until they pass or are in `knownFailures`; --json lists them all"
    else:
        yield "  no work lands until it passes"


def _next_step(proposal: Proposal) -> str:
    if not any(agent.ready for agent in proposal.agents):
        return f"next, install an agent, and then: {AGAIN}"
    return "next, with your goal in quotes: keiyaku plan GOAL"
