CREATE TABLE investigations (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, title TEXT NOT NULL, state TEXT NOT NULL,
    changed REAL NOT NULL
);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, investigation TEXT NOT NULL REFERENCES investigations ON DELETE CASCADE,
    action TEXT NOT NULL, status TEXT NOT NULL, result TEXT, error TEXT
);
PRAGMA user_version = 1;
INSERT INTO investigations VALUES ('a1', 'audit', 'Loans', '{"step": "Files"}', 0);
INSERT INTO jobs VALUES ('j1', 'a1', 'sample', 'done', '{"model": "lender.h5"}', NULL);
