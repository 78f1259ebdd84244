"""The run format's number, and the ledger's tables in each format."""

FORMAT = 3
LEDGER_FORMAT = 2  # the latest format that changed the ledger

# A new ledger is made as one of format 1 and then migrated, so that there is one way to every format.
FORMAT_1 = (
    "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS queries (
        part TEXT, position INTEGER, name TEXT NOT NULL, origin TEXT, label TEXT, pixels BLOB NOT NULL,
        truth BLOB, PRIMARY KEY (part, position))""",
    """CREATE TABLE IF NOT EXISTS answers (
        part TEXT, position INTEGER, notes TEXT NOT NULL, labels TEXT, data BLOB, PRIMARY KEY (part, position))""",
)
FORMAT_2 = (
    "ALTER TABLE answers ADD COLUMN flags TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE answers ADD COLUMN time TEXT",
    "ALTER TABLE answers ADD COLUMN sequence INTEGER",
    "CREATE INDEX answers_in_order ON answers (sequence)",
    """CREATE TABLE refusals (
        part TEXT, position INTEGER, reason TEXT NOT NULL, time TEXT NOT NULL, PRIMARY KEY (part, position))""",
    "CREATE TABLE jobs (query TEXT PRIMARY KEY, job TEXT NOT NULL, time TEXT NOT NULL)",
)
