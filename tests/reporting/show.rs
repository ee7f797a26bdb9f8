//! `show`, as text and as a page.

use histsweep::internals::check::analysis::{Answered, Options, pose};
use histsweep::internals::check::explain;
use histsweep::internals::check::format;
use histsweep::internals::check::reduce;
use histsweep::internals::check::workload::Registry;
use histsweep::internals::kernel::budget::Budget;
use unicode_width::UnicodeWidthStr;

use crate::support::{Desk, HOSTILE, families, register, transactions};

fn show(history: &str, options: &str) -> crate::support::Ran {
    let desk = Desk::new();
    desk.write("history.edn", history);
    desk.run(format!("show history.edn {options}").trim_end())
}

/// A stale read, and a write skew, whose values or keys are `text`.
fn violations_about(text: &str) -> [String; 2] {
    let quoted = serde_json::to_string(text).unwrap();
    let keyed =
        transactions("nil").replace(":r 1", &format!(":r {quoted}")).replace(":append 1", &format!(":append {quoted}"));
    [register(1).replace(":value 2", &format!(":value {quoted}")), keyed]
}

#[test]
fn a_stale_read_is_a_timeline_with_its_culprit_marked() {
    show(&register(1), "")
        .says(1, "6–7 1 write 2 ├───┤ ▶ 8–9 2 read → 1 ├───┤")
        .says(1, "Faults active at the time: start-partition.");
}

#[test]
fn write_skew_is_a_cycle() {
    show(&transactions("nil"), "")
        .says(1, "╭─▶ line")
        .says(1, "line 5, process 1: [r 1 nil] [append 2 1]")
        .says(1, "╰───╯ rw");
}

#[test]
fn a_consistent_history_is_drawn_up_to_a_limit() {
    insta::assert_snapshot!(show(&register(2), "--model register").says(0, "").out);
    show(&register(2), "--limit 2").says(0, "… and 3 more operations");
}

#[test]
fn an_undecided_history_is_drawn_with_its_reason() {
    let nothing_completed = "{:type :invoke, :process 0, :f :write, :value 1}";
    show(nothing_completed, "").says(3, "nothing-observed").says(3, "write 1 (pending)");
    show(nothing_completed, "--html -").says(3, "nothing-observed");
    show("{:type :ok", "").says(4, "line 1");
}

#[test]
fn a_bundle_looks_as_its_history_does() {
    for history in families().as_flattened() {
        let desk = Desk::new();
        desk.bundle("bundle", history, "");
        for options in ["", " --html -"] {
            let [file, bundle] = ["history.edn", "bundle"].map(|path| desk.run(&format!("show {path}{options}")));
            assert_eq!((file.code, file.out), (bundle.code, bundle.out));
        }
        desk.run("show bundle --html page.html");
        assert_eq!(desk.read("page.html"), desk.read("bundle/view.html"));
        desk.run("show bundle --html page.html").says(2, "--force");
    }
}

#[test]
fn text_fits_any_terminal() {
    for text in violations_about(&"很长的值 long".repeat(30)) {
        let (registry, budget) = (Registry::default(), Budget::default());
        let (history, _) = format::read(&mut text.as_bytes(), "history.edn", None, &budget).unwrap();
        let Answered { history, analysis } = pose(history, &Options::default(), &registry).answer(&registry, &budget);
        let result = &analysis.results[0];
        let finding = &result.outcome.conclusion.findings()[0];
        let reduction = reduce::reduce(&history, result.level.unwrap(), finding, &registry, &budget).unwrap();
        for width in 0..200 {
            let drawn = explain::text(&history, &reduction, width);
            assert!(drawn.lines().all(|line| line.width() <= width.max(40)), "in {width} columns:\n{drawn}");
        }
    }
}

#[test]
fn hostile_values_stay_text() {
    for history in violations_about(HOSTILE) {
        let history = history.replace(":start-partition", &serde_json::to_string(HOSTILE).unwrap());
        assert!(!show(&history, "").says(1, "</script>").out.contains('\u{1b}'));
        let page = show(&history, "--html -").says(1, "").out;
        assert!(!page.contains("<img"));
        assert_eq!(page.matches("</script>").count(), 2);
    }
}

#[test]
fn a_search_that_runs_out_says_what_made_it_hard_and_what_helps() {
    let call = |kind: &str, process: u32, f: &str, value: &str| {
        format!("{{:type :{kind}, :process {process}, :f :{f}, :value {value}}}\n")
    };
    let mut history = call("invoke", 0, "write", "[1 1]") + &call("ok", 0, "write", "[1 1]");
    for process in 1..=30 {
        history += &call("invoke", process, "cas", &format!("[2 [{} {}]]", process % 3, process % 5));
    }
    for value in 0..400 {
        for (f, value) in [("write", value % 3), ("read", value % 5)] {
            history += &(call("invoke", 0, f, &format!("[2 {value}]")) + &call("ok", 0, f, &format!("[2 {value}]")));
        }
    }
    show(&history, "--max-states 5").says(3, "key 2").says(
        3,
        "830 operations, 30 pending and up to 1 in flight at once; raise --max-states or make the test easier",
    );
}

#[test]
fn an_unknown_function_is_told_with_those_of_the_model() {
    show(&register(2), "--model stack").says(3, "not an operation of stack (stack has push v, pop, peek)");
}
