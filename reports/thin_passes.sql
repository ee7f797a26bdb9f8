-- Which passes had little chance to fail, because under 10 operations, under a tenth of them, or no update completed?
SELECT path, level, ok_operations, operations, ok_updates
FROM runs
WHERE verdict = 'consistent' AND (ok_operations < 10 OR ok_operations * 10 < operations OR ok_updates = 0)
ORDER BY ok_operations, path, level;
