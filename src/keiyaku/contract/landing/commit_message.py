"""The message of a landed commit: what was asked for, and the evidence that it was done."""

import textwrap

from keiyaku.contract.record import proof
from keiyaku.contract.record.state import Contract
from keiyaku.forge import imported_text
from keiyaku.forge.plain_text import defused
from keiyaku.settings import Settings
from keiyaku.system.digests import digest
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import one_line, printable

TRAILER = "Keiyaku-Contract"
UNCONFINED = "unconfined: the sandbox was turned off"
LONGEST_OBJECTIVE = 2000
LONGEST_OPENING = 1000
MOST_CONCERNS = 10
WIDTH = 72

_LIKE_OURS = lazy_pattern(r"(?i)[\W_]*keiyaku[^\w:]*[\w-]+\s*[:=#]|keiyaku-")
_LIKE_OUR_HEADING = lazy_pattern(r"(?im)^[^\w\n]*_*(evidence|concerns)(_|[^\w\n])*(:.*)?$")
# Git looks for no trailer below either of these.
_ENDS_THE_MESSAGE = lazy_pattern(r"---|\S+ -+ >8 -+")


def subjects(contract: Contract, settings: Settings) -> list[str]:
    """Those that the commit may have, the best first. One that was given has no rival."""
    delivery = contract.delivery
    if delivery and delivery.message:
        return [_as_subject(delivery.message.partition("\n")[0])]
    found = [_of_the_terms(contract, contract.terms.title)]
    workers = []
    if delivery:
        workers = [defused(subject) for subject in delivery.subjects]
    if settings.commit.subject == "worker":
        found = workers + found
    else:
        found = found + workers
    return list(dict.fromkeys(map(_as_subject, found)))


def chosen_subject(contract: Contract, settings: Settings) -> str:
    """The one that the repository's `commit-msg` hook accepted, or else the best."""
    if contract.verified and contract.verified.subject:
        return contract.verified.subject
    return subjects(contract, settings)[0]


def compose(contract: Contract, settings: Settings, subject: str | None = None) -> str:
    """A `subject` is given when the message is offered to the `commit-msg` hook."""
    meets_a_hook = bool(subject or (contract.verified and contract.verified.subject))
    subject = subject or chosen_subject(contract, settings)
    paragraphs = [subject, *_body(contract, subject)]
    lines = evidence(contract) or ["none: no gate was set"]
    if contract.verified and contract.verified.checks:
        lines.append(one_line(proof.of(contract, settings).summary, 600))
    if contract.verified and contract.verified.unconfined:
        lines.append(UNCONFINED)
    paragraphs.append(defused("\n- ".join(["Evidence:", *filter(None, lines)])))
    held = [one_line(str(concern), 200) for concern in contract.concerns if concern.holds]
    if held:
        paragraphs.append(defused("\n- ".join(["Concerns:", *held[:MOST_CONCERNS]])))
    if meets_a_hook:  # Commitlint and gitlint refuse long lines.
        paragraphs[1:] = [_as_prose(_wrapped(paragraph)) for paragraph in paragraphs[1:]]
    paragraphs.append("\n".join(_trailers(contract, settings)))
    return printable("\n\n".join(paragraphs)) + "\n"


def breaks_the_rules(message: str, contract: Contract, settings: Settings) -> bool:
    """Whether a message that was composed earlier lacks what the settings now ask for."""
    lines = message.split("\n")
    has_trailers = set(_trailers(contract, settings)) <= set(lines)
    return lines[0] != chosen_subject(contract, settings) or not has_trailers


def is_like_ours(line: str) -> bool:
    """Whether a person or a script could take it for one of Keiyaku's own trailers."""
    return bool(_LIKE_OURS.match(line))


def _of_the_terms(contract: Contract, text: str) -> str:
    if contract.is_in_users_words:
        return printable(text)
    return defused(text)


def _as_subject(line: str) -> str:
    if is_like_ours(line) or _ENDS_THE_MESSAGE.match(line):
        return f'"{line}"'
    return line


def _body(contract: Contract, subject: str) -> list[str]:
    given = ""
    if contract.delivery:
        given = contract.delivery.message.partition("\n")[2].strip("\n")
        if contract.delivery.message_by_worker:
            given = _disowned(given)
    if given:
        return [_as_prose(given)]
    title = _of_the_terms(contract, contract.terms.title)
    objective = _of_the_terms(contract, _objective(contract)[:LONGEST_OBJECTIVE])
    parts = [part for part in dict.fromkeys([title, objective]) if _as_subject(part) != subject]
    if not parts:
        return []
    # A keyword at the end of one paragraph must not meet a number at the start of the next.
    whole = _of_the_terms(contract, "\n\n".join([subject, *parts]))
    body = whole.partition("\n\n")[2]
    if not contract.is_in_users_words:
        body = _disowned(body)
    return [_as_prose(body)]


def _disowned(text: str) -> str:
    """Nobody may take a worker's or a stranger's paragraph for our evidence."""
    return _LIKE_OUR_HEADING.sub(r"(Not checked by Keiyaku) \g<0>", text)


def _objective(contract: Contract) -> str:
    """Of imported text, a commit has the opening and says where the rest is."""
    origin, words = imported_text.unframed(contract.terms.objective, contract.terms.title)
    if not origin:
        return words
    opening = _wrapped(one_line(imported_text.opening(words), LONGEST_OPENING))
    source = f"This comes from {origin}.\n{contract.bound.issue}"
    return defused(f"{opening}\n\n{source}".strip())


def _as_prose(text: str) -> str:
    lines = []
    for line in text.split("\n"):
        if is_like_ours(line) or _ENDS_THE_MESSAGE.match(line):
            line = f" {line}"  # Git does not take an indented line for a trailer.
        lines.append(line)
    return "\n".join(lines)


def _wrapped(text: str) -> str:
    wrapper = textwrap.TextWrapper(WIDTH, break_long_words=False, break_on_hyphens=False)
    lines = []
    for line in text.split("\n"):
        wrapper.subsequent_indent = ""
        if line.startswith(("- ", " ")):
            wrapper.subsequent_indent = "  "
        lines.append(wrapper.fill(line))
    return "\n".join(lines)


def _trailers(contract: Contract, settings: Settings) -> list[str]:
    lines = [f"{TRAILER}: {contract.id}"]
    delivery = contract.delivery
    if not delivery:
        return lines
    lines += delivery.trailers
    if contract.verified:
        lines += [line for line in contract.verified.hook_trailers if line not in lines]
    sign_off = f"Signed-off-by: {delivery.signer}"
    if settings.commit.sign_off and delivery.signer:
        lines = [line for line in lines if line.casefold() != sign_off.casefold()]
        lines.append(sign_off)
    return lines


def evidence(contract: Contract) -> list[str]:
    """A line for each check that passed, and for each verdict in favour of this delivery."""
    lines = []
    if contract.verified:
        for result in contract.verified.checks:
            line = str(result)
            if result.script:
                line += f": {one_line(result.script)}"
            lines.append(line)
    return lines + verdicts(contract, 200)


def verdicts(contract: Contract, width: int) -> list[str]:
    """A line for each verdict in favour of this delivery, with so much of its summary."""
    if not contract.delivery:
        return []
    lines = []
    delivered = (digest(contract.terms.document), contract.delivery.change)
    latest = {judged.gate: judged for judged in contract.judgments}
    for judged in latest.values():
        if not judged.satisfied or (judged.terms, judged.change) != delivered:
            continue
        line = judged.gate
        if str(judged.by):
            line += f" by {one_line(str(judged.by))}"
        if judged.summary:
            line += f": {one_line(judged.summary, width)}"
        lines.append(line)
    return lines
