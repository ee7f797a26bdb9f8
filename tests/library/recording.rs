//! `Recorder` and `Checker`.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use histsweep::budget::Limits;
use histsweep::{Call, Checker, Effect, Level, Model, Recorder, Unfit, Value, Values, Verdict};

fn verdict(model: &str, recorder: &Recorder) -> Verdict {
    Checker::named(model).check(recorder.history()).verdict()
}

#[test]
fn a_locked_queue_is_linearizable_from_many_threads() {
    let (queue, recorder) = (&Mutex::new(VecDeque::new()), &Recorder::new());
    std::thread::scope(|scope| {
        for process in 0..4 {
            scope.spawn(move || {
                for item in process * 200..(process + 1) * 200 {
                    let call = recorder.invoke(process, "enqueue", item);
                    queue.lock().unwrap().push_back(item);
                    call.ok(());
                    let call = recorder.invoke(process, "dequeue", ());
                    let taken = queue.lock().unwrap().pop_front();
                    call.ok(taken);
                }
            });
        }
    });
    let checked = Checker::named("queue").check(recorder.history());
    checked.assert_consistent();
    assert_eq!(checked.analysis.summary.ok_operations, 1600);
}

#[test]
fn a_dropped_call_may_take_effect_and_a_failed_one_may_not() {
    for (fails, expected) in [(false, Verdict::Consistent), (true, Verdict::Violation)] {
        let recorder = Recorder::new();
        let write = recorder.invoke(0, "write", 1);
        if fails {
            write.fail()
        } else {
            drop(write)
        }
        recorder.invoke(1, "read", ()).ok(());
        recorder.invoke(1, "read", ()).ok(1);
        assert_eq!(verdict("register", &recorder), expected);
    }
}

#[test]
fn calls_overlap_until_they_return_and_keys_are_apart() {
    let recorder = Recorder::new();
    let read = recorder.invoke(0, "read", ()).on("x");
    recorder.invoke(1, "write", [1, 2]).on("x").ok(());
    read.ok(());
    recorder.invoke(0, "read", ()).on("y").ok(());
    assert_eq!(verdict("register", &recorder), Verdict::Consistent);
    recorder.invoke(0, "read", ()).on("x").ok(());
    assert_eq!(verdict("register", &recorder), Verdict::Violation);
    let sequential = Checker::named("register").level(Level::Sequential);
    sequential.check(recorder.history()).assert_consistent();
}

#[test]
#[should_panic(expected = "still open")]
fn a_history_with_an_open_call_is_refused() {
    let recorder = Recorder::new();
    let _open = recorder.invoke(0, "write", 1);
    recorder.history();
}

#[test]
#[should_panic(expected = "stale-read")]
fn the_assertion_shows_the_counterexample() {
    let recorder = Recorder::new();
    recorder.invoke(0, "write", 1).ok(());
    recorder.invoke(1, "read", ()).ok(7);
    Checker::named("register").initial(7).check(recorder.history()).assert_consistent();
}

#[test]
fn write_skew_is_snapshot_isolation_and_not_serializable() {
    let recorder = Recorder::new();
    let (mut first, mut second) = (recorder.begin(0), recorder.begin(1));
    first.read("x", None::<u32>);
    second.read("y", None::<u32>);
    first.write("y", 1);
    second.write("x", 1);
    first.commit();
    second.commit();
    let at = |level| Checker::named("rw-register").level(level).check(recorder.history());
    at(Level::SnapshotIsolation).assert_consistent();
    assert!(at(Level::Serializable).to_string().contains("G2-item"));
}

#[test]
fn a_dropped_transaction_may_have_committed_and_an_aborted_one_has_not() {
    for (aborts, expected) in [(false, Verdict::Consistent), (true, Verdict::Violation)] {
        let recorder = Recorder::new();
        let mut writer = recorder.begin(0);
        writer.read("other", [9]);
        writer.append("list", 1);
        if aborts {
            writer.abort()
        } else {
            drop(writer)
        }
        let mut reader = recorder.begin(1);
        reader.read("list", [1]);
        reader.commit();
        assert_eq!(verdict("list-append", &recorder), expected);
    }
}

#[test]
fn what_is_not_decided_is_explained_without_flags() {
    let recorder = Recorder::new();
    recorder.invoke(0, "acquire", ()).ok(());
    let no_time = Limits { timeout: Duration::ZERO, max_memory: 1, max_states: None };
    for checker in [
        Checker::named("semaphore"),
        Checker::named("mutx"),
        Checker::named("queue"),
        Checker::named("mutex").level(Level::Serializable),
        Checker::named("mutex").initial("held"),
        Checker::named("mutex").limits(no_time),
    ] {
        let checked = checker.check(recorder.history());
        assert!(matches!(checked.verdict(), Verdict::Unknown | Verdict::Error), "{checked}");
        assert!(!checked.to_string().contains("--") && !checked.to_string().contains('`'), "{checked}");
    }
}

/// Hands out 0, 1, 2 and so on.
struct Tickets;

impl Model for Tickets {
    type State = u64;
    type Op = Option<u64>;

    fn initial(&self, _: Option<Value>, _: &Values) -> Result<u64, String> {
        Ok(0)
    }

    fn parse(&self, call: &Call) -> Result<Option<u64>, Unfit> {
        call.output_as()
    }

    fn step(&self, next: u64, drawn: &Option<u64>) -> impl IntoIterator<Item = u64> {
        drawn.is_none_or(|drawn| drawn == next).then_some(next + 1)
    }
}

#[test]
fn a_result_of_another_type_than_the_model_expects_is_an_error() {
    let recorder = Recorder::new();
    recorder.invoke(0, "draw", ()).ok("0");
    let checked = Checker::new(Tickets).check(recorder.history());
    assert_eq!(checked.verdict(), Verdict::Error);
    assert!(checked.to_string().contains("u64"), "{checked}");
}

/// Tickets, with the false hint that drawing one changes nothing.
struct Misleading;

impl Model for Misleading {
    type State = u64;
    type Op = Option<u64>;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<u64, String> {
        Tickets.initial(given, values)
    }

    fn parse(&self, call: &Call) -> Result<Option<u64>, Unfit> {
        Tickets.parse(call)
    }

    fn step(&self, next: u64, drawn: &Option<u64>) -> impl IntoIterator<Item = u64> {
        Tickets.step(next, drawn)
    }

    fn effect(&self, drawn: &Option<u64>) -> Effect<u64> {
        drawn.map_or(Effect::Reads, Effect::Sees)
    }
}

#[test]
fn an_engine_that_is_misled_gives_no_verdict() {
    for second in [0, 1] {
        let recorder = Recorder::new();
        recorder.invoke(0, "draw", ()).ok(0);
        recorder.invoke(0, "draw", ()).ok(second);
        let checked = Checker::new(Misleading).check(recorder.history());
        assert!(checked.to_string().starts_with("unknown (internal-error)"), "{checked}");
    }
}
