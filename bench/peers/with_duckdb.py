"""A table, its change log and a cube of differences in one DuckDB file, committed together."""

from pathlib import Path

import duckdb

from peers import MEASURES, main

COLUMNS = {
    "doc": "TEXT",
    "item": "INT",
    "vendor": "TEXT",
    "material": "TEXT",
    "plant": "TEXT",
    "doc_date": "DATE",
    "quantity": "DECIMAL(17, 3)",
    "amount": "DECIMAL(17, 2)",
    "currency": "TEXT",
    "note": "TEXT",
}
DATA = [*list(COLUMNS)[2:], "country"]
PADDED_VENDOR = "if(try_cast(vendor AS UBIGINT) IS NULL, vendor, lpad(vendor, 10, '0'))"


def scan(file: Path, options: str = "") -> str:
    return f"""read_csv('{file}', {options} auto_detect = false, header = true, escape = '"', columns = {COLUMNS})"""


def cleansed(items: str, vendors: Path) -> str:
    """SQL for `items` after the job's conversions and lookup."""
    return f"""SELECT i.*, v.country
        FROM (SELECT * REPLACE ({PADDED_VENDOR} AS vendor, upper(material) AS material) FROM {items}) AS i
        LEFT JOIN read_csv('{vendors}', all_varchar = true) AS v USING (vendor)"""


def cube(rows: str) -> str:
    return f"""SELECT country, plant, currency, 100 * year(doc_date) + month(doc_date) AS month,
        sum(quantity) AS quantity, sum(amount) AS amount FROM {rows} GROUP BY ALL"""


def load(state: Path, job: str, file: Path) -> None:
    with duckdb.connect(state / "warehouse.duckdb", config={"preserve_insertion_order": False}) as db:
        incoming = f"({cleansed(scan(file), file.with_name('vendors.csv'))})"
        db.begin()
        if job == "first":
            db.sql(f"CREATE TABLE items AS FROM {incoming}")
            if db.execute("SELECT doc, item FROM items GROUP BY ALL HAVING count(*) > 1 LIMIT 1").fetchone():
                raise ValueError("a key comes twice")
            db.sql("CREATE TABLE log AS SELECT *, '' AS recordmode FROM items LIMIT 0")
            db.sql(f"CREATE TABLE spend AS {cube('items')}")
        else:
            apply_changes(db, incoming, "FULL" if job == "snapshot" else "LEFT")
        db.commit()


def apply_changes(db: duckdb.DuckDBPyConnection, incoming: str, join: str) -> None:
    both = ", ".join(f"new.{name}, old.{name} AS was_{name}" for name in DATA)
    differs = " OR ".join(f"new.{name} IS DISTINCT FROM old.{name}" for name in DATA)
    db.sql(f"""CREATE TEMP TABLE changed AS SELECT doc, item, old.rowid AS stored, new.doc IS NULL AS gone, {both}
        FROM {incoming} AS new {join} JOIN items AS old USING (doc, item) WHERE {differs}""")
    after = f"doc, item, {', '.join(DATA)}"
    before = "doc, item, " + ", ".join(f"{'-' * (name in MEASURES)}was_{name}" for name in DATA)
    db.sql(f"""CREATE TEMP TABLE images AS SELECT {after}, if(stored IS NULL, 'N', '') FROM changed WHERE NOT gone
        UNION ALL SELECT {before}, if(gone, 'R', 'X') FROM changed WHERE stored IS NOT NULL""")
    db.sql("DELETE FROM items WHERE rowid IN (SELECT stored FROM changed)")
    db.sql(f"INSERT INTO items SELECT {after} FROM changed WHERE NOT gone")
    db.sql("INSERT INTO log FROM images")
    db.sql(f"INSERT INTO spend {cube('images')}")


if __name__ == "__main__":
    main(load)
