BEGIN TRANSACTION;
CREATE TABLE drafts (
    id INTEGER PRIMARY KEY, investigation TEXT NOT NULL REFERENCES investigations ON DELETE CASCADE,
    parent INTEGER, state TEXT NOT NULL);
INSERT INTO "drafts" VALUES(1,'3d4574d65460',NULL,'{}');
INSERT INTO "drafts" VALUES(2,'3d4574d65460',1,'{"fields": {"data": "log.csv", "protected": ["sex"], "decision": "hired"}, "files": {"log.csv": "4afd858ada321a9266cf47202fbcf257caedecb626b2879144938bf632002e0d"}}');
CREATE TABLE holdings (
    investigation TEXT NOT NULL REFERENCES investigations ON DELETE CASCADE,
    name TEXT NOT NULL, digest TEXT NOT NULL, offered INTEGER NOT NULL,
    UNIQUE (investigation, name, digest));
INSERT INTO "holdings" VALUES('3d4574d65460','log.csv','4afd858ada321a9266cf47202fbcf257caedecb626b2879144938bf632002e0d',1);
INSERT INTO "holdings" VALUES('3d4574d65460','groups.csv','20eff8884b0dc8f9cf1d8659a385f4ef2c2a2f337d8f22d9bbfbe276cc1e0421',1);
INSERT INTO "holdings" VALUES('3d4574d65460','report.json','668379de78075d49a3daec97f39ec42ea60395e61fefc8c94638a5839e80ca0e',0);
INSERT INTO "holdings" VALUES('3d4574d65460','report.html','65b701ba30a366cc39b58cdf260ce092445310169b5e471037f887fcff6fff43',0);
CREATE TABLE investigations (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, title TEXT NOT NULL, changed REAL NOT NULL,
    draft INTEGER, version INTEGER NOT NULL DEFAULT 0);
INSERT INTO "investigations" VALUES('3d4574d65460','disparity','A test',1.7986187507202222347e+09,2,2);
CREATE TABLE runs (
    investigation TEXT NOT NULL REFERENCES investigations ON DELETE CASCADE,
    number INTEGER NOT NULL, job TEXT NOT NULL, parent INTEGER, started REAL,
    form TEXT NOT NULL, files TEXT NOT NULL, asked TEXT NOT NULL, status TEXT NOT NULL,
    outputs TEXT NOT NULL DEFAULT '{}', result TEXT, error TEXT,
    PRIMARY KEY (investigation, number));
INSERT INTO "runs" VALUES('3d4574d65460',1,'disparity',NULL,1.7986187507202222347e+09,'{"data": "log.csv", "protected": ["sex"], "decision": "hired"}','{"log.csv": "4afd858ada321a9266cf47202fbcf257caedecb626b2879144938bf632002e0d"}','[{"label": "Log", "text": "log.csv (4afd858a)"}, {"label": "Protected columns", "text": "sex"}, {"label": "The log holds", "text": "Decisions"}, {"label": "Column of decisions", "text": "hired"}]','done','{"groups.csv": "20eff8884b0dc8f9cf1d8659a385f4ef2c2a2f337d8f22d9bbfbe276cc1e0421", "report.json": "668379de78075d49a3daec97f39ec42ea60395e61fefc8c94638a5839e80ca0e", "report.html": "65b701ba30a366cc39b58cdf260ce092445310169b5e471037f887fcff6fff43"}','{"tone": "bad", "headline": "Below 0.80: sex f is hired at 0.50 times the rate of sex m.", "report": "report.json", "page": "report.html", "downloads": {"groups.csv": "Figures as a spreadsheet"}}',NULL);
CREATE TRIGGER ended_runs_stay BEFORE UPDATE ON runs WHEN OLD.status != 'running'
    BEGIN SELECT RAISE(ABORT, 'a run that has ended cannot change'); END;
COMMIT;
PRAGMA user_version = 2;
