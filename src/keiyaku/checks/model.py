"""One check, as a contract or the settings define it. Journals store it, so it is a format."""

from collections.abc import Sequence

from msgspec import Struct

DEFAULT_TIMEOUT = 30 * 60.0
EXAM_FILES = "exam-"  # How `files` begins, if they are an exam.


class Check(Struct, frozen=True):
    name: str  # "check 2" in a document; its key in the settings.
    script: str
    shell: str = "bash"
    timeout: float = DEFAULT_TIMEOUT
    hidden: bool = False
    proves: bool = False
    files: str = ""  # Names our copy of --hidden-dir.

    @property
    def runs_an_exam(self) -> bool:
        """Whether its hidden files go into the checkout. All the fences of that run share them."""
        return self.files.startswith(EXAM_FILES)

    @property
    def runs_on_a_copy(self) -> bool:
        """Whether it gets a throwaway copy of the checkout, so no later fence sees its effects."""
        return self.hidden or self.proves


def in_running_order(fences: Sequence[Check]) -> list[Check]:
    """The public fences as written, then those marked `proves`, and last the hidden ones.

    Nothing that has the network, or whose output is shown, may run after something hidden.
    """
    return sorted(fences, key=lambda fence: (fence.hidden, fence.runs_on_a_copy))
