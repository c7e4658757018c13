"""The commit that a check's tree is compared with, and the branch that it stands for."""

import re

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.git.commits import resolve
from keiyaku.git.run import Git

_ANY_BASE = r"KEIYAKU_BASE|\bHEAD(\^|~)|@\{u(pstream)?\}"
_COMPARING = (
    rf"(?i){_ANY_BASE}|\bgit\b|origin/|(base|branch|since|rev|ref|against)\w*[\"']?\s*[:?]?[= ]"
)
_BEFORE_CODE = (
    r"(\s(-o|-m|--bin|--target|--cov)[ =]?|(?<!-)\b(import|from|def|fn|func|int|package) +"
    r"|^\s*(make|rm|chmod|grep|test|mypy|pylint)\s[^=]*)[\"']?$"
)


class Base(Struct, frozen=True):
    commit: str
    branch: str = ""  # `main`, with no remote before it.
    remote: str = ""  # Set if the target is a remote's branch.

    def landed(self, git: Git) -> "Base | None":
        """The target as its branch has it. In a stack, `commit` holds work that has not landed.

        None if no code is known to be the target's: a contract's branch is a worker's.
        """
        if not self.branch or self.branch.startswith("kei/"):
            return None
        ref = f"refs/heads/{self.branch}"
        if self.remote:
            ref = f"refs/remotes/{self.remote}/{self.branch}"
        commit = resolve(git, ref)
        if not commit:
            return None
        return replace(self, commit=commit)

    def is_named_in(self, script: str) -> bool:
        """Whether a check's own script may compare with it. Any doubtful word counts."""
        if re.search(_ANY_BASE, script):
            return True
        if not self.branch:
            return False
        branch = re.escape(self.branch)
        for command in re.split(r"[\n;|&]", script):
            for found in re.finditer(rf"(?<![\w-]){branch}(?![\w/(-]|\.\w)", command):
                if re.search(r"\bgit\b", command) or not self._is_code(command[: found.start()]):
                    return True
        return False

    def is_used_in_file(self, text: str) -> bool:
        """In a file that a check runs, `main` has too many meanings to count wherever it is."""
        lines = [line for line in text.splitlines() if not line.lstrip().startswith(("#", "//"))]
        return any(self.is_named_in(line) for line in lines if re.search(_COMPARING, line))

    def _is_code(self, before: str) -> bool:
        """Whether the word that follows is a program, a module or a function of the same name."""
        if before.endswith("/"):
            return not before.endswith(("origin/", "upstream/", "heads/", f"{self.remote or ' '}/"))
        return bool(re.search(_BEFORE_CODE, before))
