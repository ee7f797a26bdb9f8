-- Which histories took longest to read, check and reduce?
SELECT
    path, level, verdict, operations, states, parse_ms, check_ms, reduce_ms,
    parse_ms + check_ms + coalesce(reduce_ms, 0) AS total_ms
FROM runs
QUALIFY row_number() OVER (PARTITION BY path ORDER BY total_ms DESC) = 1
ORDER BY total_ms DESC, path
LIMIT 10;
