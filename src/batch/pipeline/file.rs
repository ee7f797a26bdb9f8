//! Reads a pipeline file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use jiff::civil::Date;
use toml::Value;

use super::{
    KnownBug, LabelPattern, NamePattern, Overrides, PathPattern, Pipeline, Rule, parse_duration, parse_initial,
    parse_size,
};
use crate::check::format::table::Columns;
use crate::check::workload::Registry;
use crate::kernel::verdict::Anomaly;

impl Pipeline {
    /// Reads the pipeline file at `path`. An error is a message for the user.
    pub fn load(path: &Path, registry: &Registry) -> Result<Pipeline, String> {
        let base = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let table = std::fs::read_to_string(path).map_err(text).and_then(|file| file.parse().map_err(text));
        table.and_then(|table| pipeline(table, base, registry)).map_err(|cause| format!("{}: {cause}", path.display()))
    }
}

fn pipeline(table: toml::Table, base: &Path, registry: &Registry) -> Result<Pipeline, String> {
    let mut keys = Keys::new(table);
    let numbered_rule =
        |(number, value)| rule(value, base, registry).map_err(|cause| format!("rule {number}: {cause}"));
    let numbered_bug = |(number, value)| known_bug(value, base).map_err(|cause| format!("known {number}: {cause}"));
    let pipeline = Pipeline {
        inputs: keys.list("inputs", |value| Ok(base.join(string(value)?)))?,
        out: keys.one("out", |value| Ok(base.join(string(value)?)))?,
        label: keys.list("label", |value| LabelPattern::new(&string(value)?))?,
        include: keys.list("include", |value| PathPattern::new(&string(value)?, base))?,
        exclude: keys.list("exclude", |value| PathPattern::new(&string(value)?, base))?,
        defaults: overrides(&mut keys, base, registry)?,
        rules: (1..).zip(keys.list("rule", Ok)?).map(numbered_rule).collect::<Result<_, _>>()?,
        known: (1..).zip(keys.list("known", Ok)?).map(numbered_bug).collect::<Result<_, _>>()?,
        evidence: keys.one("evidence", named)?.unwrap_or_default(),
        host_names: keys.one("host_names", boolean)?.unwrap_or_default(),
        fail_on: keys.list("fail_on", named)?,
        ..Pipeline::default()
    };
    keys.finish().map(|()| pipeline)
}

fn rule(value: Value, base: &Path, registry: &Registry) -> Result<Rule, String> {
    let mut keys = Keys::new(table(value)?);
    let rule = Rule {
        patterns: keys.list("match", |value| PathPattern::new(&string(value)?, base))?,
        overrides: overrides(&mut keys, base, registry)?,
        expect: keys.one("expect", named)?,
        skip: keys.one("skip", boolean)?,
        labels: keys.one("labels", labels)?.unwrap_or_default(),
    };
    keys.finish()?;
    if rule.patterns.is_empty() { Err("it needs a match, such as \"**/etcd/**\"".into()) } else { Ok(rule) }
}

fn known_bug(value: Value, base: &Path) -> Result<KnownBug, String> {
    let mut keys = Keys::new(table(value)?);
    // Refuse an empty list. A reader would expect it to match nothing, but it would match everything.
    for (key, value) in &keys.left {
        if value.as_array().is_some_and(Vec::is_empty) {
            return Err(format!("{key}: the list is empty; fill it, or leave the key out"));
        }
    }
    let bug = KnownBug {
        patterns: keys.list("match", |value| PathPattern::new(&string(value)?, base))?,
        anomaly: keys.list("anomaly", |value| NamePattern::new(&string(value)?))?,
        signature: keys.list("signature", |value| NamePattern::new(&string(value)?))?,
        ticket: keys.one("ticket", string)?.unwrap_or_default(),
        until: keys.one("until", date)?,
    };
    keys.finish()?;
    if bug.anomaly.is_empty() && bug.signature.is_empty() {
        return Err("it needs an anomaly or a signature, such as anomaly = \"G2-item*\"".into());
    }
    if bug.ticket.trim().is_empty() {
        return Err("it needs a ticket, such as ticket = \"DB-123\"".into());
    }
    Ok(bug)
}

impl Pipeline {
    /// Fails if a known bug names an anomaly that no history can have. A script may name its anomalies as it likes.
    pub fn check_known_anomalies(&self) -> Result<(), String> {
        let mut all_overrides = self.rules.iter().map(|rule| &rule.overrides).chain([&self.defaults, &self.flags]);
        if all_overrides.any(|overrides| overrides.script.is_some()) {
            return Ok(());
        }
        let names = || Anomaly::ALL.iter().map(|anomaly| anomaly.name());
        for (number, bug) in (1..).zip(&self.known) {
            if let Some(pattern) = bug.anomaly.iter().find(|pattern| !names().any(|name| pattern.matches(name))) {
                let (text, nearest) = (pattern.text(), nearest(pattern.text(), names()));
                return Err(format!(
                    "known {number}: anomaly: {text:?} matches no kind of anomaly; did you mean {nearest:?}?"
                ));
            }
        }
        Ok(())
    }
}

fn date(value: Value) -> Result<Date, String> {
    let text = value.as_datetime().map_or_else(|| quantity(value.clone()), ToString::to_string);
    Date::strptime("%F", &text).map_err(|_| format!("give a date such as 2027-03-01, not {text}"))
}

fn nearest<'a>(unknown: &str, names: impl Iterator<Item = &'a str>) -> &'a str {
    let likeness = |name: &str| strsim::jaro_winkler(unknown, name);
    names.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

fn overrides(keys: &mut Keys, base: &Path, registry: &Registry) -> Result<Overrides, String> {
    // A budget's keys may stand in a table of their own or beside the others.
    let in_table = |value| {
        let mut keys = Keys::new(table(value)?);
        let budget = budget(&mut keys, Overrides::default())?;
        keys.finish().map(|()| budget)
    };
    let tabled = keys.one("budget", in_table)?.unwrap_or_default();
    let initial = keys.one("initial", |value| parse_initial(&serde_json::to_string(&value).map_err(text)?))?;
    let overrides = Overrides {
        format: keys.one("format", named)?,
        columns: keys.one("columns", columns)?,
        adapter: keys.one("adapter", |value| super::find_adapter(&base.join(string(value)?)))?,
        model: keys.one("model", string)?,
        level: keys.list("level", named)?,
        // `initial_json` exists because TOML has no null.
        initial: keys.one("initial_json", |value| parse_initial(&string(value)?))?.or(initial),
        pending: keys.one("pending", named)?,
        order: keys.one("order", named)?,
        ..budget(keys, tabled)?
    };
    let script = super::find_model(overrides.model.as_deref(), &overrides.level, base, registry)?;
    Ok(Overrides { script, ..overrides })
}

fn boolean(value: Value) -> Result<bool, String> {
    value.as_bool().ok_or("give true or false".into())
}

fn budget(keys: &mut Keys, base: Overrides) -> Result<Overrides, String> {
    let size = |value| parse_size(&quantity(value));
    let count = |value| quantity(value).parse().map_err(|_| "give a whole number".to_owned());
    Ok(Overrides {
        timeout: keys.one("timeout", |value| parse_duration(&quantity(value)))?.or(base.timeout),
        max_memory: keys.one("max_memory", size)?.or(base.max_memory),
        max_states: keys.one("max_states", count)?.or(base.max_states),
        max_decompressed: keys.one("max_decompressed", size)?.or(base.max_decompressed),
        ..base
    })
}

/// A table such as `{ call = "t0", ignore = ["tag"] }`, or text as the flag takes it.
fn columns(value: Value) -> Result<Columns, String> {
    if value.is_str() {
        return named(value);
    }
    let mut columns = Columns::default();
    for (column, names) in table(value)? {
        for name in if let Value::Array(names) = names { names } else { vec![names] } {
            columns.rename(&column, &string(name)?)?;
        }
    }
    Ok(columns)
}

fn labels(value: Value) -> Result<BTreeMap<String, String>, String> {
    table(value)?.into_iter().map(|(name, value)| Ok((name, string(value)?))).collect()
}

fn string(value: Value) -> Result<String, String> {
    value.as_str().map(str::to_owned).ok_or_else(|| format!("give text in quotes, not {value}"))
}

fn table(value: Value) -> Result<toml::Table, String> {
    if let Value::Table(table) = value { Ok(table) } else { Err(format!("give a table, not {value}")) }
}

fn quantity(value: Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn named<T: std::str::FromStr<Err: Display>>(value: Value) -> Result<T, String> {
    string(value)?.parse().map_err(text)
}

fn text(error: impl Display) -> String {
    error.to_string()
}

/// A table that remembers which keys were asked for, so as to name the nearest to an unknown one.
struct Keys {
    left: toml::Table,
    known: Vec<&'static str>,
}

impl Keys {
    fn new(table: toml::Table) -> Keys {
        Keys { left: table, known: Vec::new() }
    }

    /// A key may also be spelled as its flag is, with hyphens.
    fn one<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(Value) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.known.push(key);
        let value = self.left.remove(key).or_else(|| self.left.remove(&key.replace('_', "-")));
        value.map(parse).transpose().map_err(|cause| format!("{key}: {cause}"))
    }

    /// One value stands for a list of one.
    fn list<T>(&mut self, key: &'static str, parse: impl FnMut(Value) -> Result<T, String>) -> Result<Vec<T>, String> {
        let items = |value| if let Value::Array(items) = value { items } else { vec![value] };
        Ok(self.one(key, |value| items(value).into_iter().map(parse).collect())?.unwrap_or_default())
    }

    fn finish(self) -> Result<(), String> {
        let Some(unknown) = self.left.keys().next() else { return Ok(()) };
        let nearest = nearest(unknown, self.known.iter().copied());
        Err(format!("the key {unknown:?} is not known; did you mean {nearest:?}?"))
    }
}
