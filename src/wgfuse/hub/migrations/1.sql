-- Many runs share a setup. Searches and filters look only here, so they do not slow as runs come.
CREATE TABLE setups (
    id INTEGER PRIMARY KEY,
    protocol INTEGER NOT NULL,
    size TEXT NOT NULL,
    gpu TEXT NOT NULL,
    vendor TEXT NOT NULL,
    backend TEXT NOT NULL,
    browser TEXT NOT NULL,
    os TEXT NOT NULL,
    software INTEGER NOT NULL,
    words TEXT NOT NULL,  -- What a search looks in, with its case folded.
    runs INTEGER NOT NULL DEFAULT 0,  -- Those that are not hidden.
    UNIQUE (gpu, protocol, size, backend, browser, os, software)
);
CREATE INDEX setups_by_words ON setups (words);

CREATE TABLE results (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,  -- Of the run, so that it counts once.
    setup INTEGER NOT NULL REFERENCES setups,
    hidden INTEGER NOT NULL DEFAULT 0 CHECK (hidden IN (0, 1)),
    time TEXT NOT NULL,
    driver TEXT NOT NULL,
    browser_version INTEGER,
    wgfuse TEXT NOT NULL,
    score REAL NOT NULL,
    speedup REAL NOT NULL,
    dispatch_us REAL NOT NULL
);
-- Each order twice: over all results, and within a setup. Every index ends with the id.
CREATE INDEX by_id ON results (hidden, id, setup);
CREATE INDEX by_score ON results (hidden, score, id, setup);
CREATE INDEX by_speedup ON results (hidden, speedup, id, setup);
CREATE INDEX by_dispatch_us ON results (hidden, dispatch_us, id, setup);
CREATE INDEX by_setup_id ON results (hidden, setup);
CREATE INDEX by_setup_score ON results (hidden, setup, score);
CREATE INDEX by_setup_speedup ON results (hidden, setup, speedup);
CREATE INDEX by_setup_dispatch_us ON results (hidden, setup, dispatch_us);

-- The raw timings, as JSON. They are most of the bytes, so they lie apart.
CREATE TABLE timings (id INTEGER PRIMARY KEY REFERENCES results, timings TEXT NOT NULL);

-- To count rows would take longer as they grow.
CREATE TABLE totals (runs INTEGER NOT NULL, changes INTEGER NOT NULL);
INSERT INTO totals VALUES (0, 0);

CREATE TRIGGER count_added AFTER INSERT ON results BEGIN
    UPDATE setups SET runs = runs + 1 - new.hidden WHERE id = new.setup;
    UPDATE totals SET runs = runs + 1 - new.hidden, changes = changes + 1;
END;
CREATE TRIGGER count_hidden AFTER UPDATE OF hidden ON results BEGIN
    UPDATE setups SET runs = runs + old.hidden - new.hidden WHERE id = new.setup;
    UPDATE totals SET runs = runs + old.hidden - new.hidden, changes = changes + 1;
END;
CREATE TRIGGER count_deleted AFTER DELETE ON results BEGIN
    DELETE FROM timings WHERE id = old.id;
    UPDATE setups SET runs = runs + old.hidden - 1 WHERE id = old.setup;
    UPDATE totals SET runs = runs + old.hidden - 1, changes = changes + 1;
END;
