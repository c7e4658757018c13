"""Replying to the question with which a contract's run ended."""

from msgspec.structs import replace

from keiyaku.contract.commands.change import require_open
from keiyaku.contract.record.entries import Actor, Answered
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.parse import parse
from keiyaku.contract.terms.revise import with_answer
from keiyaku.contract.worktree import hidden_files, terms_file
from keiyaku.errors import Refused, Usage
from keiyaku.system.text import storable

LONGEST_QUESTION = 8_000  # Of what the terms quote.


def answer(repo: Repository, id: str, text: str, by: Actor, meant: str | None = None) -> Answered:
    """Its rivals get the answer too, since they work on the same terms."""
    text = storable(text).strip()
    if not text:
        raise Usage("usage", "the answer is empty")
    with repo.journal.transaction():
        contract = require_open(repo.journal.get(id))
        if not contract.question or contract.intent:
            hint = "to change what it asks for, amend it"
            raise Refused("no-question", f"{id} has no question that waits for an answer", hint)
        if meant not in (None, contract.question):
            message = f"{id} now asks another question"
            raise Refused("stale", message, "nothing was answered; read it, and answer again")
        question = contract.question[:LONGEST_QUESTION].replace("\0", "")
        entry = _entry(contract, question, text, by)
        repo.journal.append(id, entry)
        rivals = [each for each in repo.journal.live() if _is_rival(each, contract)]
        for rival in rivals:
            repo.journal.append(rival.id, _entry(rival, question, text, by))
    for each in (contract, *rivals):
        terms_file.refresh(repo, each.id)
        repo.watchers.notify(each.id)
    return entry


def _is_rival(other: Contract, contract: Contract) -> bool:
    is_free = not other.closed and not other.intent
    return is_free and other.race == contract.race and other.id != contract.id


def _entry(contract: Contract, question: str, text: str, by: Actor) -> Answered:
    old = contract.terms
    terms = parse(with_answer(old.document, question, text))
    terms = hidden_files.with_files(terms, old.hidden_files)
    # The fences see to this, unless the document ends in something that swallows them.
    is_only_text = replace(terms, document=old.document, public=old.public) == old
    if not is_only_text:
        message = f"the terms of {contract.id} would read the answer as more than text"
        raise Refused("bad-document", message, "close the HTML comment or tag at their end")
    return Answered(question, text, terms, by=by)
