//! A naive etcd over the report's own JSON. A report is consistent if some order of its requests gives their answers and
//! the events of its watches, and the oracle tries every order. It shares no code with the crate.

mod watch;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value as Json, json};

pub const KEYS: [&str; 3] = ["a", "ab", "c"];

type Keys = BTreeMap<String, (Json, i64)>;

/// The keys at each revision, as items of a range with their leases.
#[derive(Clone)]
struct Etcd {
    revisions: Vec<Keys>,
    compacted: i64,
    leases: BTreeSet<i64>,
    /// Every change so far, as a watch of all keys would give it.
    events: Vec<Json>,
}

fn number(value: &Json) -> i64 {
    value.as_i64().unwrap_or(0)
}

fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn page(keys: &Keys, range: &Json) -> Json {
    let (start, end) = (range["Start"].as_str().unwrap(), range["End"].as_str().unwrap());
    let is_wanted = |key: &str| if end.is_empty() { key == start } else { start <= key && key < end };
    let mut found: Vec<Json> =
        keys.iter().filter(|(key, _)| is_wanted(key)).map(|(_, (item, _))| item.clone()).collect();
    let count = found.len();
    if number(&range["Limit"]) > 0 {
        found.truncate(number(&range["Limit"]) as usize);
    }
    json!({"KVs": found, "Count": count})
}

impl Etcd {
    fn new() -> Etcd {
        Etcd { revisions: vec![Keys::new(); 2], compacted: -1, leases: BTreeSet::new(), events: Vec::new() }
    }

    fn revision(&self) -> i64 {
        self.revisions.len() as i64 - 1
    }

    fn serve(&mut self, input: &Json) -> Json {
        let now = self.revision();
        let (mut keys, mut changes) = (self.revisions[now as usize].clone(), Vec::new());
        let refusal = |cause: &str| json!({"ClientError": format!("mvcc: required revision {cause}")});
        let mut output = json!({});
        match input["Type"].as_str().unwrap() {
            "range" => match number(&input["Range"]["Revision"]) {
                0 => output["Range"] = page(&keys, &input["Range"]),
                at if at > now => return refusal("is a future revision"),
                at if at < self.compacted => return refusal("has been compacted"),
                at => output["Range"] = page(&self.revisions[at as usize], &input["Range"]),
            },
            "compact" => match number(&input["Compact"]["Revision"]) {
                at if at <= self.compacted => return refusal("has been compacted"),
                at if at > now => return refusal("is a future revision"),
                at => {
                    self.compacted = at;
                    return output;
                }
            },
            "leaseGrant" => drop(self.leases.insert(number(&input["LeaseGrant"]["LeaseID"]))),
            "leaseRevoke" => {
                let lease = number(&input["LeaseRevoke"]["LeaseID"]);
                self.leases.remove(&lease);
                for (key, _) in keys.extract_if(.., |_, (_, own)| *own == lease) {
                    changes.push(json!({"Type": "delete-operation", "Key": key}));
                }
            }
            _ => {
                let field = |keys: &Keys, key: &Json, name| {
                    keys.get(key.as_str().unwrap()).map_or(0, |(item, _)| number(&item[name]))
                };
                let fails = items(&input["Txn"]["Conditions"]).iter().any(|condition| {
                    match number(&condition["ExpectedVersion"]) {
                        0 => field(&keys, &condition["Key"], "ModRevision") != number(&condition["ExpectedRevision"]),
                        version => field(&keys, &condition["Key"], "Version") != version,
                    }
                });
                let mut results = Vec::new();
                for step in items(&input["Txn"][if fails { "OperationsOnFailure" } else { "OperationsOnSuccess" }]) {
                    let (put, lease) = (&step["Put"], number(&step["Put"]["LeaseID"]));
                    if put.is_object() && (lease == 0 || self.leases.contains(&lease)) {
                        let version = field(&keys, &put["Key"], "Version") + 1;
                        let item = json!({"Key": put["Key"], "Value": put["Value"], "ModRevision": now + 1, "Version": version});
                        keys.insert(put["Key"].as_str().unwrap().into(), (item, lease));
                        changes.push(json!({"Type": "put-operation", "Key": put["Key"], "Value": put["Value"]}));
                    }
                    let deleted = step["Delete"]["Key"].as_str().map(|key| keys.remove(key).is_some());
                    if deleted == Some(true) {
                        changes.push(json!({"Type": "delete-operation", "Key": step["Delete"]["Key"]}));
                    }
                    results.push(match deleted {
                        Some(deleted) => json!({"Deleted": i32::from(deleted)}),
                        None if put.is_object() => json!({}),
                        None => page(&keys, &step["Range"]),
                    });
                }
                output["Txn"] = json!({"Failure": fails, "Results": results});
            }
        }
        if !changes.is_empty() {
            self.revisions.push(keys);
        }
        for mut event in changes {
            let before = self.revisions[now as usize].get(event["Key"].as_str().unwrap());
            event["Revision"] = json!(now + 1);
            event["IsCreate"] = json!(before.is_none());
            event["PrevValue"] = before.map_or(Json::Null, |(item, _)| item.clone());
            self.events.push(event);
        }
        output["Revision"] = json!(self.revisions.len() - 1);
        output
    }
}

fn random_range(rng: &mut Rng) -> Json {
    json!({"Start": KEYS[rng.usize(..2)], "End": (["", "", "c", "z"][rng.usize(..4)]), "Limit": rng.i32(0..3)})
}

fn random_step(rng: &mut Rng) -> Json {
    let (key, value) = (KEYS[rng.usize(..3)], json!({"Value": rng.u8(..3).to_string()}));
    match rng.u8(..8) {
        0..4 => {
            json!({"Type": "put-operation", "Put": {"Key": key, "Value": value, "LeaseID": rng.i32(-2..=1).max(0)}})
        }
        4..7 => json!({"Type": "delete-operation", "Delete": {"Key": key}}),
        _ => json!({"Type": "range-operation", "Range": random_range(rng)}),
    }
}

fn random_input(rng: &mut Rng) -> Json {
    match rng.u8(..20) {
        0..6 => {
            let mut range = random_range(rng);
            range["Revision"] = json!(rng.i32(-5..4).max(0));
            json!({"Type": "range", "Range": range})
        }
        6..8 => json!({"Type": "leaseGrant", "LeaseGrant": {"LeaseID": 1}}),
        8 | 11 => json!({"Type": "leaseRevoke", "LeaseRevoke": {"LeaseID": 1}}),
        9..11 => json!({"Type": "compact", "Compact": {"Revision": rng.i32(0..4)}}),
        _ => {
            let condition = |rng: &mut Rng| json!({"Key": KEYS[rng.usize(..3)], (["ExpectedRevision", "ExpectedVersion"][rng.usize(..2)]): rng.i32(-1..4).max(0)});
            let conditions: Vec<Json> = (0..rng.i32(-1..3)).map(|_| condition(rng)).collect();
            let mut steps = || (0..rng.i32(0..3).max(1)).map(|_| random_step(rng)).collect::<Vec<_>>();
            json!({"Type": "txn", "Txn": {"Conditions": conditions, "OperationsOnSuccess": steps(), "OperationsOnFailure": steps()}})
        }
    }
}

pub struct Case {
    operations: Vec<Json>,
    watches: Vec<Json>,
}

impl Case {
    /// A run of a store that now and then forgets a write or serves from an old or a foreign state.
    pub fn random(seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        let (mut etcd, mut past, spread) = (Etcd::new(), vec![Etcd::new()], rng.i64(1..40));
        let first = json!({"Type": "range", "Range": {"Start": "a", "End": "z"}});
        let mut operations = vec![json!({"Output": etcd.serve(&first), "Input": first, "Call": -99, "Return": -98})];
        // Half of the runs have watches. Most of those have a sound store, so that the watches decide the verdict.
        let (is_watched, has_sound_store) = (seed % 2 == 1, seed % 2 == 1 && seed % 8 != 1);
        for moment in 0..rng.i64(2..10) {
            let is_granting = is_watched && moment == 0 && rng.bool();
            let input = if is_granting {
                json!({"Type": "leaseGrant", "LeaseGrant": {"LeaseID": 1}})
            } else {
                random_input(&mut rng)
            };
            let is_pending = rng.u8(..4) == 0;
            let mut output = match rng.u8(..20) {
                0..5 if has_sound_store && !is_pending => etcd.serve(&input),
                0 => past[rng.usize(..past.len())].clone().serve(&input),
                1 => {
                    let mut other = past[past.len().saturating_sub(2)].clone();
                    other.serve(&random_input(&mut rng));
                    other.serve(&input)
                }
                2..5 => etcd.clone().serve(&input),
                _ => etcd.serve(&input),
            };
            if is_pending {
                output = json!({"Error": "context deadline exceeded"});
            }
            past.push(etcd.clone());
            let (call, ret) = (10 * moment - rng.i64(0..spread), 10 * moment + rng.i64(0..spread));
            operations.push(json!({"Input": input, "Output": output, "Call": call, "Return": ret}));
        }
        let watch_count = if is_watched { rng.u8(1..=3) } else { 0 };
        let watches = (0..watch_count).map(|_| watch::random(&etcd.events, etcd.revision(), &mut rng)).collect();
        Case { operations, watches }
    }

    pub fn report(&self) -> String {
        let file = |name, records: &[Json]| {
            super::heading(name) + &records.iter().map(|record| format!("{record}\n")).collect::<String>()
        };
        file("client-1/operations.json", &self.operations) + &file("client-1/watch.json", &self.watches)
    }

    pub fn is_consistent(&self) -> bool {
        self.finishes(&Etcd::new(), &self.operations.iter().collect::<Vec<_>>())
    }

    fn finishes(&self, etcd: &Etcd, left: &[&Json]) -> bool {
        let is_answered = |operation: &Json| operation["Output"]["Error"].is_null();
        let returns =
            left.iter().filter(|operation| is_answered(operation)).map(|operation| number(&operation["Return"]));
        let deadline = returns.min();
        if deadline.is_none() && self.watches.iter().all(|own| watch::is_right(own, &etcd.events, etcd.revision())) {
            return true;
        }
        (0..left.len()).filter(|&next| number(&left[next]["Call"]) <= deadline.unwrap_or(i64::MAX)).any(|next| {
            let mut after = etcd.clone();
            let is_legal = after.serve(&left[next]["Input"]) == left[next]["Output"] || !is_answered(left[next]);
            is_legal && self.finishes(&after, &[&left[..next], &left[next + 1..]].concat())
        })
    }
}
