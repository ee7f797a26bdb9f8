//! Kafka runs are judged by what their format could record, and by the rule of their day.

use histsweep::analysis::Options;
use histsweep::internals::check::workload::Statement;

use crate::{analysis, answer, answers, edn};

const SENDS: &str = "0 invoke send [[:send 1 10] [:send 1 11] [:send 1 12]]; \
                     0 ok send [[:send 1 [0 10]] [:send 1 [1 11]] [:send 1 [2 12]]]";
const POLLS_ALL: &str = "9 invoke poll [[:poll]]; 9 ok poll [[:poll {1 [[0 10] [1 11] [2 12]]}]]";

/// `1 ok poll [...]` with its invocation.
fn poll(process: u32, end: &str, offsets: &[u32]) -> String {
    let records: Vec<String> = offsets.iter().map(|offset| format!("[{offset} {}]", offset + 10)).collect();
    format!("{process} invoke poll [[:poll]]; {process} {end} poll [[:poll {{1 [{}]}}]]", records.join(" "))
}

fn assignment(process: u32, f: &str) -> String {
    format!("{process} invoke {f} [1]; {process} ok {f} [1]")
}

/// The same events as Jepsen's text.
fn text(events: &str) -> String {
    let line = |event: &str| {
        let fields: Vec<_> = event.trim().splitn(4, ' ').collect();
        format!("{}\t:{}\t:{}\t{}\n", fields[0], fields[1], fields[2], fields[3])
    };
    events.split(';').map(line).collect()
}

fn in_run(run: Statement) -> Options {
    Options { run, ..Options::default() }
}

#[test]
fn only_a_client_that_subscribes_may_skip_between_operations() {
    let skips = format!("{}; {}", poll(1, "ok", &[0]), poll(1, "ok", &[2]));
    let with =
        |own| edn(&format!("{SENDS}; {POLLS_ALL}; {}; {}; {skips}", assignment(2, "subscribe"), assignment(1, own)));
    let mixed = in_run(Statement {
        parameters: [("sub-via".into(), r#"["assign","subscribe"]"#.into())].into(),
        ..Statement::default()
    });
    for options in [Options::default(), mixed] {
        assert_eq!(answers(&with("assign"), &options), ["violation"]);
        assert_eq!(answers(&with("subscribe"), &options), ["consistent"]);
    }
}

#[test]
fn text_cannot_show_that_there_was_no_rebalance_or_seek() {
    let repeats = |f| format!("{SENDS}; {POLLS_ALL}; {}; {}", assignment(1, f), poll(1, "ok", &[0, 1, 0]));
    assert_eq!(answer(&edn(&repeats("subscribe"))), "violation");
    assert_eq!(answer(&text(&repeats("subscribe"))), "unrecorded-field");
    assert_eq!(answer(&text(&repeats("assign"))), "violation");

    let assign = assignment(9, "assign");
    let goes_back = |to| format!("{SENDS}; {assign}; {POLLS_ALL}; {assign}; {}", poll(9, "ok", &[to]));
    assert_eq!(answer(&edn(&goes_back(0))), "violation");
    assert_eq!(answer(&text(&goes_back(0))), "unrecorded-field");
    assert_eq!(answer(&text(&goes_back(1))), "violation");
}

#[test]
fn text_keeps_what_a_poll_saw_though_it_failed_or_timed_out() {
    for end in ["fail", "info"] {
        let moved = format!("{SENDS}; {POLLS_ALL}; 2 invoke poll [[:poll]]; 2 {end} poll [[:poll {{1 [[5 10]]}}]]");
        assert_eq!(answer(&text(&moved)), "violation", "{end}");
    }
}

#[test]
fn an_aborted_transaction_moves_its_consumer_by_the_rule_of_the_day() {
    let then = |next| {
        edn(&format!(
            "{SENDS}; {POLLS_ALL}; {}; {}; {}",
            poll(1, "ok", &[0]),
            poll(1, "fail", &[1]),
            poll(1, "ok", &[next])
        ))
    };
    let (advances, rolls_back) = (then(2), then(1));
    let on = |date: &str| in_run(Statement { date: Some(date.into()), ..Statement::default() });
    assert_eq!(answers(&advances, &on("2024-09-23")), ["consistent"]);
    assert_eq!(answers(&rolls_back, &on("2024-09-23")), ["violation"]);
    assert_eq!(answers(&rolls_back, &on("2024-09-24")), ["consistent"]);
    assert_eq!(
        answers(&advances, &in_run(Statement { passed: Some(true), ..on("2025-01-01").run })),
        ["initial-value"]
    );
    assert_eq!(answer(&advances), "violation");
    let assumed = analysis(&advances, &Options::default()).assumed.into_values().next().unwrap();
    assert!(assumed.to_string().contains("aborts-advance"), "{assumed}");
}

#[test]
fn a_run_that_died_is_not_blamed_for_what_its_closing_polls_had_yet_to_reach() {
    let rewind = "{:keys [1] :seek-to-beginning? true}";
    let closing =
        |offsets| edn(&format!("{SENDS}; 1 invoke assign {rewind}; 1 ok assign {rewind}; {}", poll(1, "ok", offsets)));
    let from_the_middle = edn(&format!("{SENDS}; {}", poll(1, "ok", &[1, 2])));
    let died = in_run(Statement { died: true, ..Statement::default() });
    for options in [Options { initial: Some(r#"{"ww-deps":true}"#.into()), ..died.clone() }, died] {
        for unfinished in [&closing(&[0]), &from_the_middle] {
            assert_eq!(answer(unfinished), "violation");
            assert_eq!(answers(unfinished, &options), ["no-final-read"]);
        }
        // A consumer that began at the start has gone past the first message.
        assert_eq!(answers(&closing(&[1, 2]), &options), ["violation"]);
    }
}
