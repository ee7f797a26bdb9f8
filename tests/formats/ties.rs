//! Equal times in a table: operations overlap there, but a client's own keep their order.

use histsweep::Level;
use histsweep::internals::check::analysis::{Options, Order};

use super::{cases, verdict};

fn at(level: Level) -> Options {
    Options { levels: vec![level], ..Options::default() }
}

#[derive(Clone, Copy, Debug)]
struct Op {
    client: usize,
    call: u32,
    /// `None` for a pending write.
    ret: Option<u32>,
    key: usize,
    is_write: bool,
    /// 0 is nil.
    value: u32,
}

/// Whether some order of `ops`, in which each client's are in its own order, is legal. It tries them all.
fn has_legal_order(ops: &[Op], keeps_real_time: bool, done: u32, state: [u32; 2]) -> bool {
    let is_left = |id: usize| done >> id & 1 == 0;
    let is_owed = |id: usize| is_left(id) && ops[id].ret.is_some();
    let precedes = |first: usize, second: usize| {
        let is_own = ops[first].client == ops[second].client && first < second;
        is_own || (keeps_real_time && ops[first].ret < Some(ops[second].call))
    };
    let can_go_next = |id: usize| {
        let (op, mut after) = (ops[id], state);
        after[op.key] = op.value;
        !(0..ops.len()).any(|other| is_owed(other) && precedes(other, id))
            && (op.is_write || after == state)
            && has_legal_order(ops, keeps_real_time, done | 1 << id, after)
    };
    !(0..ops.len()).any(is_owed) || (0..ops.len()).any(|id| is_left(id) && can_go_next(id))
}

/// A few operations on a clock that hardly moves.
fn random_ops(random: &mut fastrand::Rng) -> Vec<Op> {
    let (mut clocks, mut ops) = ([0; 3], Vec::<Op>::new());
    for value in 1..=random.u32(4..=7) {
        let (client, key, is_write) = (random.usize(..3), random.usize(..2), random.bool());
        let call = clocks[client] + u32::from(random.u8(..5) == 0);
        clocks[client] = call + random.u32(0..=1);
        let written: Vec<u32> = ops.iter().filter(|op| op.is_write && op.key == key).map(|op| op.value).collect();
        let value = if is_write { value } else { written.get(random.usize(..=written.len())).copied().unwrap_or(0) };
        ops.push(Op { client, call, ret: Some(clocks[client]), key, is_write, value });
    }
    if let Some(last) = ops.last_mut().filter(|last| last.is_write) {
        last.ret = None;
    }
    ops
}

fn table(ops: &[Op], as_transactions: bool) -> String {
    let mut text = "client,call,return,f,key,value\n".to_owned();
    for op in ops {
        let value = if op.value == 0 { "null".to_owned() } else { op.value.to_string() };
        let (f, key) = (if op.is_write { "write" } else { "read" }, op.key);
        let what =
            if as_transactions { format!(r#"txn,,"[[""{f}"",{key},{value}]]""#) } else { format!("{f},{key},{value}") };
        text += &format!("{},{},{},{what}\n", op.client, op.call, op.ret.map_or(String::new(), |ret| ret.to_string()));
    }
    text
}

#[test]
fn verdicts_agree_with_brute_force() {
    let mut violations = 0;
    for seed in 0..cases(400) {
        let ops = random_ops(&mut fastrand::Rng::with_seed(seed));
        for (level, keeps_real_time, as_transactions) in [
            (Level::Linearizable, true, false),
            (Level::Sequential, false, false),
            (Level::StrictSerializable, true, true),
            (Level::StrongSessionSerializable, false, true),
        ] {
            let holds = has_legal_order(&ops, keeps_real_time, 0, [0; 2]);
            let text = table(&ops, as_transactions);
            assert_eq!(verdict(&text, &at(level)), if holds { "consistent" } else { "violation" }, "{level}\n{text}");
            violations += u64::from(!holds);
        }
    }
    assert!(violations > cases(400) / 10);
}

#[test]
fn of_two_ties_at_one_time_either_may_come_first_but_one_does() {
    let crossed = |x: &str, y: &str| {
        format!(
            "client,call,return,f,key,value\n0,1,5,write,x,1\n1,1,5,write,y,1\n0,5,9,read,y,{y}\n1,5,9,read,x,{x}\n"
        )
    };
    let verdicts = [("1", ""), ("", "1"), ("", "")].map(|(x, y)| verdict(&crossed(x, y), &Options::default()));
    assert_eq!(verdicts, ["consistent", "consistent", "violation"]);
}

#[test]
fn a_correct_store_passes_on_a_coarse_clock() {
    let (mut random, mut state) = (fastrand::Rng::with_seed(1), [0; 2]);
    let (mut in_flight, mut ops) = ([None::<(Op, bool)>; 5], Vec::new());
    for step in 1..3000 {
        let (client, now) = (random.usize(..5), step / 12);
        let fresh = Op { client, call: now, ret: None, key: random.usize(..2), is_write: random.bool(), value: step };
        in_flight[client] = Some(match in_flight[client] {
            None => (fresh, false),
            Some((op, false)) => {
                state[op.key] = if op.is_write { op.value } else { state[op.key] };
                (Op { value: state[op.key], ..op }, true)
            }
            Some((op, true)) => {
                ops.push(Op { ret: Some(now), ..op });
                (fresh, false)
            }
        });
    }
    ops.extend(in_flight.iter().flatten().map(|&(op, _)| op).filter(|op| op.is_write));
    // The order of the rows must not give the answer away.
    ops.sort_by_key(|op| op.client);
    assert_eq!(verdict(&table(&ops, false), &Options::default()), "consistent");
}

#[test]
fn a_client_that_overlaps_itself_has_no_order() {
    let stale = "client,call,return,f,value\n0,1,2,write,1\n0,2,3,read,\n";
    assert_eq!(verdict(stale, &Options::default()), "violation");
    assert_eq!(verdict(&format!("{stale}0,1,3,read,1\n"), &Options::default()), "consistent");

    let write = Op { client: 0, call: 1, ret: Some(3), key: 0, is_write: true, value: 1 };
    let overlapping = table(&[write, Op { call: 2, is_write: false, value: 0, ..write }], true);
    assert_eq!(verdict(&overlapping, &at(Level::StrictSerializable)), "consistent");
    for level in [Level::StrongSessionSerializable, Level::Causal] {
        assert_eq!(verdict(&overlapping, &at(level)), "unsupported-level");
    }
}

#[test]
fn events_that_are_ordered_by_time_follow_the_same_rule() {
    let events =
        "{:type :invoke :process 0 :f :write :value 1 :time 1} {:type :ok :process 0 :f :write :value 1 :time 2}
                  {:type :invoke :process P :f :read :time 2} {:type :ok :process P :f :read :time 3}";
    let by_time = Options { order: Some(Order::Time), ..Options::default() };
    assert_eq!(["0", "1"].map(|reader| verdict(&events.replace('P', reader), &by_time)), ["violation", "consistent"]);
}
