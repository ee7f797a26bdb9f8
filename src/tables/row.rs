//! One row of each table. Field names are column names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::format::Format;
use crate::history::Level;
use crate::verdict::{Reason, Verdict};

/// One history at one level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "docs/tables.md describes each column")]
pub struct VerdictRow {
    pub path: String,
    pub sha256: Option<String>,
    pub format: Option<Format>,
    pub model: Option<String>,
    pub level: Option<Level>,
    pub verdict: Verdict,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub anomalies: Vec<String>,
    pub strongest_level: Option<Level>,
    pub verified: bool,
    pub database: Option<String>,
    pub version: Option<String>,
    pub test: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub started_at: Option<jiff::Timestamp>,
    pub recorded_verdict: Option<Verdict>,
    pub expected: Option<Verdict>,
    pub operations: u64,
    pub ok_operations: u64,
    pub failed_operations: u64,
    pub pending_operations: u64,
    pub processes: u64,
    pub keys: u64,
    pub max_concurrency: u64,
    pub states: u64,
    pub parse_ms: f64,
    pub check_ms: f64,
    pub reduce_ms: Option<f64>,
    pub counterexample_operations: Option<u64>,
    pub minimal: Option<bool>,
    pub evidence: Option<String>,
    pub checker_version: String,
}

/// One finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "docs/tables.md describes each column")]
pub struct AnomalyRow {
    pub path: String,
    pub level: Option<Level>,
    pub anomaly: String,
    pub signature: String,
    pub key: Option<String>,
    pub lines: Vec<u32>,
    pub active_faults: Vec<String>,
    pub explanation: String,
}
