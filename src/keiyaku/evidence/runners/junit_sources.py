"""Which file holds a test case of JUnit XML. Most dialects name only its class."""

import re

from keiyaku.evidence.runners.c_sources import CSources
from keiyaku.evidence.runners.directory import Directory
from keiyaku.evidence.runners.names import path_within

_JVM = (".java", ".kt", ".groovy", ".scala")


class CaseSources:
    def __init__(self, tree: Directory) -> None:
        self.tree = tree
        self._c_sources = CSources(tree)

    def file_of(self, given: str, classes: list[str], name: str, report: str) -> str:
        """`given` is the case's own word for its file, and `report` is the path of the XML.

        `classes` has the case's class and then its suites, any of which may be a display name.
        """
        near = path_within(self.tree.root, report)
        if given:
            return self.tree.find(given, near) or path_within(self.tree.root, given)
        # Gradle and Surefire name the report after the class.
        from_report = re.findall(r"/TEST-([^/]+)\.xml$", report)
        for class_name in classes + from_report:
            file = self._file_of_class(class_name, near)
            if file:
                return file
        return self._c_sources.file_of_google_test(f"{classes[0]}.{name}")

    def _file_of_class(self, class_name: str, near: str) -> str:
        parts = class_name.partition("$")[0].split(".")
        tails = ["/".join(parts) + suffix for suffix in _JVM]
        tails.append(f"{parts[-1]}.kt")  # Kotlin's directories need not follow its packages.
        tails += ["/".join(parts) + ".py", "/".join(parts[:-1]) + ".py"]
        if len(parts) > 1:
            tails.append(class_name)  # Bats and Vitest give the file itself.
        for tail in tails:
            file = self.tree.find(tail, near)
            if file:
                return file
        return ""
