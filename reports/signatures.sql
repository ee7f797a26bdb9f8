-- Which distinct bugs are there, in which versions, and where is the smallest counterexample of each?
SELECT
    database, anomaly, signature,
    count(DISTINCT (path, level)) AS runs,
    count(DISTINCT (path, level)) FILTER (outcome = 'expected-failure') AS expected_runs,
    first(version ORDER BY version_key(version)) FILTER (version IS NOT NULL) AS first_version,
    last(version ORDER BY version_key(version)) FILTER (version IS NOT NULL) AS last_version,
    min(counterexample_operations) AS smallest,
    first(path ORDER BY counterexample_operations NULLS LAST, path, level) AS example,
    first(evidence ORDER BY counterexample_operations NULLS LAST, path, level) AS evidence
FROM findings
GROUP BY database, anomaly, signature
ORDER BY runs DESC, database, signature;
