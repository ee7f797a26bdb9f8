-- Which passes had little chance to fail, because under 10 operations, or under a tenth of them, completed?
SELECT path, level, ok_operations, operations
FROM runs
WHERE verdict = 'consistent' AND (ok_operations < 10 OR ok_operations * 10 < operations)
ORDER BY ok_operations, path, level;
