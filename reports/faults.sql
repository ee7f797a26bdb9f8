-- Which faults were active when each kind of anomaly happened? A NULL fault means that none was.
SELECT database, anomaly, fault, count(DISTINCT (path, level)) AS runs
FROM (
    SELECT *, unnest(CASE WHEN len(active_faults) = 0 THEN [NULL] ELSE active_faults END) AS fault
    FROM findings
)
GROUP BY ALL
ORDER BY runs DESC, database, anomaly, fault;
