//! Scripts in files: models and adapters.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::batch::advice;
use crate::check::script::{Adapter, Script};
use crate::check::workload::Registry;
use crate::kernel::budget::Limits;
use crate::kernel::history::{Level, is_script};

/// A script as it was when the command began, so that every history of a sweep gets the same one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptFile {
    /// The file's name, which names the model or the adapter.
    pub name: String,
    /// Its text.
    pub source: String,
}

/// Checks that `model`, if one is named, exists and has each of `levels`. A script's path is relative to `base`.
///
/// An error is a message for the user.
pub fn find_model(
    model: Option<&str>,
    levels: &[Level],
    base: &Path,
    registry: &Registry,
) -> Result<Option<ScriptFile>, String> {
    let Some(path) = model.filter(|model| is_script(model)).map(|model| base.join(model)) else {
        return advice::validate(registry, model, levels).map(|()| None);
    };
    let file = ScriptFile::read(&path)?;
    let script = Script::load(&file.name, &file.source, Limits::default(), registry).map_err(|mistake| mistake.0)?;
    advice::validate(script.registry(), Some(&file.name), levels)?;
    Ok(Some(file))
}

/// Reads the adapter at `path`, and checks that it loads. An error is a message for the user.
pub fn find_adapter(path: &Path) -> Result<ScriptFile, String> {
    let file = ScriptFile::read(path)?;
    Adapter::load(&file.name, &file.source, Limits::default()).map_err(|mistake| mistake.0)?;
    Ok(file)
}

impl ScriptFile {
    fn read(path: &Path) -> Result<ScriptFile, String> {
        let source =
            std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(ScriptFile { name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(), source })
    }
}
