"""Format 1 as format 2. Reading goes through views, which leave the file as it is; resuming makes them its tables."""

import sqlite3

import msgspec

from ..spec import RunSpec
from .best import Best, records
from .format import INDEX, TABLES, VERSION, digest, pack

_VIEWS = {
    "meta": """SELECT * FROM main.meta
        UNION ALL VALUES ('changes', '[]'), ('files', '[]'), ('values', '[]'), ('best', best())""",
    "prompts": "SELECT request AS id, request, model, body FROM main.prompts",
    "samples": """SELECT id, request, chain, step, parent, seconds, request AS prompt, outcome AS evaluation, text,
        body, reply FROM main.samples""",
    "evaluations": """SELECT sample AS id, sample, 'first' AS purpose, NULL AS first, NULL AS standing,
        CASE WHEN status NOT IN ('timeout', 'crash', 'memory') THEN digest END AS digest, status, score, NULL AS start,
        NULL AS start_score, NULL AS value, CASE WHEN length(construction) THEN {key} END AS construction, body
        FROM main.outcomes""",
    "blobs": "SELECT {key} AS key, pack(construction) AS packed FROM main.outcomes WHERE length(construction)",
}


def view_as_current(db: sqlite3.Connection) -> None:
    best = msgspec.json.encode(_best(db))
    db.create_function("best", 0, lambda: best)
    db.create_function("pack", 1, pack)
    db.create_function("digest", 1, digest)
    for name, query in _VIEWS.items():
        db.execute(f"CREATE TEMP VIEW {name} AS {query.format(key='sample')}")


def migrate(db: sqlite3.Connection) -> None:
    """In one transaction, on a connection that has the views."""
    db.execute("BEGIN")
    for name, query in _VIEWS.items():
        db.execute(f"DROP VIEW {name}")
        db.execute(f"CREATE TABLE new_{name} ({TABLES[name]})")
        db.execute(f"INSERT OR IGNORE INTO new_{name} {query.format(key='digest(construction)')}")
    for name in "meta", "prompts", "samples", "outcomes":
        db.execute(f"DROP TABLE {name}")
    for name in _VIEWS:
        db.execute(f"ALTER TABLE new_{name} RENAME TO {name}")
    db.execute(INDEX)
    db.execute(f"PRAGMA user_version = {VERSION}")
    db.commit()


def _best(db: sqlite3.Connection) -> Best | None:
    (spec,) = db.execute("SELECT value FROM meta WHERE key = 'spec'").fetchone() or [b""]
    scores = db.execute("SELECT id, score FROM samples JOIN outcomes ON sample = outcome ORDER BY id")
    problem = msgspec.json.decode(spec, type=RunSpec).problem
    if not (found := records(problem.goal, scores)):
        return None
    number, score = found[-1]
    (text,) = db.execute("SELECT text FROM samples WHERE id = ?", [number]).fetchone()
    exact = problem.evaluator.kind in ("regex", "function")
    return Best(score, text, number, certainty="exact" if exact else "unconfirmed")
