"""The commit that a check's tree is compared with, and the branch that it stands for."""

import re

from msgspec import Struct


class Base(Struct, frozen=True):
    commit: str
    branch: str = ""  # `main`, with no remote before it.
    remote: str = ""  # Set if the target is a remote's branch.

    def is_named_in(self, script: str) -> bool:
        if "KEIYAKU_BASE" in script:
            return True
        if not self.branch:
            return False
        return bool(re.search(rf"(?<![\w-]){re.escape(self.branch)}(?![\w/-]|\.\w)", script))
