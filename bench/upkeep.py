"""Whether many small requests make the next load, or a query, slower."""

import shutil
import subprocess
from pathlib import Path
from statistics import median

from tools import AFTERIMAGE, Tools, measure

ROWS = 10
QUERY = "select plant, sum(amount) from items group by plant"


def compare(tools: Tools, work: Path, repeats: int) -> None:
    print("| rows stored | job | after 10 requests | after 1,000 | times as long |\n" + "| --- " * 5 + "|")
    with (tools.files / "delta.csv").open() as file:
        header, *corrections = file
    for stored in ("just these", "all items"):
        state = work / "state"
        if stored == "just these":
            tools.start_project(state)
        else:
            tools.run(AFTERIMAGE, state, "", "day1.csv")
        timings = []
        for number in range(1000):
            (state / f"inbox/delta{number}.csv").write_text(header + "".join(corrections[number * ROWS :][:ROWS]))
            subprocess.run([tools.binary, "-C", state, "run"], check=True, capture_output=True)
            if number + 1 in (10, 1000):
                timings.append(time_jobs(tools, state, header + corrections[-1].replace(",P", ",Q"), 3 * repeats))
        for job, early, late in zip(("a load of one row", "a query"), *timings, strict=True):
            print(f"| {stored} | {job} | {early:.3f} s | {late:.3f} s | {late / early:.2f} |")
        shutil.rmtree(state)


def time_jobs(tools: Tools, state: Path, delivery: str, repeats: int) -> tuple[float, float]:
    """Each load runs on a copy of the warehouse, with all earlier files still in the inbox."""
    copy, file = state.with_name("copy"), state / "inbox/delta9999.csv"
    # This takes note of the files' final stamps.
    measure(tools.binary, "-C", state, "run")
    file.write_text(delivery)
    loads, queries = [], []
    for _ in range(repeats):
        shutil.copytree(state / "warehouse", copy)
        loads.append(measure(tools.binary, "-C", state, "--warehouse", copy, "run").seconds)
        queries.append(measure(tools.binary, "-C", state, "sql", QUERY).seconds)
        shutil.rmtree(copy)
    file.unlink()
    return median(loads), median(queries)
