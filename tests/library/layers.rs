//! The modules of `check` import one another in the order that the table in `src/check/mod.rs` gives.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().filter(|&extension| extension == "rs").map(|_| path.to_owned()).into_iter().collect()
        }
    }
}

/// The row of each module.
fn rows(table: &str) -> BTreeMap<&str, usize> {
    let mut rows = BTreeMap::new();
    for (row, line) in table.lines().filter_map(|line| line.strip_prefix("//! | `")).enumerate() {
        let modules = line.split('|').next().unwrap().split(',');
        rows.extend(modules.map(|module| (module.trim_matches([' ', '`']), row)));
    }
    rows
}

/// The file without its comments and its unit tests, which may use anything.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_module_imports_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/check");
    let table = fs::read_to_string(root.join("mod.rs")).unwrap();
    let (rows, mut imports) = (rows(&table), 0);
    for file in rust_files(&root).into_iter().filter(|file| *file != root.join("mod.rs")) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let parts: Vec<&str> = path.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect();
        let own = parts[0];
        let own_row = rows.get(own).unwrap_or_else(|| panic!("the table lacks {own}"));
        let code = code_of(&file);
        for prefix in ["crate::check::".to_owned(), format!(" {}", "super::".repeat(parts.len()))] {
            for rest in code.split(&prefix).skip(1) {
                let other =
                    rest.split(|character: char| !character.is_alphanumeric() && character != '_').next().unwrap();
                let is_allowed = other == own || rows.get(other).is_some_and(|row| row < own_row);
                assert!(is_allowed, "{} may not import {}", file.display(), rest.lines().next().unwrap());
                imports += 1;
            }
        }
    }
    assert!(imports > rows.len());
}
