"""A ten-week window into a cube, and a change in a store that is looked up on the way to a cube."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import duckdb

from tools import AFTERIMAGE, BENCH, Measured, Tools, cube_digest

DUCKDB = "peers.deltas_with_duckdb"


@dataclass(frozen=True)
class Job:
    name: str
    cube: str
    dimensions: str
    # Each is the peer's job and the file.
    set_up: tuple[str, str]
    timed: tuple[str, str]


JOBS = [
    Job("ten-week window", "weekly", "plant, currency, week", ("window", "weeks1.csv"), ("window", "weeks2.csv")),
    Job("20 vendors move", "spend", "country, plant, currency", ("items", "day1.csv"), ("vendors", "vendors2.csv")),
]


def compare(tools: Tools, work: Path, repeats: int) -> None:
    tools = replace(tools, project=BENCH / "deltas")
    print("| job | Afterimage | DuckDB | times as fast | cube rows changed | of |\n" + "| --- " * 6 + "|")
    for job in JOBS:
        runs: dict[str, list[Measured]] = {AFTERIMAGE: [], DUCKDB: []}
        for tool in runs:
            tools.run(tool, work / f"{tool}-before", *job.set_up)
        for _ in range(repeats):
            for tool, measured in runs.items():
                shutil.rmtree(work / tool, ignore_errors=True)
                shutil.copytree(work / f"{tool}-before", work / tool, symlinks=True)
                measured.append(tools.run(tool, work / tool, *job.timed))
        changed, rows = check(tools, work, job, runs[AFTERIMAGE][-1])
        ours, theirs = (median(run.seconds for run in measured) for measured in runs.values())
        print(f"| {job.name} | {ours:.3f} s | {theirs:.3f} s | {theirs / ours:.1f} | {changed:,} | {rows:,} |")
        for folder in work.iterdir():
            shutil.rmtree(folder)


def check(tools: Tools, work: Path, job: Job, last: Measured) -> tuple[int, int]:
    """Compares the cubes, and what Afterimage has written with what has changed."""
    request = json.loads(last.output)["requests"][-1]
    written = work / AFTERIMAGE / f"warehouse/tables/{job.cube}/{request['id']:08}.parquet"
    with duckdb.connect() as db:
        db.sql(f"ATTACH '{work / DUCKDB / 'warehouse.duckdb'}' AS stored (READ_ONLY)")
        ours = tools.export(work / AFTERIMAGE, job.cube)
        if cube_digest(db, ours, job.dimensions) != cube_digest(db, f"stored.{job.cube}", job.dimensions):
            raise SystemExit(f"the cubes differ after the {job.name}")
        stored, rows = (db.sql(f"SELECT count(*) FROM {table}").fetchall()[0][0] for table in (f"'{written}'", ours))
    if stored != request["rows"]["inserted"] + request["rows"]["updated"]:
        raise SystemExit(f"the {job.name} has written rows that did not change")
    return stored + request["rows"]["deleted"], rows
