-- How often does each version fail, and within what 95% interval?
WITH counted AS (
    SELECT
        database, level, version, version_rank,
        count(*) FILTER (outcome = 'violation') AS violations, count(*) AS decided
    FROM runs
    WHERE outcome IN ('violation', 'consistent')
    GROUP BY ALL
)
SELECT
    * EXCLUDE (version_rank), violations / decided AS rate,
    wilson(violations, decided, -1) AS low, wilson(violations, decided, 1) AS high
FROM counted
ORDER BY database, level, version_rank;
