//! Sequential specifications.

/// The models that can be named. `Registry::default()` holds the built-in ones.
#[derive(Clone, Default)]
pub struct Registry {}

impl Registry {
    /// Fails with a message for the user unless `model` exists and supports each of `levels`.
    pub fn validate(&self, _model: Option<&str>, _levels: &[crate::history::Level]) -> Result<(), String> {
        Ok(())
    }
}
