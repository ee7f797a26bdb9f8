-- Where did the test's own checker conclude the opposite?
SELECT path, level, recorded_verdict, verdict, anomalies, verified, evidence
FROM runs
WHERE verdict IN ('violation', 'consistent') AND recorded_verdict IN ('violation', 'consistent')
    AND verdict <> recorded_verdict
ORDER BY path, level;
