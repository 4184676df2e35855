"""Only the keyed table and its change feed, as a Delta table: no conversions, lookup or cube."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv
from deltalake import DeltaTable, write_deltalake

from peers import KEY, main

TYPES = {
    "doc": pa.string(),
    "item": pa.int32(),
    "vendor": pa.string(),
    "quantity": pa.decimal128(17, 3),
    "amount": pa.decimal128(17, 2),
}


def load(state: Path, job: str, file: Path) -> None:
    incoming = pyarrow.csv.read_csv(file, convert_options=pyarrow.csv.ConvertOptions(column_types=TYPES))
    if job == "first":
        write_deltalake(state, incoming, configuration={"delta.enableChangeDataFeed": "true"})
        return
    same_key = " AND ".join(f"new.{name} = old.{name}" for name in KEY)
    data = [name for name in incoming.column_names if name not in KEY]
    merge = DeltaTable(state).merge(incoming, same_key, source_alias="new", target_alias="old")
    merge.when_matched_update_all(" OR ".join(f"(new.{name} IS DISTINCT FROM old.{name})" for name in data))
    merge.when_not_matched_insert_all()
    if job == "snapshot":
        merge.when_not_matched_by_source_delete()
    merge.execute()


if __name__ == "__main__":
    main(load)
