from pathlib import Path

assert Path("sorted.txt").read_text().split() == ["plum", "pear", "fig"]
