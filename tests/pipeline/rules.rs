//! A script with `check(ops)`, through every command.

use histsweep::internals::batch::tables::{AnomalyRow, VerdictRow};
use histsweep::{Level, Verdict};
use sha2::{Digest, Sha256};

use crate::sandbox::{Sandbox, operation};

const TICKETS: &str = r#"
def check(ops):
    found, holders = [], {}
    for op in ops:
        if op.output in holders:
            found.append(violation("sold-twice", [holders[op.output], op], "Ticket %d was sold twice." % op.output))
        if op.output > 100:
            found.append(violation("no-such-seat", [op], "There is no seat %d." % op.output))
        if op.output == 0:
            found.append(unknown("ticket 0 may be any"))
        holders[op.output] = op
    return found
"#;

const PIPELINE: &str = "inputs = ['store']\nout = 'out'\nmodel = 'tickets.star'\nevidence = 'all'
fail_on = ['new', 'unknown', 'error']\n[[known]]\nanomaly = 'sold-twice'\nticket = 'BOX-1'";

fn sales(seats: &[u32]) -> String {
    seats.iter().map(|seat| operation("buy", "nil", &seat.to_string())).collect()
}

fn box_office() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tickets.star", TICKETS);
    sandbox.write("nightly.toml", PIPELINE);
    sandbox.write("store/good.edn", sales(&[1, 2]));
    sandbox.write("store/twice.edn", sales(&[1, 2, 3, 1, 2]));
    sandbox
}

#[test]
fn a_rule_is_checked_shown_reduced_and_verified() {
    let sandbox = box_office();
    let check = "check store/twice.edn --model tickets.star";
    sandbox
        .run(&format!("{check} --bundle b"))
        .exits(1)
        .says("violation (sold-twice)")
        .says("Ticket 1 was sold twice.");
    sandbox.run("show b").exits(1).says("sold-twice in 2 of 5 operations");
    sandbox.run("verify b").exits(0).says("violation as tickets.star, invariant");
    sandbox.run("replay b").exits(0);
    sandbox.run("check b/counterexample.jsonl").exits(1);
    sandbox.run(&format!("{check} --level linearizable")).exits(2).says("invariant");

    // The rule is run again, so a bundle cannot claim what it does not report.
    let read = |name: &str| std::fs::read_to_string(sandbox.path("b").join(name)).unwrap();
    let (proof, mut manifest) =
        (read("proof.json"), serde_json::from_str::<serde_json::Value>(&read("manifest.json")).unwrap());
    let forged = proof.replace("[0,3]", "[0,2]");
    manifest["files"]["proof.json"] =
        Sha256::digest(&forged).iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
    sandbox.write("b/proof.json", forged);
    sandbox.write("b/manifest.json", manifest.to_string());
    sandbox.run("verify b").exits(1).says("the rule does not report sold-twice");
}

#[test]
fn a_rules_findings_are_ticketed_and_hide_nothing() {
    let sandbox = box_office();
    let sweep = "sweep --pipeline nightly.toml";
    sandbox.run(sweep).exits(0).says("Known bug BOX-1: 1 history");
    let row: VerdictRow = sandbox.row("twice.edn");
    assert_eq!((row.level, row.rest, row.verified), (Some(Level::Invariant), Some(Verdict::Consistent), true));
    sandbox.run(sweep).exits(0).says("0 checked, 2 reused");

    sandbox.write("store/twice.edn", sales(&[1, 1, 0]));
    sandbox.run(sweep).exits(1).says("ticket 0 may be any");
    sandbox.write("store/twice.edn", sales(&[1, 1, 500]));
    sandbox.run(sweep).exits(1).says("no-such-seat: tickets.star buy");
    assert!(sandbox.table::<AnomalyRow>("out").iter().all(|finding| finding.evidence.is_some()));
    sandbox.run("verify out/evidence").exits(0).says("3 of 3 bundles verified");

    sandbox.write("tickets.star", TICKETS.replace("> 100", "> 1000"));
    sandbox.run(sweep).exits(0).says("2 checked, 0 reused");
}
