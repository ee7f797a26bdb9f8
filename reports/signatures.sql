-- Which distinct bugs are there, which have no ticket, where did each come in, and where is its smallest counterexample?
WITH bugs AS (
    SELECT
        database, anomaly, signature,
        count(DISTINCT (path, level)) AS runs,
        count(DISTINCT (path, level)) FILTER (outcome = 'expected-failure') AS expected_runs,
        arg_min(version, version_rank) AS first_version,
        arg_max(version, version_rank) AS last_version,
        min(counterexample_operations) AS smallest,
        first(path ORDER BY counterexample_operations NULLS LAST, path, level) AS example,
        first(evidence ORDER BY counterexample_operations NULLS LAST, path, level) AS evidence,
        count(DISTINCT (path, level)) FILTER (outcome = 'violation' AND ticket IS NULL) AS new_runs,
        coalesce(list(DISTINCT ticket ORDER BY ticket) FILTER (ticket IS NOT NULL), []) AS tickets,
        min(version_rank) AS first_rank,
        list(DISTINCT [test, model, level]) AS its_tests
    FROM findings
    GROUP BY database, anomaly, signature
), decided AS (
    SELECT database, [test, model, level] AS checked_as, version, version_rank, count(*) AS runs
    FROM runs
    WHERE verdict IN ('violation', 'consistent')
    GROUP BY ALL
)
SELECT bugs.* EXCLUDE (first_rank, its_tests), clean.*
FROM bugs, LATERAL (
    SELECT arg_max(version, version_rank) AS last_clean_version, coalesce(sum(decided.runs), 0) AS clean_runs
    FROM decided
    WHERE decided.database IS NOT DISTINCT FROM bugs.database AND version_rank < first_rank
        AND list_contains(its_tests, checked_as)
) AS clean
ORDER BY new_runs = 0, bugs.runs DESC, bugs.database, signature;
