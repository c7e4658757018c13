"""A pull request's title and description.

Each part that we write stands between two marks, so that an update leaves the rest to people.
"""

import re

from keiyaku.contract.landing import commit_message, template
from keiyaku.contract.record import proof
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.markdown import Outline
from keiyaku.contract.verify import keys
from keiyaku.forge import imported_text, markdown, registry
from keiyaku.forge.model import Address
from keiyaku.forge.plain_text import BREAK
from keiyaku.settings import Settings
from keiyaku.system.text import one_line, printable

LONGEST_TITLE = 255  # GitLab's and Gitea's limit. GitHub's is one more.
# In bytes. With the template they stay below GitHub's 65,536 characters, the lowest of the limits.
LONGEST_TEMPLATE = 20_000
LONGEST_PASSAGE = 8_000
MOST_CONCERNS = 20
HEADINGS = {"objective": "Objective", "account": "The worker's account", "evidence": "Evidence"}
_PART = r"(?s)<!-- keiyaku-part: (\w+) -->.*?<!-- keiyaku-part ends -->"


def compose(
    repo: Repository, contract: Contract, forge_address: Address, target_commit: str
) -> tuple[str, str]:
    """The template is the target's, since the work under review may have changed its own."""
    settings = repo.settings()
    parts = {
        "objective": _objective(contract),
        "issue": _closing_line(contract.bound.issue, forge_address),
        "account": _account(repo, contract),
        "evidence": _evidence(contract, settings),
    }
    form = template.read(repo.git, target_commit, registry.entry(repo.world, forge_address).kind)
    if parts["issue"]:
        form = template.without_blank_closing_line(form)
    title = one_line(commit_message.chosen_subject(contract, settings), LONGEST_TITLE)
    return title, _filled(_sealed(_cut(form, LONGEST_TEMPLATE)), parts)


def updated(old_body: str, new_body: str) -> str:
    """The old description with our parts renewed. What people wrote or ticked around them stays."""
    is_a_commits_message = commit_message.TRAILER in old_body and not re.search(_PART, old_body)
    if is_a_commits_message or not old_body.strip():
        return new_body
    parts = {found[1]: found[0] for found in re.finditer(_PART, new_body)}
    kept = re.sub(_PART, lambda found: parts.pop(found[1], ""), old_body)
    return "\n\n".join([kept.rstrip(), *parts.values()])


def _filled(form: str, parts: dict[str, str]) -> str:
    """A part that no heading asks for has its own: the objective above, and the others below."""
    lines = form.split("\n")
    places = template.places(form)
    blocks: dict[int, list[str]] = {}
    above: list[str] = []
    below = []
    for name, text in parts.items():
        if name in places:
            blocks.setdefault(places[name], []).append(_marked(name, text))
            continue
        if text and name in HEADINGS:
            text = f"## {HEADINGS[name]}\n\n{text}"
        if name == "objective" or (name == "issue" and above):
            above.append(_marked(name, text))
        else:
            below.append(_marked(name, text))
    for line in sorted(blocks, reverse=True):
        lines[line:line] = ["", *blocks[line], ""]
    return "\n\n".join(filter(None, [*above, "\n".join(lines).strip(), *below]))


def _marked(name: str, text: str) -> str:
    return f"<!-- keiyaku-part: {name} -->\n\n{text}\n\n<!-- keiyaku-part ends -->"


def _objective(contract: Contract) -> str:
    origin, words = imported_text.unframed(contract.terms.objective, contract.terms.title)
    if origin:  # Out of their fence these words would be live, whoever bound the contract.
        source = _literal(markdown.inert(f"This comes from {origin}."))
        words = imported_text.without_comments(words) or contract.terms.title
        text = f"{source}\n\n{_quoted(words)}"
    else:
        text = _of_the_terms(contract, words)
    outline = Outline(contract.terms.public)
    criteria = outline.find("criteria")
    if criteria and outline.body(criteria):
        text += f"\n\n**Criteria**\n\n{_of_the_terms(contract, outline.body(criteria))}"
    return text


def _of_the_terms(contract: Contract, text: str) -> str:
    if not contract.is_in_users_words:
        return _quoted(text)
    return _sealed(_cut(markdown.without_quick_actions(printable(text)), LONGEST_PASSAGE))


def _closing_line(issue: str, here: Address) -> str:
    found = re.fullmatch(r"https?://([^/\s]+)/(\S+?)(?:/-)?/(?:issues|work_items)/([0-9]+)", issue)
    if not found:
        return ""
    host, path, number = found.groups()
    if host.lower() != here.host.lower():
        return f"Closes {issue}"
    if path.lower() != here.path.lower():
        return f"Closes {path}#{number}"
    return f"Closes #{number}"


def _account(repo: Repository, contract: Contract) -> str:
    """Its first words tell of the work, and its last of what it has mended since."""
    texts = [account.text for account in contract.accounts if account.text.strip()]
    passages = []
    for text in dict.fromkeys(texts[:1] + texts[-1:]):
        for key in keys.known_keys(repo.world):
            text = text.replace(key.value, f"[{key.name}]")
        passages.append(_quoted(text))
    return "\n\nAfter its last round:\n\n".join(passages)


def _evidence(contract: Contract, settings: Settings) -> str:
    lines = []
    verified = contract.verified
    if verified and verified.checks:
        summary = one_line(proof.of(contract, settings).summary, 600)
        if summary:
            lines.append(f"**Proof:** {_literal(summary)}")
        for result in verified.checks:
            line = _literal(one_line(str(result), 300))
            if result.script and not result.hidden:
                line += f": {_code(one_line(result.script))}"
            lines.append(line)
    if verified and verified.unconfined:
        lines.append(commit_message.UNCONFINED)
    lines += map(_literal, commit_message.verdicts(contract, 1000))
    text = _listed(lines or ["No gate was set."], LONGEST_PASSAGE)
    concerns = [_literal(one_line(str(concern), 200)) for concern in contract.concerns]
    if len(concerns) > MOST_CONCERNS:
        concerns[MOST_CONCERNS:] = [f"and {len(concerns) - MOST_CONCERNS} more"]
    if concerns:
        text += f"\n\n**Concerns**\n\n{_listed(concerns, LONGEST_PASSAGE // 2)}"
    return f"{text}\n\nContract: `{contract.id}`"


def _listed(lines: list[str], size: int) -> str:
    return _cut(markdown.inert("\n".join(f"- {line}" for line in lines)), size)


def _literal(text: str) -> str:
    """So that a name such as `__init__.py` is not taken for emphasis."""
    return re.sub(r"[\\`*~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _code(line: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{ticks} {line} {ticks}"


def _quoted(text: str) -> str:
    return _cut(markdown.quoted(text[: LONGEST_PASSAGE + 1]), LONGEST_PASSAGE)


def _cut(text: str, size: int) -> str:
    data = text.encode()
    if len(data) <= size:
        return text
    # A reference that is cut short would name another issue.
    return data[:size].decode(errors="ignore").rstrip("0123456789") + " …"


def _sealed(text: str) -> str:
    """Trusted text that cannot hide, or be taken for, one of our parts."""
    text = text.replace("<!-- keiyaku", f"<{BREAK}!-- keiyaku")
    before, end, rest = text.rpartition("-->")
    return markdown.with_fence_closed(before + end + rest.replace("<!--", f"<{BREAK}!--"))
