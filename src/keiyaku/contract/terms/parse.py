"""Reading a contract's document into terms. All its faults are reported at once."""

import re
from collections.abc import Sequence

from keiyaku.checks.model import DEFAULT_TIMEOUT, Check
from keiyaku.contract.terms.markdown import Fence, Outline, Section, key_of
from keiyaku.contract.terms.model import Arc, Terms
from keiyaku.errors import Refused
from keiyaku.system.text import counted, is_slip_for, one_line
from keiyaku.system.units import parse_duration

SHELLS = ("bash", "sh", "zsh", "pwsh")
ENFORCED = ("region", "protected", "test changes", "verification")
KNOWN = ("context", "objective", "design", "criteria", "proof", *ENFORCED)
MOST_FAULTS_SHOWN = 30


class Faults:
    def __init__(self) -> None:
        self._found: list[tuple[int, str]] = []

    def add(self, line: int | None, problem: str) -> None:
        """A fault with no line is about the whole document, and is shown first."""
        if line is None:
            self._found.append((-1, problem))
        else:
            self._found.append((line, f"line {line + 1}: {problem}"))

    def refuse_if_any(self, what: str) -> None:
        if self._found:
            shown = [problem for _, problem in sorted(self._found)[:MOST_FAULTS_SHOWN]]
            lines = "".join(f"\n  {problem}" for problem in shown)
            message = f"{what} has {counted(len(self._found), 'fault')}:{lines}"
            raise Refused("bad-document", message, faults=shown)


def parse(text: str) -> Terms:
    outline = Outline(text)
    faults = Faults()
    objective = _title_and_objective(outline, faults)
    _check_headings(outline, faults)
    fences = _verification_fences(outline, faults)
    checks = [_check(number, fence, faults) for number, fence in enumerate(fences, 1)]
    region = _patterns(outline, "region", faults)
    protected = _patterns(outline, "protected", faults)
    test_changes = _patterns(outline, "test changes", faults)
    faults.refuse_if_any("the contract")
    return Terms(
        title=outline.title,
        objective=objective,
        document="\n".join(outline.lines) + "\n",
        public=_without_hidden_checks(outline, fences, checks),
        region=region,
        protected=protected,
        test_changes=test_changes,
        checks=tuple(checks),
        waives_proof=_waives_proof(outline),
    )


def waives_proof(text: str) -> bool:
    """Whether a contract's document, or a task's body, says that its work needs no proof."""
    return _waives_proof(Outline(text))


def _waives_proof(outline: Outline) -> bool:
    # "None of the tests cover this yet" is a remark, and must not switch a gate off.
    words = _uncommented(_body_of(outline, "proof"))
    return bool(re.match(r"(?i)[\W_]*none(?![^\W_])(?! +of\b)", words))


def _verification_fences(outline: Outline, faults: Faults) -> list[Fence]:
    fences = []
    section = outline.find("verification")
    if section:
        fences = outline.fences_in(section)
        if not fences and _uncommented(outline.body(section)).strip():
            faults.add(section.heading.start, "Verification has no ```bash fence, so no check")
    for fence in set(outline.fences) - set(fences):
        if "hidden" in fence.info.lower().split():
            faults.add(fence.start, "a hidden fence outside Verification would be seen by workers")
    return fences


def _without_hidden_checks(
    outline: Outline, fences: Sequence[Fence], checks: Sequence[Check]
) -> str:
    lines = list(outline.lines)
    # Going backwards keeps the line numbers of the earlier fences right.
    for fence, check in zip(reversed(fences), reversed(checks), strict=True):
        if check.hidden:
            lines[fence.start : fence.end] = [f"({check.name} is hidden)"]
    return "\n".join(lines) + "\n"


def parse_arc(text: str) -> Arc:
    outline = Outline(text)
    faults = Faults()
    objective = _title_and_objective(outline, faults)
    brief = _body_of(outline, "brief")
    if not brief:
        faults.add(None, "there is no Brief: add a `## Brief` section")
    faults.refuse_if_any("the arc")
    return Arc(outline.title, objective, brief)


def compose(objective: str, title: str | None = None) -> str:
    """A document in which the objective stays prose, whatever Markdown it holds."""
    prose = Outline(objective.strip())
    if any(h.level <= 2 for h in prose.headings) or prose.fences or "\n<" in f"\n{objective}":
        objective = "\n".join(f"> {line}".rstrip() for line in prose.lines)
    title = title or one_line(prose.lines[0].lstrip("# "), 72)
    return f"# {title}\n\n## Objective\n{objective.strip()}\n"


def of_task(title: str, body: str) -> str:
    """A task's body as terms. It may have a contract's sections, and need not."""
    body = _prose_verification_as_criteria(body)
    outline = Outline(body)
    heading = f"# {one_line(title, 200)}\n\n"
    if outline.find("objective"):
        return heading + body
    sections = outline.sections()
    first = len(outline.lines)
    if sections:
        first = sections[0].heading.start
    prose = outline.lines[:first]
    for top in reversed(outline.headings):  # One of these would end the Objective.
        if top.level == 1 and top.start < first:
            prose[top.start : top.body] = [f"### {top.text}"]
    objective = "\n".join(prose).strip() or title
    return f"{heading}## Objective\n{objective}\n\n{outline.text(first, len(outline.lines))}"


def _prose_verification_as_criteria(body: str) -> str:
    """With no fence it names no command, and only says what should be true."""
    outline = Outline(body)
    section = outline.find("verification")
    if not section or outline.fences_in(section) or not _uncommented(outline.body(section)).strip():
        return body
    lines = list(outline.lines)
    prose = outline.body(section)
    criteria = outline.find("criteria")
    if criteria:
        lines[criteria.end - 1] = f"{lines[criteria.end - 1]}\n{prose}\n"
        del lines[section.heading.start : section.end]
    else:
        lines[section.heading.start : section.heading.body] = ["## Criteria"]
    return "\n".join(lines) + "\n"


def with_checks(text: str, checks: Sequence[str]) -> str:
    if not checks:
        return text
    parse(text)  # This reports faults by the original's line numbers, before a check hides one.
    outline = Outline(text)
    section = outline.find("verification")
    if section:
        end = section.end
        heading = ""
    else:
        end = len(outline.lines)
        heading = "\n## Verification"
    added = "".join(f"\n{fenced(check, 'bash')}" for check in checks)
    return outline.text(0, end) + heading + added + outline.text(end, len(outline.lines))


def fenced(text: str, info: str = "") -> str:
    """The text in a fence that no run of backticks inside it can close."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    ticks = "`" * max(3, longest + 1)
    return f"{ticks}{info}\n{text.rstrip()}\n{ticks}\n"


def _title_and_objective(outline: Outline, faults: Faults) -> str:
    if not outline.title:
        faults.add(None, "there is no title: begin with a line such as `# Parse durations`")
    for fence in outline.fences:
        if not fence.closed:
            faults.add(fence.start, "this fence is never closed")
    objective = _body_of(outline, "objective")
    if not objective:
        faults.add(None, "there is no Objective: say what is wanted under `## Objective`")
    return objective


def _body_of(outline: Outline, name: str) -> str:
    section = outline.find(name)
    if not section:
        return ""
    return outline.body(section)


def _check_headings(outline: Outline, faults: Faults) -> None:
    """A section that we failed to recognise would be a check or a limit silently dropped."""
    present: set[str] = set()
    for section in outline.sections():
        heading = section.heading
        if heading.key in present and heading.key in KNOWN:
            faults.add(heading.start, f"a second {heading.text} section")
        present.add(heading.key)
    missing = [name for name in ENFORCED if name not in present]
    _find_mistyped_headings(outline, missing, faults)
    _find_lines_meant_as_headings(outline, missing, faults)


def _find_mistyped_headings(outline: Outline, missing: Sequence[str], faults: Faults) -> None:
    for heading in outline.headings[1:]:
        if heading.level != 2 and heading.key in missing:
            faults.add(heading.start, f"write this heading as `## {heading.key.title()}`")
        elif heading.level == 2 and heading.key not in KNOWN:
            near = [name for name in missing if is_slip_for(heading.key, name)]
            near += [name for name in missing if heading.key.startswith(f"{name} ")]
            if near:
                faults.add(heading.start, f"did you mean `## {near[0].title()}`? If not, rename it")


def _find_lines_meant_as_headings(outline: Outline, missing: Sequence[str], faults: Faults) -> None:
    understood = {heading.start for heading in outline.headings}
    for fence in outline.fences:
        understood.update(range(fence.start, fence.end))
    for number, line in enumerate(outline.lines):
        looks_like_one = line.lstrip().startswith(("#", "**")) and key_of(line) in missing
        if looks_like_one and number not in understood:
            name = key_of(line).title()
            faults.add(number, f"this is not a heading: write `## {name}` after an empty line")


def _check(number: int, fence: Fence, faults: Faults) -> Check:
    shell, *attributes = fence.info.lower().split() or [""]
    if shell not in SHELLS:
        faults.add(fence.start, f"a fence in Verification must name one of {', '.join(SHELLS)}")
    if not any(line.strip()[:1] not in ("", "#") for line in fence.content.splitlines()):
        faults.add(fence.start, "this check has no command")
    timeout = DEFAULT_TIMEOUT
    for attribute in attributes:
        if attribute.startswith("timeout="):
            try:
                timeout = parse_duration(attribute.removeprefix("timeout=").strip("\"'"))
            except ValueError as error:
                faults.add(fence.start, str(error))
        elif attribute not in ("hidden", "proves"):
            faults.add(fence.start, f"{attribute!r} is none of timeout=5m, hidden and proves")
    if timeout <= 0:
        faults.add(fence.start, "a timeout must be longer than 0")
    hidden = "hidden" in attributes
    proves = "proves" in attributes
    return Check(f"check {number}", fence.content.strip("\n"), shell, timeout, hidden, proves)


def _patterns(outline: Outline, name: str, faults: Faults) -> tuple[str, ...]:
    section = outline.find(name)
    if not section:
        return ()
    found = []
    for number, typed in _typed_patterns(outline, section, faults):
        pattern = re.sub(r"^(\./|/)+", "", typed)
        if "\\" in pattern:
            faults.add(number, f"{typed}: separate directories with /")
        elif ".." in pattern.split("/") or pattern.startswith(("!", "~")):
            faults.add(number, f"{typed}: a pattern names paths inside the repository")
        elif pattern in ("", "."):
            found.append("**")
        else:
            found.append(pattern)
    return tuple(dict.fromkeys(found))


def _typed_patterns(outline: Outline, section: Section, faults: Faults) -> list[tuple[int, str]]:
    found: list[tuple[int, str]] = []
    start = section.heading.body
    bare = dict(enumerate(_uncommented(outline.text(start, section.end)).split("\n"), start))
    for fence in outline.fences_in(section):
        bare.update(dict.fromkeys(range(fence.start, fence.end), ""))
        for number, line in enumerate(fence.content.split("\n"), fence.start + 1):
            pattern = re.sub(r"(^|\s)#.*|^\s*- ", "", line).strip()
            if pattern:
                found.append((number, pattern))
    for number, line in bare.items():
        words = re.sub(r"^([-*+]|\d+[.)])(\s+|$)", "", line.strip())
        quoted = re.findall(r"`([^`]+)`", words)
        if quoted:
            found += [(number, pattern.strip()) for pattern in quoted]
        elif len(words.split()) > 1:
            problem = "is this one path? Put each on a line of its own, or in `backticks`"
            faults.add(number, f"{one_line(words, 60)}: {problem}")
        elif words.strip("-"):
            found.append((number, words.strip("\"',")))
    return found


def _uncommented(text: str) -> str:
    """Without HTML comments, and with every line where it was."""
    return re.sub(r"(?s)<!--.*?(-->|\Z)", lambda found: "\n" * found[0].count("\n"), text)
