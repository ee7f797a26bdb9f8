//! Models of the user's own that have large states and no hints.

use std::collections::BTreeMap;

use histsweep::{Call, Checker, Model, Recorder, TypedModel, TypedRecorder, Unfit, Value, Values, Verdict};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Log(Vec<u32>);

impl TypedModel for Log {
    type Op = u32;
    /// The entry's number.
    type Output = usize;

    fn apply(&mut self, entry: &u32) -> usize {
        self.0.push(*entry);
        self.0.len()
    }

    fn describe(&self) -> Option<String> {
        Some(format!("a log of {} entries", self.0.len()))
    }
}

#[test]
fn a_log_that_loses_its_tail_is_shown_in_three_operations() {
    let recorder = TypedRecorder::new(Log(Vec::new()));
    for number in (1..=400).chain(351..=380) {
        recorder.invoke(0, number as u32).ok(number);
    }
    let checked = recorder.check();
    assert!(checked.verdict() == Verdict::Violation && checked.analysis.results[0].verified, "{checked}");
    let reduction = checked.reduction.unwrap();
    let results: Vec<_> = reduction.counterexample.ops.iter().map(|op| op.output.as_small().unwrap()).collect();
    assert_eq!(results, [350, 351, 351]);
    let explanation = reduction.finding.explanation;
    assert!(explanation.contains("could only be a log of 400 entries"), "{explanation}");
    assert!(explanation.contains("400 (line 800) last changed the state"), "{explanation}");
}

struct Map;

#[derive(PartialEq, Eq, Hash)]
enum MapOp {
    Put(u32, u32),
    Scan(Option<Vec<u32>>),
}

impl Model for Map {
    type State = BTreeMap<u32, u32>;
    type Op = MapOp;

    fn initial(&self, _: Option<Value>, _: &Values) -> Result<Self::State, String> {
        Ok(BTreeMap::new())
    }

    fn parse(&self, call: &Call) -> Result<MapOp, Unfit> {
        match call.name() {
            "put" => Ok(MapOp::Put(call.key_as()?, call.input_as()?)),
            _ => Ok(MapOp::Scan(call.output_as()?)),
        }
    }

    fn step(&self, mut map: Self::State, op: &MapOp) -> impl IntoIterator<Item = Self::State> {
        match op {
            MapOp::Put(key, value) => _ = map.insert(*key, *value),
            MapOp::Scan(Some(seen)) if !map.values().eq(seen) => return None,
            MapOp::Scan(_) => {}
        }
        Some(map)
    }

    fn spans_keys(&self) -> bool {
        true
    }
}

#[test]
fn a_model_that_spans_keys_sees_them_all_and_its_counterexample_fails_by_itself() {
    let check = |seen: [u32; 3]| {
        let recorder = Recorder::new();
        for value in 0..300 {
            recorder.invoke(0, "put", value).on(value % 3).ok(());
        }
        recorder.invoke(1, "scan", ()).ok(seen);
        Checker::new(Map).check(recorder.history())
    };
    check([297, 298, 299]).assert_consistent();

    let stale = check([150, 151, 152]);
    assert!(stale.analysis.results[0].verified && stale.to_string().contains("put 153 on key 0"), "{stale}");
    let counterexample = stale.reduction.unwrap().counterexample;
    assert_eq!(counterexample.ops.len(), 3);
    assert_eq!(Checker::new(Map).check(counterexample).verdict(), Verdict::Violation);
}
