"""`check-file` against DuckDB's typed scan."""

import json
import shutil
from pathlib import Path
from statistics import median

from tools import Tools, measure

DUCKDB = "peers.check_with_duckdb"


def compare(tools: Tools, work: Path, repeats: int) -> None:
    tools.start_project(work / "project")
    command = ["-C", work / "project", "--json", "check-file", "item_file", tools.files / "day1.csv"]
    runs = [
        (measure(tools.binary, *map(str, command)), tools.run(DUCKDB, work, "check", "day1.csv"))
        for _ in range(repeats)
    ]
    ours, theirs = (median(run.seconds for run in of_tool) for of_tool in zip(*runs, strict=True))
    rows = json.loads(runs[0][0].output)["rows"]
    print(
        f"Checking {rows:,} rows takes {ours:.2f} s, and {theirs:.2f} s in DuckDB: {theirs / ours:.1f} times as fast."
    )
    shutil.rmtree(work / "project")
