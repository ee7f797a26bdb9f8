//! Transactions, from reading to reduction. `HISTSWEEP_CASES` sets how many random histories each test tries.

mod agreement;
mod anomalies;
mod enumeration;
mod forgery;
mod generated;
mod oracle;
mod plume;
mod random;
mod reduction;
mod repeated;
mod rows;
mod search;
mod statements;
mod support;
mod txn_v1;
