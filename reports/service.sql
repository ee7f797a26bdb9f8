-- How available and how quick was each function in each version? The sample is the run, not the operation.
SELECT
    database, test, f, version, count(*) AS runs,
    avg(ok / (ok + failed + pending)) AS availability,
    avg(fault_ok / nullif(fault_ok + fault_failed + fault_pending, 0)) AS availability_in_faults,
    median(p50_ms) AS p50_ms, median(p95_ms) AS p95_ms, median(p99_ms) AS p99_ms
FROM 'functions.parquet' JOIN (SELECT DISTINCT path, database, test, version, version_rank FROM runs) USING (path)
GROUP BY database, test, f, version, version_rank
ORDER BY database, test, f, version_rank;
