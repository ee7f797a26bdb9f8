//! Turns the remedies for an `unknown` verdict into advice that names command-line flags.

use crate::check::workload::Registry;
use crate::kernel::history::Level;
use crate::kernel::verdict::{Reason, Remedy, Undecided};

/// The cause, and the flags that would remove it.
pub fn message(undecided: &Undecided) -> String {
    let message = Remedy::advise(&undecided.cause, &undecided.remedies, as_flag);
    if undecided.reason == Reason::UnsupportedWorkload {
        return message + "; `histsweep models` lists every model";
    }
    message
}

/// Fails with a message for the user unless `model`, if one is named, exists and has each of `levels`.
pub fn validate(registry: &Registry, model: Option<&str>, levels: &[Level]) -> Result<(), String> {
    let Some(name) = model else { return Ok(()) };
    let workload = registry.supporting(name, &[]).map_err(|undecided| message(&undecided))?;
    let levels: Vec<Level> = levels.iter().map(|&level| workload.level_meant_by(level)).collect();
    registry.supporting(name, &levels).map(drop).map_err(|undecided| message(&undecided))
}

/// A remedy as the flag to pass.
pub fn as_flag(remedy: &Remedy) -> String {
    let flag = remedy.setting;
    match &remedy.value {
        Some(value) => format!("pass --{flag} {}", shell_word(value)),
        None if flag.is_limit() => format!("raise --{flag}"),
        None => format!("pass --{flag}"),
    }
}

/// A value can hold text from a user's file, and the advice is meant to be pasted into a shell.
fn shell_word(value: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.,=".contains(character);
    if !value.is_empty() && value.chars().all(is_plain) {
        return value.to_owned();
    }
    format!("'{}'", value.replace('\'', r"'\''"))
}
