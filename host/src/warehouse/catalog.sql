-- `version` is the last request that changed the table's visible rows.
CREATE TABLE tables (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL,
    version INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE files (
    name TEXT PRIMARY KEY,
    table_name TEXT NOT NULL,
    facts TEXT NOT NULL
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

CREATE TABLE loads (
    name TEXT NOT NULL,
    target TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (name, target)
) STRICT, WITHOUT ROWID;

-- For each path, the content that was last in each state.
CREATE TABLE ledger (
    load TEXT NOT NULL,
    target TEXT NOT NULL,
    path TEXT NOT NULL,
    state TEXT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (load, target, path, state)
) STRICT, WITHOUT ROWID;

-- The good requests of each table, with what they read.
CREATE TABLE history (
    target TEXT NOT NULL,
    request INTEGER NOT NULL,
    taken TEXT NOT NULL,
    PRIMARY KEY (target, request)
) STRICT, WITHOUT ROWID;

-- For each `per` value, its newest delivery.
CREATE TABLE slices (
    load TEXT NOT NULL,
    target TEXT NOT NULL,
    slice TEXT NOT NULL,
    newest TEXT NOT NULL,
    PRIMARY KEY (load, target, slice)
) STRICT, WITHOUT ROWID;

-- `fetched` has 16 bytes of fingerprint and 16 of value for each row in the overlap.
CREATE TABLE cursors (
    load TEXT NOT NULL,
    target TEXT NOT NULL,
    lane TEXT NOT NULL,
    pointer TEXT NOT NULL,
    fetched BLOB NOT NULL,
    UNIQUE (load, target, lane)
) STRICT;

CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    load TEXT NOT NULL,
    target TEXT NOT NULL,
    changed INTEGER NOT NULL,
    report TEXT NOT NULL
) STRICT;
CREATE INDEX requests_by_load ON requests (target, load, id);

CREATE TABLE control (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE stack (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    load TEXT NOT NULL,
    target TEXT NOT NULL,
    row TEXT NOT NULL
) STRICT;
CREATE INDEX stack_by_load ON stack (load, target);

-- The keys that have been loaded past a row of the stack whose own key cannot be read, with their last place.
CREATE TABLE passed (
    load TEXT NOT NULL,
    target TEXT NOT NULL,
    key BLOB NOT NULL,
    place BLOB NOT NULL,
    PRIMARY KEY (load, target, key)
) STRICT, WITHOUT ROWID;
