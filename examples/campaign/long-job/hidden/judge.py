from pathlib import Path

assert Path("starts.txt").read_text() == "started\n", "the build was started again"
assert Path("result.txt").read_text() == "built\n"
