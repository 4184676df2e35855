-- No version before request `oldest` can be read. A table that has been removed has no definition.
CREATE TABLE tables (
    name TEXT PRIMARY KEY,
    definition TEXT,
    oldest INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE files (
    table_name TEXT NOT NULL,
    name TEXT NOT NULL,
    facts TEXT NOT NULL,
    PRIMARY KEY (table_name, name)
) STRICT, WITHOUT ROWID;

-- Files that no version has any more, but that a query may still be reading.
CREATE TABLE expired (
    table_name TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (table_name, name)
) STRICT, WITHOUT ROWID;

-- The rows of a file that a load holds from request `since` until before request `until`, as a
-- Roaring bitmap. A row that no load holds is deleted.
CREATE TABLE holds (
    table_name TEXT NOT NULL,
    file TEXT NOT NULL,
    load TEXT NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    rows BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX holds_by_version ON holds (table_name, until, file, load);

CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    load TEXT NOT NULL,
    target TEXT NOT NULL,
    changed INTEGER NOT NULL,
    started TEXT NOT NULL,
    report TEXT NOT NULL
) STRICT;
CREATE INDEX requests_by_load ON requests (target, load, id);
CREATE INDEX requests_by_target ON requests (target, id, changed, started);

-- The requests that others see only from request `shown_by` on.
CREATE TABLE queue (
    target TEXT NOT NULL,
    shown_by INTEGER NOT NULL,
    request INTEGER NOT NULL,
    PRIMARY KEY (target, shown_by, request)
) STRICT, WITHOUT ROWID;

-- All that loads remember beside their rows: positions, the ledger, cursors, the error stack, control values.
CREATE TABLE memory (
    target TEXT NOT NULL,
    kind TEXT NOT NULL,
    load TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (target, kind, load, key)
) STRICT, WITHOUT ROWID;

-- What a request into `target` found in `memory` before it wrote there. NULL is nothing.
CREATE TABLE former (
    id INTEGER PRIMARY KEY,
    request INTEGER NOT NULL,
    target TEXT NOT NULL,
    kind TEXT NOT NULL,
    load TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB
) STRICT;
CREATE INDEX former_by_request ON former (target, request);
CREATE INDEX former_control ON former (key) WHERE kind = 'control';

CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    last INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE chain_runs (
    id INTEGER PRIMARY KEY,
    chain TEXT NOT NULL,
    report TEXT NOT NULL
) STRICT;
CREATE INDEX chain_runs_by_chain ON chain_runs (chain, id);
