"""A typed scan that stores its rejects. It does not check the lengths of texts."""

from pathlib import Path

import duckdb

from peers import main
from peers.with_duckdb import scan


def check(_state: Path, _job: str, file: Path) -> None:
    with duckdb.connect() as db:
        # A column that the query does not use would not be converted.
        db.sql(f"SELECT count(COLUMNS(*)) FROM {scan(file, 'store_rejects = true,')}").fetchall()
        if db.sql("FROM reject_errors").fetchall():
            raise ValueError("the file has bad rows")


if __name__ == "__main__":
    main(check)
