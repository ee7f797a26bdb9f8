-- Why do some runs have no answer, and what would give one?
SELECT verdict, reason, count(*) AS runs, min(path) AS example, arg_min(message, path) AS message
FROM runs
WHERE verdict IN ('unknown', 'error')
GROUP BY verdict, reason
ORDER BY runs DESC, reason;
