//! Transactions, from reading to reduction. `HISTSWEEP_CASES` sets how many random histories each test tries.

mod agreement;
mod oracle;
mod random;
mod support;
