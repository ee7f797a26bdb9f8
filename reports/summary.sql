-- How did the runs come out?
SELECT outcome, count(*) AS runs, sum(operations) AS operations, count(*) FILTER (verified) AS verified
FROM runs
GROUP BY outcome
ORDER BY runs DESC, outcome;
