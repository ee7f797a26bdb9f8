//! Tries a history as a similar model, such as a reentrant lock in place of a mutex, when the inferred one fails.

use super::{Alternative, Inquiry};
use crate::kernel::model::Entry;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

/// The history with the model `relative`, and with `initial` if that is given. `None` if the user or the file named the
/// model.
pub(super) fn as_relative(inquiry: &Inquiry, relative: &Entry, initial: Option<i64>) -> Option<Alternative> {
    let assumed = &inquiry.question.workload;
    if assumed.is_exact() || !inquiry.is_worth_a_guess() {
        return None;
    }
    let (assumed, name) = (assumed.value.name(), &relative.name);
    let mut other = inquiry.history.clone();
    other.header.model = Some(name.to_string());
    other.header.initial = initial.and_then(Value::small).or(other.header.initial);
    let start = initial.map_or(String::new(), |initial| format!(" from the initial value {initial}"));
    let cause = format!(
        "the model was inferred from the operations, and the history fails as {assumed} but passes as {name}{start}"
    );
    let doubt = Undecided::new(Reason::AmbiguousModel, cause)
        .or(Remedy::set(Setting::Model, assumed))
        .or(Remedy::set(Setting::Model, name));
    Some(Alternative::new(other, doubt))
}
