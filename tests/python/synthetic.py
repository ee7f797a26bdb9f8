"""Tables of any size, made without checking anything."""

import duckdb

VERDICTS = """
CREATE TABLE verdicts AS
WITH drawn AS (
    SELECT
        i, '3.' || (5 + i * 8 // $rows) AS version, i * 96 // $rows % 12 AS test, hash(i) % 1000 AS luck,
        ['bank', 'counter', 'kill', 'list-append', 'long-fork', 'membership', 'partition', 'pause', 'queue',
            'register', 'set', 'skew'][test + 1] AS name,
        CASE
            WHEN luck < 3 THEN 'error'
            WHEN luck < 15 THEN 'unknown'
            WHEN luck < 15 + [0, 0, 40, 600 - 550 * i // $rows, 0, 0, 300 * i // $rows, 0, 0, 0, 0, 0][test + 1]
                OR (test = 9 AND version = '3.12' AND luck < 400) THEN 'violation'
            ELSE 'consistent'
        END AS verdict,
        verdict = 'violation' AS fails
    FROM range($rows) AS numbers(i)
)
SELECT
    printf('/archive/store/%s/%s/%08d/history.edn', version, name, i) AS path, sha256(i::VARCHAR) AS sha256,
    'jepsen-edn' AS format, 'cas-register' AS model, 'linearizable' AS level, verdict,
    CASE WHEN verdict = 'unknown' THEN 'timeout' END AS reason,
    CASE verdict WHEN 'unknown' THEN 'the time ran out; raise --timeout' WHEN 'error' THEN 'line 7: cut short' END
        AS message,
    CASE WHEN fails THEN [['stale-read', 'lost-write'][luck::INT % 2 + 1]] ELSE [] END AS anomalies,
    'store' AS database, version, name AS test, MAP {'database': 'store', 'version': version, 'test': name} AS labels,
    to_timestamp(1767225600 + i * 8 // $rows * 1728000 + hash(i + 2) % 1728000) AS started_at,
    CASE WHEN luck % 97 = 0 THEN 'consistent' END AS recorded_verdict, NULL::VARCHAR AS expected,
    1000::BIGINT AS operations, (CASE WHEN luck = 999 THEN 4 ELSE 900 END)::BIGINT AS ok_operations,
    (hash(i + 1) % 100000) / 1000 AS parse_ms, luck / 7 AS check_ms, CASE WHEN fails THEN luck / 50 END AS reduce_ms,
    CASE WHEN fails THEN 2 + luck % 7 END::BIGINT AS counterexample_operations,
    CASE WHEN fails THEN 'evidence/' || sha256[:20] END AS evidence, '0.1.0' AS checker_version
FROM drawn
"""

ANOMALIES = """
SELECT
    path, level, anomalies[1] AS anomaly, anomaly || ':' || hash(path) % 4 AS signature,
    ['start-partition'] AS active_faults,
    'Process 3 read 2 (line ' || hash(path) % 900 || '), but a write of 4 had completed before it began.' AS explanation
FROM verdicts
WHERE verdict = 'violation'
"""


def write_tables(directory, rows):
    """Writes the columns that `compare` and `report` read: eight versions of twelve tests, a few of which fail."""
    with duckdb.connect() as connection:
        connection.execute(VERDICTS, {"rows": rows})
        connection.table("verdicts").write_parquet(str(directory / "verdicts.parquet"), compression="zstd")
        connection.sql(ANOMALIES).write_parquet(str(directory / "anomalies.parquet"), compression="zstd")
