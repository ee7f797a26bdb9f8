//! The models of whole stores in `examples/models`.

use super::outcome;

/// The verdict of operations that run one after another. A row that begins with `?` timed out.
fn in_sequence(source: &str, rows: &[&str]) -> String {
    let mut table = "call\treturn\tf\tkey\tinput\toutput\n".to_owned();
    for (nth, row) in rows.iter().enumerate() {
        let returned = if row.starts_with('?') { String::new() } else { (2 * nth + 1).to_string() };
        table += &format!("{}\t{returned}\t{}\n", 2 * nth, row.trim_start_matches('?').replace('|', "\t"));
    }
    outcome(source, &table)
}

/// After `before`, the operation `legal` passes and each of `illegal` is a violation.
fn assert_only(source: &str, before: &[&str], legal: &str, illegal: &[&str]) {
    assert_eq!(in_sequence(source, &[before, &[legal]].concat()), "consistent", "{legal}");
    for last in illegal {
        assert_eq!(in_sequence(source, &[before, &[last]].concat()), "violation", "{last}");
    }
}

#[test]
fn the_log_numbers_its_entries_and_refuses_a_stale_append() {
    let log = include_str!("../../examples/models/log.star");
    let before = [r#"append||{"value":7}|1"#, r#"?append||{"value":8}|"#, "last|||[2,8]"];
    assert_only(log, &before, "read||[1,5]|[[1,7],[2,8]]", &["read||[1,5]|[[1,7]]", "last|||[1,7]"]);
    let stale = r#"append||{"value":9,"expect":1}|"#;
    let current = r#"append||{"value":9,"expect":2}|"#;
    assert_only(log, &before, &format!("{stale}false"), &[&format!("{stale}3"), &format!("{current}false")]);
}

#[test]
fn the_map_scans_across_keys() {
    let map = include_str!("../../examples/models/ordered_map.star");
    let before = ["put|3|30|", "put|1|10|", "put|2|20|", "delete|2||true"];
    assert_only(map, &before, "scan||[1,3]|[[1,10],[3,30]]", &["scan||[1,3]|[[1,10]]", "get|2||20", "delete|2||true"]);
}

#[test]
fn the_object_store_learns_the_etag_of_a_put_that_timed_out() {
    let store = include_str!("../../examples/models/object_store.star");
    let before =
        [r#"put|o|{"body":1,"if_none_match":"*"}|a"#, r#"?put|o|{"body":2}|"#, r#"get|o||{"body":2,"etag":"b"}"#];
    let illegal = [
        r#"put|o|{"body":3,"if_match":"a"}|c"#,
        r#"put|o|{"body":3,"if_match":"b"}|false"#,
        r#"put|o|{"body":3,"if_none_match":"*"}|c"#,
        r#"get|o||{"body":2,"etag":"c"}"#,
        "get|o||",
    ];
    assert_only(store, &before, r#"put|o|{"body":3,"if_match":"b"}|c"#, &illegal);
}
