-- Which tests fail in which versions?
SELECT
    database, test, model, level, version,
    count(*) FILTER (outcome = 'violation') AS violations,
    count(*) FILTER (outcome = 'consistent') AS passes,
    count(*) FILTER (outcome = 'unknown') AS unknowns,
    count(*) FILTER (outcome = 'error') AS errors,
    count(*) FILTER (outcome = 'expected-failure') AS expected_failures,
    count(*) FILTER (outcome = 'unexpected-pass') AS unexpected_passes
FROM runs
GROUP BY database, test, model, level, version, version_rank
ORDER BY database, test, model, level, version_rank;
