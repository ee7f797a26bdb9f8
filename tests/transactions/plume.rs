//! The `plume` reader.

use fastrand::Rng;
use histsweep::internals::check::format::{self, Format};
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::history::{History, Level};
use histsweep::internals::kernel::verdict::{Reason, Verdict};

use crate::support::{anomalies, conclude, jsonl, read, reason, seeds};

fn parse(text: &[u8]) -> Result<History, String> {
    let read = format::read(&mut &*text, "history.txt", Some(Format::Plume), &Budget::default());
    read.map(|(history, _)| history).map_err(|error| error.to_string())
}

#[test]
fn sessions_have_an_order_and_there_is_no_real_time() {
    let apart = read("w(1,0,0,0)\r\nw(1,5,1,1)\r\n\r\nr(1, 0, 2, 2)");
    assert_eq!(apart.ops.iter().map(|op| op.line()).collect::<Vec<_>>(), [2, 4]);
    assert_eq!(conclude(&apart, Level::StrongSessionSerializable).verdict(), Verdict::Consistent);
    assert_eq!(reason(&conclude(&apart, Level::StrictSerializable)), Some(Reason::MissingInterval));
    let together = read("w(1,5,1,1)\nr(1,0,1,2)\n");
    for history in [read(&jsonl(&together)), together] {
        assert_eq!(anomalies(&history, Level::StrictSerializable), ["G-single-item-process"]);
    }
}

#[test]
fn steps_join_their_transaction_wherever_they_stand() {
    let history = read("r(1,0,1,1)\nr(2,0,2,2)\nw(2,1,1,1)\nw(1,1,2,2)\n");
    assert_eq!(anomalies(&history, Level::Serializable), ["G2-item"]);
}

#[test]
fn every_spelling_of_a_number_gives_the_same_history() {
    let plain = "w(1,999999999999999999,7,1)\nw(2,-5,7,1)\nw(3,0,7,1)\nr(1,999999999999999999,8,2)\nw(4,4,7,1)\n";
    let odd =
        "w(+1,0999999999999999999,7,1)\nw(2, -5 ,07, 1)\nw(3,00,7,1)\nr(1,999999999999999999 ,+8,2)\nw(4,4,7,01)\n";
    assert_eq!(jsonl(&read(odd)), jsonl(&read(plain)));
    assert_eq!(read(plain).ops.iter().map(|op| op.step_count).collect::<Vec<_>>(), [3, 1]);
    assert_eq!(read("w(1,1,1,-1)\nw(1,2,1,-1)\n").ops.len(), 2);
}

#[test]
fn a_fractured_read_of_a_huge_transaction_is_found() {
    let load: String = (0..100).map(|key| format!("w({key},1,1,1)\n")).collect();
    assert_eq!(anomalies(&read(&format!("{load}r(7,1,2,2)\nr(8,0,2,2)\n")), Level::ReadAtomic), ["G-single-item"]);
    assert!(anomalies(&read(&format!("{load}r(7,1,2,2)\nr(8,1,2,2)\n")), Level::ReadAtomic).is_empty());
}

#[test]
fn transaction_minus_one_is_aborted() {
    assert_eq!(anomalies(&read("w(1,5,1,-1)\nr(9,9,2,-1)\nr(1,5,2,1)\n"), Level::ReadCommitted), ["G1a"]);
}

#[test]
fn errors_name_line_and_cause() {
    for (line, cause) in [
        ("r(1,2,3)", "expected r("),
        ("r(1,2,3,4,5)", "expected r("),
        ("x(1,2,3,4)", "expected r("),
        ("r(1,2,3,4", "expected r("),
        ("r(1,a,3,4)", "the value \"a\" is not an integer"),
        ("r(1,2,3,-2)", "the transaction must be"),
        ("r(1,2,3,1)", "another session on line 1"),
    ] {
        let error = parse(format!("w(1,1,1,1)\n{line}\n").as_bytes()).unwrap_err();
        assert!(error.starts_with("line 2: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn damaged_text_never_panics() {
    const BYTES: &[u8] = b"rw(),-0129\n \xff";
    for seed in seeds(5000) {
        let rng = &mut Rng::with_seed(seed);
        let mut text =
            b"w(1,0,0,0)\nw(1,1,1,1)\nr(2,0,1,1)\nw(2,18446744073709551615,2,2)\nr(1,1,2,2)\nw(1,2,2,-1)\n".to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..text.len());
            text.splice(at..at + rng.usize(..2), rng.bool().then(|| BYTES[rng.usize(..BYTES.len())]));
        }
        parse(&text).iter().for_each(|history| _ = conclude(history, Level::StrongSessionSerializable));
    }
}
