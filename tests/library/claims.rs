//! What a run says about itself decides its question.

use histsweep::Level;
use histsweep::analysis::Options;
use histsweep::internals::check::workload::{Source, Statement};

use crate::{analysis, answers, edn, serial};

fn of_run(run: Statement) -> Options {
    Options { run, ..Options::default() }
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

fn claiming(levels: &[&str]) -> Options {
    of_run(Statement { claimed_levels: strings(levels), passed: Some(true), ..Statement::default() })
}

fn named(name: &str) -> Options {
    of_run(Statement { names: strings(&[name]), ..Statement::default() })
}

fn write_skew() -> String {
    edn("0 invoke txn [[:r 1 nil] [:append 2 1]]; 1 invoke txn [[:r 2 nil] [:append 1 1]];
         0 ok txn [[:r 1 nil] [:append 2 1]]; 1 ok txn [[:r 2 nil] [:append 1 1]]")
}

fn asked(text: &str, options: &Options) -> (Vec<Level>, Source) {
    let levels = analysis(text, options).question.unwrap().levels;
    (levels.value.known, levels.source)
}

#[test]
fn each_claimed_level_is_a_row_and_is_never_doubted() {
    let options = claiming(&["snapshot-isolation", "serializable", "made-up"]);
    assert_eq!(answers(&write_skew(), &options), ["consistent", "violation", "unsupported-level"]);
    assert_eq!(answers(&write_skew(), &claiming(&["made-up"])), ["unsupported-level"]);
}

#[test]
fn an_option_outranks_a_header_and_a_header_the_run() {
    let mut options = claiming(&["serializable"]);
    assert_eq!(asked(&write_skew(), &options), (vec![Level::Serializable], Source::Run));
    let described = format!("{{:histsweep 1 :level \"read-atomic\"}}\n{}", write_skew());
    assert_eq!(asked(&described, &options), (vec![Level::ReadAtomic], Source::Header));
    options.levels = vec![Level::ReadCommitted];
    assert_eq!(asked(&described, &options), (vec![Level::ReadCommitted], Source::Option));
}

#[test]
fn claimed_levels_mean_nothing_outside_transactions() {
    let register = serial("write 1; read nil -> 1");
    assert_eq!(asked(&register, &claiming(&["strict-serializable"])), (vec![Level::Linearizable], Source::Assumed));
}

#[test]
fn a_name_gives_the_one_level_that_it_spells_out() {
    for (name, level, source) in [
        ("append-read-committed", Level::ReadCommitted, Source::Name),
        ("pg READ_COMMITTED kill", Level::ReadCommitted, Source::Name),
        ("append strong-session-serializable", Level::StrongSessionSerializable, Source::Name),
        ("serializable vs read-committed", Level::StrictSerializable, Source::Assumed),
        ("append-unserializable causal", Level::StrictSerializable, Source::Assumed),
    ] {
        assert_eq!(asked(&write_skew(), &named(name)), (vec![level], source), "{name}");
    }
}

#[test]
fn sql_repeatable_read_passes_under_either_meaning_but_sees_its_own_writes() {
    let misses_its_own_write = serial("txn [[:append 1 1] [:r 1 nil]] -> [[:append 1 1] [:r 1 []]]");
    let lost_update = edn("0 invoke txn [[:r 1 nil] [:w 1 1]]; 1 invoke txn [[:r 1 nil] [:w 1 2]];
                           0 ok txn [[:r 1 nil] [:w 1 1]]; 1 ok txn [[:r 1 nil] [:w 1 2]]");
    let options = of_run(Statement { isolation: Some("repeatable-read".into()), ..Statement::default() });
    assert_eq!(answers(&write_skew(), &options), ["consistent"]);
    assert_eq!(answers(&misses_its_own_write, &options), ["violation"]);
    assert_eq!(answers(&lost_update, &options), ["violation"]);
    assert_eq!(answers(&write_skew(), &claiming(&["repeatable-read"])), ["violation"]);
}

#[test]
fn a_bank_is_held_to_the_total_that_the_run_states() {
    let reads = serial("read nil -> {0 97, 1 0}; read nil -> {0 90, 1 7}");
    let total = |amount: &str| {
        of_run(Statement { parameters: [("total-amount".into(), amount.into())].into(), ..Statement::default() })
    };
    assert_eq!(answers(&reads, &total("100")), ["violation"]);
    assert_eq!(answers(&reads, &total("97")), ["consistent"]);
}

#[test]
fn a_set_that_failed_on_stale_elements_alone_was_meant_to_be_linearizable() {
    let stale = serial("add 1; read nil -> #{}; read nil -> #{1}");
    let judged = |passed| {
        let result_fields = [("stale-count".into(), Some(1)), ("lost-count".into(), Some(0))].into();
        of_run(Statement { result_fields, passed: Some(passed), ..Statement::default() })
    };
    assert_eq!(answers(&stale, &judged(false)), ["violation"]);
    assert_eq!(answers(&stale, &judged(true)), ["consistent"]);
}

#[test]
fn the_name_of_the_workload_settles_what_the_shapes_leave_open() {
    let of_workload = |name: &str| of_run(Statement { workload: Some(name.into()), ..Statement::default() });
    let model = |text: &str, name| analysis(text, &of_workload(name)).model.unwrap();
    assert_eq!(model(&serial("add 1"), "g-set"), "g-set");
    assert_eq!(model(&serial("add 1"), "g-counter"), "counter");
    assert_eq!(model(&serial("txn [[:w 1 1]]; txn [[:w 1 1]]"), "txn-rw-register"), "rw-register");
    assert_eq!(model(&serial("write 1"), "g-set"), "register");
}

#[test]
fn a_run_that_died_has_no_final_reads() {
    let died = of_run(Statement { died: true, ..Statement::default() });
    assert_eq!(answers(&serial("add 1; read nil -> #{1}"), &died), ["no-final-read"]);
    assert_eq!(answers(&serial("add 1; read nil -> #{}"), &died), ["no-final-read"]);
    assert_eq!(answers(&serial("add 1; read nil -> #{1 2}"), &died), ["violation"]);
    assert_eq!(answers(&serial("write 1; read nil -> nil"), &died), ["violation"]);
}

#[test]
fn messages_that_nobody_polled_are_lag_only_in_a_whole_run_that_passed() {
    let lagging = serial("send [[:send 1 7]] -> [[:send 1 [0 7]]]; poll [[:poll]] -> [[:poll {}]]");
    let ended = |passed, died| of_run(Statement { passed, died, ..Statement::default() });
    assert_eq!(answers(&lagging, &ended(Some(true), false)), ["consistent"]);
    assert_eq!(answers(&lagging, &ended(Some(true), true)), ["no-final-read"]);
    assert_eq!(answers(&lagging, &ended(None, false)), ["no-final-read"]);
}
