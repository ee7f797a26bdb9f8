//! A comparison as text, Markdown and JUnit XML.

use crate::support::{Desk, HOSTILE, expected, runs, with};

fn every_class() -> Desk {
    let desk = Desk::new();
    let both = |test, before, after| [runs(3, "1.9", test, before), runs(3, "1.10", test, after)];
    let tests = [
        both("append", "pass", "G2-item"),
        both("bank", "G0", "pass"),
        both("clock", "G1c", "G1c"),
        both("delete", "pass", "timeout"),
        both("empty", "pass", "pass"),
        both("seeded", "G0", "G0").map(expected),
    ];
    desk.results("results", tests.into_iter().flatten());
    desk
}

#[test]
fn every_class_in_every_notation() {
    let desk = every_class();
    for notation in ["text", "markdown", "junit"] {
        let printed = desk.run(&format!("compare results --format {notation}")).says(1, "").out;
        insta::assert_snapshot!(notation, printed);
    }
}

#[test]
fn hostile_text_stays_text() {
    let desk = Desk::new();
    let hostile = |version: &str, result| {
        with(runs(1, &format!("{version}{HOSTILE}"), HOSTILE, result), |row| {
            (row.path, row.database) = (HOSTILE.into(), Some("www.example.org http://example.org".into()));
        })
    };
    desk.results("results", [hostile("1", "pass"), hostile("2", "G0")]);
    let print = |notation| desk.run(&format!("compare results --format {notation}"));
    let [text, markdown, junit] = ["text", "markdown", "junit"].map(|notation| print(notation).out);
    assert!([&text, &markdown, &junit].iter().all(|printed| !printed.contains('\u{1b}')));
    assert!(["<", " `", "[a]", "www.", "http://"].iter().all(|markup| !markdown.contains(markup)), "{markdown}");
    let mut table = markdown.lines().filter(|line| line.starts_with('|'));
    assert!(table.all(|line| line.replace("\\|", "").matches('|').count() == 5), "{markdown}");
    assert!(["<img", "]]>", " & ", "\u{ffff}"].iter().all(|markup| !junit.contains(markup)), "{junit}");
    assert_eq!(print("json").json()["comparisons"][0]["groups"][0]["labels"]["test"], HOSTILE);
}
