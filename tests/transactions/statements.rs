//! Tables with a row for each SQL statement, and key-value stores with scans.

use histsweep::Registry;
use histsweep::analysis::{Options, analyse};
use histsweep::internals::check::format;
use histsweep::internals::kernel::budget::Budget;
use histsweep::internals::kernel::history::{Level, Status};

use crate::support::{assert_has, check_file, read, told};

/// A table of rows `txn,client,f,key,input,output,status` that follow one another in time. Row `n` is on line `n + 2`.
fn table(rows: &[&str]) -> String {
    let timed = rows.iter().zip(0..).map(|(row, n)| {
        let cells = row.split('"').step_by(2).map(|unquoted| unquoted.matches(',').count()).sum::<usize>() + 1;
        format!("{},{},{row}{}\n", 2 * n, 2 * n + 1, ",".repeat(7 - cells))
    });
    "call,return,txn,client,f,key,input,output,status\n".to_owned() + &timed.collect::<String>()
}

/// Each transaction as its status and its steps.
fn grouped(rows: &[&str]) -> Vec<(Status, String)> {
    let history = read(&table(rows));
    history.ops.iter().map(|op| (op.status, history.describe(op))).collect()
}

fn at(level: Level, rows: &[&str]) -> String {
    told(check_file(&table(rows), Some(level)))
}

fn error(text: &str) -> String {
    format::read(&mut text.as_bytes(), "history.csv", None, &Budget::default()).unwrap_err().to_string()
}

#[test]
fn each_statement_becomes_its_steps() {
    for (row, steps) in [
        ("SELECT,1,,5", "[r 1 5]"),
        ("get,1", "[r 1 nil]"),
        ("put,1,5,OK", "[w 1 5]"),
        ("insert,1,5,1", "[insert 1 5]"),
        ("insert,1,5,false", "[exists 1]"),
        ("update,1,5,true", "[exists 1] [w 1 5]"),
        ("update,1,5,0", "[r 1 nil]"),
        ("update,1,5", "[w 1 5]"),
        ("delete,1,,1", "[exists 1] [delete 1]"),
        ("delete,1,,0", "[r 1 nil]"),
        ("delete,1", "[delete 1]"),
        ("add,1,-2,5", "[r 1 7] [w 1 5]"),
        ("add,1,2", "[r 1 nil]"),
        (r#"scan,,"[0,3]","[[1,5]]""#, "[rp [0 3] [[1 5]]]"),
        ("insert,1,5,,fail", ""),
    ] {
        let rows = ["1,0,begin", &format!("1,0,{row}"), "1,0,commit"];
        assert_eq!(grouped(&rows), [(Status::Ok, steps.to_owned())], "{row}");
    }
}

#[test]
fn a_transaction_ends_as_its_last_row_does() {
    use Status::*;
    let statuses = |rows: &[&str]| grouped(rows).into_iter().map(|(status, _)| status).collect::<Vec<_>>();
    assert_eq!(statuses(&["1,0,put,1,5", "1,0,put,2,5"]), [Ok]);
    assert_eq!(statuses(&["1,0,put,1,5", "1,0,rollback"]), [Failed]);
    assert_eq!(statuses(&["1,0,put,1,5", "1,0,commit,,,,fail"]), [Failed]);
    assert_eq!(statuses(&["1,0,put,1,5", "1,0,commit,,,,timeout", "1,0,rollback"]), [Pending]);
    // A retry under the same id, a statement outside any transaction, and a recording that stops before a commit.
    let retried = ["1,0,begin", "1,0,rollback", "1,0,begin", "1,0,commit", ",0,put,1,5", "2,0,begin", "2,0,put,1,6"];
    assert_eq!(statuses(&retried), [Failed, Ok, Ok, Pending]);
    // Each client numbers its own.
    assert_eq!(statuses(&["1,0,begin", "1,1,begin", "1,0,commit", "1,1,rollback"]), [Ok, Failed]);

    let marked_throughout = ["1,0,update,1,5,1,unknown", "1,0,add,2,1,8,unknown", "1,0,commit,,,,unknown"];
    assert_eq!(grouped(&marked_throughout), [(Pending, "[exists 1] [w 1 5] [r 2 7] [w 2 8]".to_owned())]);

    // Abandoned, answered with a rollback, and tried again.
    assert_eq!(statuses(&["1,0,begin", "1,0,put,1,5", "2,0,begin", "2,0,commit"]), [Pending, Ok]);
    assert_eq!(statuses(&["1,0,put,1,5", "1,0,commit,,,ROLLBACK", "2,0,put,1,6", "2,0,commit,,,false"]), [Failed; 2]);
    assert_eq!(statuses(&["1,0,put,1,5", "1,0,commit,,,,fail", "1,0,commit"]), [Pending]);
    assert_eq!(statuses(&["1,0,put,1,5", "1,0,commit,,,,fail", "1,0,commit,,,,fail"]), [Failed]);
}

#[test]
fn a_phantom_is_told_by_the_lines_of_its_statements() {
    let rows = [
        r#"1,0,scan,,"[""between"",1,9]",[]"#,
        r#"2,1,scan,,"[""between"",1,9]",[]"#,
        "1,0,insert,10,5,1",
        "2,1,insert,20,6,1",
        "1,0,commit",
        "2,1,commit",
    ];
    assert_eq!(at(Level::SnapshotIsolation, &rows), "consistent");
    assert_has(
        &at(Level::Serializable, &rows),
        &[
            "G2: ",
            r#"process 0 (line 2) scanned ["between" 1 9] and did not get key 20"#,
            "process 1 (line 5) inserted",
        ],
    );

    let repeated = [rows[0], rows[3], rows[5], r#"1,0,scan,,"[""between"",1,9]","[[20,6]]""#, rows[4]];
    assert_eq!(at(Level::RepeatableRead, &repeated), "consistent");
    assert_has(
        &at(Level::SnapshotIsolation, &repeated),
        &["internal: A phantom: process 0 (line 2)", "then on line 5"],
    );
}

#[test]
fn one_column_of_values_gives_no_row_counts() {
    let text = "txn,call,return,f,key,value\n1,1,2,insert,x,0\n1,3,4,select,x,0\n2,5,6,update,x,0\n";
    let history = read(text);
    assert_eq!(
        history.ops.iter().map(|op| history.describe(op)).collect::<Vec<_>>(),
        [r#"[insert "x" 0] [r "x" 0]"#, r#"[w "x" 0]"#]
    );
    assert_has(&error(&format!("{text}2,7,8,add,x,1\n")), &["line 5", "input and output"]);
}

#[test]
fn a_statement_that_cannot_be_read_is_named() {
    assert_has(&error(&table(&["1,0,update,1,5,2", "1,0,commit"])), &["line 2", "rows affected", "not 2"]);
    assert_has(&error(&table(&["1,0,put,1,5", "1,0,put,2,5", ",0,rollback"])), &["line 4", "has no txn"]);
    assert_has(&error(&table(&["1,0,put,1,5", "1,0,rollback,,sp1", "1,0,commit"])), &["line 3", "savepoints"]);
    assert_has(&error(&table(&["1,0,delete,1,7,0", "1,0,commit"])), &["line 2", "a condition"]);
    assert_has(&error(&table(&["1,0,append,1,7,0", "1,0,commit"])), &["line 2", "changed no row"]);
    assert_has(&error(&table(&["1,0,select", "1,0,commit"])), &["line 2", "needs a key"]);
    assert_has(&error(&table(&["1,0,put,1,5,,timeout", "1,0,commit"])), &["line 2", "not known"]);
    assert_has(&error(&table(&["1,0,put,1,5", "1,1,put,2,5"])), &["line 3", "another client"]);
    assert_has(&at(Level::Serializable, &["1,0,insert,1,5", "1,0,count,,true,1"]), &["unknown", "line 3", "count"]);
}

#[test]
fn an_add_with_no_result_can_excuse_a_read() {
    let (load, read) = ("1,0,insert,1,5", "3,0,select,1,,6");
    assert_has(&at(Level::Serializable, &[load, "2,1,add,1,1,,timeout", read]), &["pending-operations", "line 3"]);
    assert_eq!(at(Level::Serializable, &[load, "2,1,add,1,1,,timeout", "3,0,select,1,,5"]), "consistent");
    let never_committed = [load, "1,0,commit", "2,1,begin", "2,1,add,1,1,,timeout", read];
    assert_has(&at(Level::Serializable, &never_committed), &["garbage-read"]);
    let in_doubt = [load, "1,0,commit", "2,1,begin", "2,1,add,1,1,,timeout", "2,1,commit,,,,timeout", read];
    assert_has(&at(Level::Serializable, &in_doubt), &["pending-operations", "line 5"]);
}

#[test]
fn the_reads_of_a_transaction_count_once_it_is_seen_to_have_committed() {
    let lost = ["1,0,insert,1,100", "2,0,add,1,1,101", "3,1,begin", "3,1,add,1,10,110", "3,1,commit,,,,timeout"];
    let then = |more: &[&str]| at(Level::SnapshotIsolation, &[&lost, more].concat());
    assert_has(&then(&["4,2,select,1,,110"]), &["lost-update"]);
    assert_has(&then(&[r#"4,2,scan,,true,"[[1,110]]""#]), &["lost-update"]);
    assert_eq!(then(&["4,2,select,1,,101"]), "consistent");
    assert_eq!(then(&["5,3,put,1,110", "4,2,select,1,,110"]), "consistent");

    // The commit may land after its client's next transaction.
    let late = ["1,0,select,1", "1,0,put,1,5", "1,0,commit,,,,timeout", "2,0,select,1", "3,1,select,1,,5"];
    assert_eq!(at(Level::StrictSerializable, &late), "consistent");
    let no_row = ["1,0,insert,1,5", "2,0,delete,1", "3,1,update,1,6,,timeout", "4,2,select,1,,6"];
    assert_ne!(at(Level::StrictSerializable, &no_row), "consistent");
}

#[test]
fn a_default_in_a_row_that_timed_out_is_no_result() {
    let rows = ["1,0,insert,1,5,1", "2,0,update,1,6,0,timeout", "3,1,select,1,,6"];
    assert_eq!(at(Level::StrictSerializable, &rows), "consistent");
}

#[test]
fn a_scan_returns_each_key_once() {
    for rows in ["[[1,5],[1,5]]", "[[1,5],[2,7],[1,6]]"] {
        let scan = format!("3,1,scan,,true,\"{rows}\"");
        let told = at(Level::ReadCommitted, &["1,0,insert,1,5", "1,0,insert,2,7", "2,0,update,1,6", &scan]);
        assert_has(&told, &["predicate-mismatch", "one of 2 rows with that key"]);
    }
}

#[test]
fn a_scan_that_is_recorded_in_another_way_is_no_violation() {
    for (scan, hint) in [
        (r#"true,"[[""7"",5]]""#, r#"both 7 and the string "7" as a key"#),
        (r#"true,"[[7,""5""]]""#, r#"both 5 and the string "5" as a value"#),
        (r#""[9,0]","[[7,5]]""#, "backwards"),
        (r#""[""table"",""t"",true]","[[7,5]]""#, "pairs"),
        (r#"true,"[[7,null]]""#, "nil"),
    ] {
        assert_has(&at(Level::Serializable, &["1,0,insert,7,5", &format!("2,1,scan,,{scan}")]), &["unknown", hint]);
    }
}

#[test]
fn the_order_of_rows_and_the_word_for_an_empty_cell_change_nothing() {
    let shuffled = "txn,client,call,return,f,key,value\n1,0,1,2,begin,NA,NA\n1,0,3,6,rollback,NA,NA\n\
                    1,0,3,3,insert,1,5\n2,0,10,11,select,1,NA\n";
    assert_eq!(told(check_file(shuffled, None)), "consistent");
}

#[test]
fn a_statement_that_may_be_cut_short_is_no_violation() {
    let text = "txn,call,return,f,key,value\n1,1,2,write,x,12\n2,3,4,read,y,\n2,5,6,read,x,1";
    assert_has(&told(check_file(text, None)), &["cut-file", "line 4"]);
    assert_has(&told(check_file(&format!("{text}\n"), None)), &["garbage-read"]);
}

#[test]
fn a_run_of_statements_is_checked_at_the_level_in_its_name() {
    let history = read(&table(&["1,0,insert,1,5", "1,0,commit"]));
    let mut options = Options::default();
    options.run.names.push("bookings-read-committed".into());
    let analysis = analyse(&history, &options, &Registry::default(), &Budget::default());
    assert_eq!(analysis.results[0].level, Some(Level::ReadCommitted));
}

/// A key-value store's table of rows `f,key,input,output` that follow one another in time.
fn store(rows: &[&str]) -> String {
    let timed = rows.iter().zip(0..).map(|(row, n)| format!("{},{},{},{row}\n", n % 2, 2 * n, 2 * n + 1));
    "client,call,return,f,key,input,output\n".to_owned() + &timed.collect::<String>()
}

#[test]
fn a_store_with_scans_is_an_ordered_map() {
    let with = |last: &str, level| {
        told(check_file(&store(&["put,b,1,", "put,d,2,", "delete,b,,true", "delete,c,,false", last]), level))
    };
    assert_eq!(with(r#"scan,,"[""a"",null]","{""d"":2}""#, None), "consistent");
    assert_has(&with(r#"scan,,"[""a"",""e""]",[]"#, None), &["G-single-realtime", "phantom", r#"key "d""#]);
    assert_has(&with(r#"scan,,"[""a"",""c""]","[[""b"",1]]""#, None), &["the delete by process 0 (line 4)"]);
    assert_eq!(with(r#"scan,,"[""a"",""e""]",[]"#, Some(Level::Sequential)), "consistent");
    assert_eq!(with("get,d,,2", Some(Level::Linearizable)), "consistent");
}

#[test]
fn ranges_that_leave_out_their_upper_end_get_a_hint() {
    let with = |scans: &[&str]| told(check_file(&store(&[&["put,1,7,", "put,3,8,"], scans].concat()), None));
    let half_open = r#"scan,,"[0,3]","[[1,7]]""#;
    assert_has(&with(&[half_open]), &["unknown", "keys-before"]);
    assert_eq!(with(&[r#"scan,,"[""keys-before"",0,3]","[[1,7]]""#]), "consistent");
    assert_has(&with(&[r#"scan,,"[""keys"",0,3]","[[1,7]]""#]), &["G-single-realtime"]);
    assert_has(&with(&[half_open, r#"scan,,"[0,1]","[[1,7]]""#]), &["G-single-realtime"]);
}
