//! Watches for the oracle: random ones, of which some are damaged, and etcd's guarantees as it words them.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::{KEYS, items, number};

fn matches(request: &Json, event: &Json) -> bool {
    let (wanted, key) = (request["Key"].as_str().unwrap(), event["Key"].as_str().unwrap());
    if request["WithPrefix"] == true { key.starts_with(wanted) } else { key == wanted }
}

/// A watch of a store that made `events` and is at revision `now`.
pub fn random(events: &[Json], now: i64, rng: &mut Rng) -> Json {
    let (key, is_prefix) = [("", true), ("", true), ("a", true), ("a", false), ("c", false)][rng.usize(..5)];
    let first = rng.i64(1..=now.min(3));
    let start = [0, first, first, first - 5][rng.usize(..4)];
    let request = json!({"Key": key, "WithPrefix": is_prefix, "Revision": start});
    let mut responses: Vec<Json> = Vec::new();
    let last = if rng.bool() { now } else { rng.i64(first..=now) };
    for revision in if start < 0 { 1 } else { first }..=last {
        let mut own: Vec<Json> =
            events.iter().filter(|it| it["Revision"] == revision && matches(&request, it)).cloned().collect();
        if rng.u8(..4) == 0 {
            own.iter_mut().for_each(|event| event["PrevValue"] = Json::Null);
        }
        match responses.last_mut().and_then(|response| response.get_mut("Events")) {
            Some(Json::Array(batch)) if rng.u8(..4) == 0 => batch.extend(own),
            _ if own.is_empty() => {}
            _ => responses.push(json!({"Events": own})),
        }
        if rng.u8(..3) == 0 {
            responses.push(json!({"IsProgressNotify": true, "Revision": revision}));
        }
    }
    let mut watch = json!({"Request": request, "Responses": responses});
    if rng.u8(..3) == 0 {
        damage(&mut watch, now, rng);
    }
    watch
}

fn damage(watch: &mut Json, now: i64, rng: &mut Rng) {
    let (key, value) = (KEYS[rng.usize(..3)], json!({"Value": rng.u8(..3).to_string()}));
    let invented = match rng.u8(..3) {
        0 => json!({"IsProgressNotify": true, "Revision": now + rng.i64(0..2)}),
        1 => {
            json!({"Events": [{"Type": "delete-operation", "Key": key, "Revision": rng.i64(1..now + 2), "IsCreate": false}]})
        }
        _ => {
            json!({"Events": [{"Type": "put-operation", "Key": key, "Value": value, "Revision": now + rng.i64(0..2), "IsCreate": rng.bool()}]})
        }
    };
    let responses = watch["Responses"].as_array_mut().unwrap();
    let index = rng.usize(..responses.len().max(1));
    let Some(Json::Array(events)) = responses.get_mut(index).and_then(|response| response.get_mut("Events")) else {
        return responses.push(invented);
    };
    let nth = rng.usize(..events.len());
    let event = &mut events[nth];
    match rng.u8(..12) {
        0 => event["Key"] = json!(key),
        1 if event["Type"] == "put-operation" => event["Value"] = value,
        2 => event["Revision"] = json!(number(&event["Revision"]) + [-1, 1][rng.usize(..2)]),
        3 => event["IsCreate"] = json!(event["IsCreate"] == false),
        4 => event["PrevValue"] = json!({"Value": value, "ModRevision": rng.i64(2..5), "Version": rng.i64(1..3)}),
        5 => responses.insert(rng.usize(..=responses.len()), invented),
        6 => watch["Request"]["Revision"] = json!(rng.i64(1..5)),
        _ => drop(events.remove(nth)),
    }
}

/// Whether a store that made `events` and reached the revision `now` can have given `watch`.
pub fn is_right(watch: &Json, events: &[Json], now: i64) -> bool {
    let (mut first, mut last, mut given) = (number(&watch["Request"]["Revision"]), 0, Vec::new());
    for response in items(&watch["Responses"]) {
        let batch = items(&response["Events"]);
        let (lowest, highest) = match (batch.first(), batch.last()) {
            (Some(lowest), Some(highest)) => (number(&lowest["Revision"]), number(&highest["Revision"])),
            _ if response["IsProgressNotify"] == true => {
                (number(&response["Revision"]) + 1, number(&response["Revision"]))
            }
            _ => continue,
        };
        // Ordered, Atomic and Bookmarkable: each response begins after all that came before.
        if lowest <= last {
            return false;
        }
        first = if first == 0 { lowest } else { first };
        last = highest;
        given.extend(batch);
    }
    let is_owed =
        |event: &&Json| (first..=last).contains(&number(&event["Revision"])) && matches(&watch["Request"], event);
    let owed: Vec<&Json> = events.iter().filter(is_owed).collect();
    let unique: BTreeSet<_> = given.iter().map(|event| (number(&event["Revision"]), event["Key"].as_str())).collect();
    let is_same = |(given, owed): (&&Json, &&Json)| {
        let has_previous = ["Value", "ModRevision", "Version"]
            .iter()
            .all(|field| given["PrevValue"][field] == owed["PrevValue"][field]);
        ["Type", "Key", "Value", "Revision", "IsCreate"].iter().all(|field| given[field] == owed[field])
            && (given["PrevValue"].is_null() || has_previous)
    };
    last <= now && unique.len() == given.len() && given.len() == owed.len() && given.iter().zip(&owed).all(is_same)
}
