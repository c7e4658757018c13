"""Turns Python's import paths from the user's checkouts to the tree under test.

It runs as `sitecustomize` where paths cannot be remapped, in whichever Python 3 the project uses.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
INSTALLED = {"site-packages", "dist-packages", "node_modules"}


def turn_paths() -> None:
    with open(os.path.join(HERE, "paths"), "rb") as file:
        tree, *checkouts = os.fsdecode(file.read()).split("\0")
    own = [os.path.dirname(tree), os.path.dirname(os.path.realpath(os.__file__))]

    def turned(path: str) -> str:
        real = os.path.realpath(path)
        if INSTALLED.intersection(real.split(os.sep)) or any(within(real, o) for o in own):
            return path
        return next((tree + real[len(c) :] for c in checkouts if within(real, c)), path)

    sys.path[:] = [turned(path) for path in sys.path if os.path.abspath(path) != HERE]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__") and hasattr(module, "MAPPING"):  # Setuptools.
            module.MAPPING.update({key: turned(path) for key, path in module.MAPPING.items()})
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(turned, paths)
        elif name == "editables.redirector":  # Hatch and PDM.
            places = module.RedirectingFinder._redirections
            places.update({key: turned(path) for key, path in places.items()})


def within(path: str, directory: str) -> bool:
    return (path + os.sep).startswith(directory + os.sep)


def run_the_one_we_shadow() -> None:
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    turn_paths()
    run_the_one_we_shadow()
