-- How available and how quick was each function in each version? The sample is the run, not the operation.
-- A call is available if it was answered. A refusal, such as a cas that found another value, is an answer too.
SELECT
    database, test, f, version, count(*) AS runs,
    avg((ok + failed) / (ok + failed + pending)) AS availability,
    avg(failed / (ok + failed + pending)) AS refused,
    avg((fault_ok + fault_failed) / nullif(fault_ok + fault_failed + fault_pending, 0)) AS availability_in_faults,
    avg(fault_failed / nullif(fault_ok + fault_failed + fault_pending, 0)) AS refused_in_faults,
    median(p50_ms) AS p50_ms, median(p95_ms) AS p95_ms, median(p99_ms) AS p99_ms
FROM 'functions.parquet' JOIN (SELECT DISTINCT path, database, test, version, version_rank FROM runs) USING (path)
GROUP BY database, test, f, version, version_rank
ORDER BY database, test, f, version_rank;
