//! A naive etcd over the report's own JSON, and linearizability by trying every order. It shares no code with the crate.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value as Json, json};

pub const KEYS: [&str; 3] = ["a", "b", "c"];

type Keys = BTreeMap<String, (Json, i64)>;

/// The keys at each revision, as items of a range with their leases.
#[derive(Clone)]
struct Etcd {
    revisions: Vec<Keys>,
    compacted: i64,
    leases: BTreeSet<i64>,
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
        Etcd { revisions: vec![Keys::new(); 2], compacted: -1, leases: BTreeSet::new() }
    }

    fn serve(&mut self, input: &Json) -> Json {
        let now = self.revisions.len() as i64 - 1;
        let (mut keys, mut has_changed) = (self.revisions[now as usize].clone(), false);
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
                let (lease, before) = (number(&input["LeaseRevoke"]["LeaseID"]), keys.len());
                self.leases.remove(&lease);
                keys.retain(|_, (_, own)| *own != lease);
                has_changed = keys.len() < before;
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
                        has_changed = true;
                    }
                    let deleted = step["Delete"]["Key"].as_str().map(|key| keys.remove(key).is_some());
                    has_changed |= deleted == Some(true);
                    results.push(match deleted {
                        Some(deleted) => json!({"Deleted": i32::from(deleted)}),
                        None if put.is_object() => json!({}),
                        None => page(&keys, &step["Range"]),
                    });
                }
                output["Txn"] = json!({"Failure": fails, "Results": results});
            }
        }
        if has_changed {
            self.revisions.push(keys);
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
        8 => json!({"Type": "leaseRevoke", "LeaseRevoke": {"LeaseID": 1}}),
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
}

impl Case {
    /// A run of a store that now and then forgets a write or serves from an old or a foreign state.
    pub fn random(seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        let (mut etcd, mut past, spread) = (Etcd::new(), vec![Etcd::new()], rng.i64(1..40));
        let first = json!({"Type": "range", "Range": {"Start": "a", "End": "z"}});
        let mut operations = vec![json!({"Output": etcd.serve(&first), "Input": first, "Call": -99, "Return": -98})];
        for moment in 0..rng.i64(2..10) {
            let input = random_input(&mut rng);
            let mut output = match rng.u8(..20) {
                0 => past[rng.usize(..past.len())].clone().serve(&input),
                1 => {
                    let mut other = past[past.len().saturating_sub(2)].clone();
                    other.serve(&random_input(&mut rng));
                    other.serve(&input)
                }
                2..5 => etcd.clone().serve(&input),
                _ => etcd.serve(&input),
            };
            if rng.u8(..4) == 0 {
                output = json!({"Error": "context deadline exceeded"});
            }
            past.push(etcd.clone());
            let (call, ret) = (10 * moment - rng.i64(0..spread), 10 * moment + rng.i64(0..spread));
            operations.push(json!({"Input": input, "Output": output, "Call": call, "Return": ret}));
        }
        Case { operations }
    }

    pub fn report(&self) -> String {
        let lines: String = self.operations.iter().map(|operation| format!("{operation}\n")).collect();
        super::heading("client-1/operations.json") + &lines
    }

    pub fn is_linearizable(&self) -> bool {
        finishes(&Etcd::new(), &self.operations.iter().collect::<Vec<_>>())
    }
}

fn finishes(etcd: &Etcd, left: &[&Json]) -> bool {
    let is_answered = |operation: &Json| operation["Output"]["Error"].is_null();
    let Some(deadline) =
        left.iter().filter(|operation| is_answered(operation)).map(|operation| number(&operation["Return"])).min()
    else {
        return true;
    };
    (0..left.len()).filter(|&next| number(&left[next]["Call"]) <= deadline).any(|next| {
        let mut after = etcd.clone();
        let is_legal = after.serve(&left[next]["Input"]) == left[next]["Output"] || !is_answered(left[next]);
        is_legal && finishes(&after, &[&left[..next], &left[next + 1..]].concat())
    })
}
