//! The first map of a self-describing file.

use std::str::FromStr;

use crate::kernel::history::{Dialect, Header};
use crate::kernel::names::UnknownName;
use crate::kernel::value::{Syntax, Value, Values};

/// The version that is written, and the newest that is read.
const VERSION: i64 = 1;

pub(super) fn parse(map: Value, values: &Values) -> Result<Header, String> {
    let field = |name| values.field(map, name);
    if field("histsweep").and_then(Value::as_small) != Some(VERSION) {
        return Err(format!("this histsweep reads version {VERSION} of the header only; upgrade it"));
    }
    let text = |name| match field(name).filter(|value| !value.is_nil()) {
        Some(value) => values.as_text(value).map(Some).ok_or(format!("the header's {name} must be a string")),
        None => Ok(None),
    };
    Ok(Header {
        model: text("model")?.map(str::to_owned),
        level: named(text("level")?)?,
        initial: field("initial"),
        pending: named(text("pending")?)?,
        dialect: named(text("dialect")?)?.unwrap_or_default(),
        keys_split: field("keys_split") == Some(Value::TRUE),
        version_orders: field("version_orders"),
        script: text("script")?.map(str::to_owned),
        from_table: field("from_table") == Some(Value::TRUE),
        time_origin: field("time_origin").and_then(|origin| values.as_int(origin)),
    })
}

fn named<T: FromStr<Err = UnknownName>>(name: Option<&str>) -> Result<Option<T>, String> {
    name.map(str::parse).transpose().map_err(|unknown| format!("in the header, {unknown}"))
}

/// The header's fields, each with its value in `syntax`.
pub(super) fn fields(header: &Header, values: &Values, syntax: Syntax) -> Vec<(&'static str, String)> {
    let quoted = |name: &str| serde_json::Value::from(name).to_string();
    let printed = |value| values.print(value, syntax).to_string();
    let all = [
        ("histsweep", Some(VERSION.to_string())),
        ("model", header.model.as_deref().map(quoted)),
        ("level", header.level.map(|level| quoted(level.name()))),
        ("initial", header.initial.map(printed)),
        ("pending", header.pending.map(|pending| quoted(pending.name()))),
        ("dialect", (header.dialect != Dialect::Jepsen).then(|| quoted(header.dialect.name()))),
        ("keys_split", header.keys_split.then(|| "true".into())),
        ("version_orders", header.version_orders.map(printed)),
        ("from_table", header.from_table.then(|| "true".into())),
        ("time_origin", header.time_origin.map(|origin| origin.to_string())),
        ("script", header.own_script().map(quoted)),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
