-- Is a violation confined to a few keys, or spread over many?
SELECT
    path, level, count(*) AS keys,
    count(*) FILTER (verdict = 'violation') AS failing_keys,
    (list(key ORDER BY key) FILTER (verdict = 'violation'))[:10] AS examples
FROM keys
GROUP BY path, level
HAVING failing_keys > 0
ORDER BY failing_keys DESC, path, level;
