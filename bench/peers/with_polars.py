"""A table, its change log and a cube of differences as synced Parquet files."""

import os
from pathlib import Path

import polars as pl

from peers import DIMENSIONS, KEY, MEASURES, main

SCHEMA = pl.Schema(
    {
        "doc": pl.String(),
        "item": pl.Int32(),
        "vendor": pl.String(),
        "material": pl.String(),
        "plant": pl.String(),
        "doc_date": pl.Date(),
        "quantity": pl.Decimal(17, 3),
        "amount": pl.Decimal(17, 2),
        "currency": pl.String(),
        "note": pl.String(),
    }
)


def read(file: Path) -> pl.DataFrame:
    vendor = pl.col("vendor")
    padded = pl.when(vendor.cast(pl.UInt64, strict=False).is_not_null()).then(vendor.str.zfill(10)).otherwise(vendor)
    items = pl.scan_csv(file, schema=SCHEMA).with_columns(padded, pl.col("material").str.to_uppercase())
    vendors = pl.scan_csv(file.with_name("vendors.csv"), infer_schema=False)
    return items.join(vendors, on="vendor", how="left").collect(engine="streaming")


def write(rows: pl.DataFrame, path: Path) -> None:
    partial = path.with_suffix(".partial")
    rows.write_parquet(partial, compression="lz4", statistics=False)
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def cube(rows: pl.DataFrame) -> pl.DataFrame:
    date = pl.col("doc_date").dt
    by_month = rows.lazy().with_columns(month=100 * date.year() + date.month())
    return by_month.group_by(DIMENSIONS).agg(pl.col(MEASURES).sum()).collect(engine="streaming")


def load(state: Path, job: str, file: Path) -> None:
    table, incoming = state / "items.parquet", read(file)
    if job == "first":
        keys = incoming.lazy().select(KEY).unique().select(pl.len()).collect(engine="streaming").item()
        if keys < incoming.height:
            raise ValueError("a key comes twice")
        write(incoming, table)
        write(cube(incoming), state / f"spend-{file.stem}.parquet")
        return
    stored = pl.read_parquet(table)
    concerned = stored if job == "snapshot" else stored.join(incoming, on=KEY, how="semi")
    old, new = concerned.hash_rows(), incoming.hash_rows()
    before = concerned.filter(~old.is_in(new.implode())).with_columns(-pl.col(MEASURES), recordmode=pl.lit("X"))
    images = pl.concat([before, incoming.filter(~new.is_in(old.implode())).with_columns(recordmode=pl.lit(""))])
    write(incoming if job == "snapshot" else pl.concat([stored.join(incoming, on=KEY, how="anti"), incoming]), table)
    write(images, state / f"log-{file.stem}.parquet")
    write(cube(images), state / f"spend-{file.stem}.parquet")


if __name__ == "__main__":
    main(load)
