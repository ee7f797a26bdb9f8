//! `histsweep report`.

use super::{Exit, Failure};
use crate::model::Registry;

/// The `report` command
#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_args: Args, _registry: &Registry) -> Result<Exit, Failure> {
    Err(Failure::Usage("not available".into()))
}
