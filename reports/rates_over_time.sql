-- How often did runs fail on each day, in UTC, and within what 95% interval?
WITH counted AS (
    SELECT
        database, level, make_timestamp(epoch_us(started_at))::DATE AS day,
        count(*) FILTER (outcome = 'violation') AS violations, count(*) AS decided
    FROM runs
    WHERE outcome IN ('violation', 'consistent') AND started_at IS NOT NULL
    GROUP BY ALL
)
SELECT *, violations / decided AS rate, wilson(violations, decided, -1) AS low, wilson(violations, decided, 1) AS high
FROM counted
ORDER BY database, level, day;
