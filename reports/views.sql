-- The views that the other queries use. Run them all from the results directory:
--     cat queries/views.sql queries/summary.sql | duckdb
-- A sweep never replaces one of these files that you have edited.

-- The empty halves supply the columns that results of format version 1 lack.
CREATE OR REPLACE TEMP VIEW verdicts AS FROM 'verdicts.parquet'
UNION ALL BY NAME SELECT NULL::BIGINT AS ok_updates WHERE false;
CREATE OR REPLACE TEMP VIEW anomalies AS FROM read_parquet('anomalies.parquet', file_row_number = true)
UNION ALL BY NAME SELECT NULL::VARCHAR AS evidence, NULL::VARCHAR AS ticket, NULL::BIGINT AS counterexample_operations
WHERE false;
CREATE OR REPLACE TEMP VIEW keys AS FROM 'keys.parquet';
CREATE OR REPLACE TEMP VIEW sweeps AS FROM 'sweeps.parquet';

-- A key that sorts version numbers as `histsweep compare` does: 3.9, 3.10-rc1, 3.10, 3.10.1.
-- Each token gets a first character that puts pre-releases before the end, and the end before words and numbers.
CREATE OR REPLACE TEMP MACRO version_tokens(v) AS regexp_extract_all(
    regexp_replace(
        regexp_replace(
            regexp_replace(lower(v), '^v([0-9])', '\1'),
            '([0-9][^\pL\pN]*)(?:(dev|devel|snapshot|nightly|alpha|beta|milestone|pre|preview|rc|cr)(\PL|$)|([abm])([0-9]))',
            '\1~\2\4 \3\5', 'g'),
        '([0-9])(?:[^\pL\pN~]+0+)+([^\pL\pN~]*(?:~|$))', '\1\2', 'g'),
    '[0-9]+|~?\pL+');

CREATE OR REPLACE TEMP MACRO version_key(v) AS list_transform(version_tokens(v), lambda token: CASE
    WHEN token IN ('~dev', '~devel', '~snapshot', '~nightly') THEN '00'
    WHEN token IN ('~alpha', '~a') THEN '01'
    WHEN token IN ('~beta', '~b') THEN '02'
    WHEN token IN ('~milestone', '~m') THEN '03'
    WHEN token IN ('~pre', '~preview', '~rc', '~cr') THEN '04'
    WHEN regexp_matches(token, '^[0-9]') THEN '3' || lpad(token, 40, '0')
    ELSE '2' || token
END) || ['1', v];

-- The word before a version's number, as in pg12, or null for what is no version number, such as a commit.
CREATE OR REPLACE TEMP MACRO version_word(v) AS CASE
    WHEN regexp_matches(lower(v), '(?s)^([a-z]+[-_ ]?)?(?:[0-9]{1,6}|(?:19|20)[0-9]{6,12})(?:(?:rc|alpha|beta)[0-9]*|[^0-9a-su-z].*)?$')
        AND NOT regexp_matches(array_to_string(regexp_extract_all(lower(v), '\b[0-9a-f]{7,}\b') || [''], ''), '[a-f]')
    THEN regexp_replace(regexp_extract(lower(v), '^[^0-9]*'), '^v$', '')
END;

-- Each database's versions, oldest first: by number if all are version numbers, and else by their first run.
CREATE OR REPLACE TEMP VIEW versions AS
WITH seen AS (
    SELECT database, version, min(started_at) AS first_started_at FROM verdicts WHERE version IS NOT NULL GROUP BY ALL
), judged AS (
    SELECT *, (count(version_word(version)) OVER own < count(*) OVER own
            OR min(version_word(version)) OVER own <> max(version_word(version)) OVER own)
        AND count(first_started_at) OVER own = count(*) OVER own AS is_by_time
    FROM seen
    WINDOW own AS (PARTITION BY database)
)
SELECT database, version, first_started_at, row_number() OVER (
    PARTITION BY database ORDER BY CASE WHEN is_by_time THEN first_started_at END, version_key(version)) AS version_rank
FROM judged;

-- Wilson's 95% interval for `hits` of `total`: `side` is -1 for its lower end and 1 for its upper.
CREATE OR REPLACE TEMP MACRO wilson(hits, total, side) AS CASE WHEN total > 0 THEN least(1, greatest(0,
    (hits + 1.920729410347062 + side * 1.959963984540054 * sqrt(hits * (1 - hits / total) + 0.960364705173531))
    / (total + 3.841458820694124))) END;

-- Verdicts, with an outcome that tells expected failures apart. Only 'violation' and 'consistent' count in a rate.
CREATE OR REPLACE TEMP VIEW runs AS
SELECT verdicts.*, version_rank, CASE
    WHEN expected = 'violation' AND verdict = 'violation' THEN 'expected-failure'
    WHEN expected = 'violation' AND verdict = 'consistent' THEN 'unexpected-pass'
    ELSE verdict
END AS outcome
FROM verdicts LEFT JOIN versions
    ON verdicts.database IS NOT DISTINCT FROM versions.database AND verdicts.version = versions.version;

-- Findings with their run's labels. The run's own bundle shows its first finding, so only that one may borrow it.
CREATE OR REPLACE TEMP VIEW findings AS
SELECT
    anomalies.* EXCLUDE (file_row_number, evidence, counterexample_operations, is_first),
    database, version, version_rank, test, model, started_at, outcome,
    coalesce(anomalies.evidence, CASE WHEN is_first THEN runs.evidence END) AS evidence,
    coalesce(anomalies.counterexample_operations, CASE WHEN is_first THEN runs.counterexample_operations END)
        AS counterexample_operations
FROM (
    SELECT *, file_row_number = min(file_row_number) OVER (PARTITION BY path, level) AS is_first FROM anomalies
) AS anomalies JOIN runs USING (path, level);
