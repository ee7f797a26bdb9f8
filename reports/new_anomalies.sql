-- Which kinds of anomaly appear or vanish between one version and the next in which the same test was decided?
WITH seen AS (
    SELECT
        database, test, model, level, version, version_rank,
        count(*) AS decided, list_distinct(flatten(list(anomalies))) AS kinds
    FROM runs
    WHERE outcome IN ('violation', 'consistent') AND version IS NOT NULL
    GROUP BY ALL
), stepped AS (
    SELECT *, lag(version) OVER series AS baseline, lag(decided) OVER series AS baseline_decided,
        lag(kinds) OVER series AS baseline_kinds
    FROM seen
    WINDOW series AS (PARTITION BY database, test, model, level ORDER BY version_rank)
)
SELECT
    database, test, model, level, baseline, version AS candidate, baseline_decided, decided AS candidate_decided,
    list_sort(list_filter(kinds, lambda kind: NOT list_contains(baseline_kinds, kind))) AS appeared,
    list_sort(list_filter(baseline_kinds, lambda kind: NOT list_contains(kinds, kind))) AS vanished
FROM stepped
WHERE baseline IS NOT NULL AND len(appeared) + len(vanished) > 0
ORDER BY database, test, model, level, version_rank;
