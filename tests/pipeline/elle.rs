//! Lines that were written for elle-cli.

use crate::sandbox::{Sandbox, operation};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let append = operation("txn", "[[:append 1 1]]", "[[:append 1 1]]");
    sandbox.write("good.edn", append.clone() + &operation("txn", "[[:r 1 nil]]", "[[:r 1 [1]]]"));
    sandbox.write("stale.edn", append + &operation("txn", "[[:r 1 nil]]", "[[:r 1 []]]"));
    sandbox
}

#[test]
fn options_for_plots_and_searches_are_named_once_and_ignored() {
    let options = "-s 1000 --plot-format svg --plot-timeout 5000 -b 65536";
    let ran = sandbox().run(&format!("check -m list-append -c serializable {options} --verbose stale.edn")).exits(0);
    assert_eq!(ran.json()[0]["verdict"], "consistent");
    ran.says("no effect here: --cycle-search-timeout, --plot-format, --plot-timeout, --max-plot-bytes");
}

#[test]
fn linearizable_transactions_are_strictly_serializable() {
    sandbox().run("check -m list-append -c linearizable good.edn").exits(0).says("strict-serializable");
    sandbox().run("check -c linearizable stale.edn").exits(1);
}

#[test]
fn an_anomaly_adds_the_weakest_level_that_forbids_it() {
    let sandbox = sandbox();
    assert_eq!(sandbox.run("check -c serializable -a G1a,G-single stale.edn -v").exits(0).json().len(), 1);
    sandbox.run("check -c serializable -a G-single-realtime stale.edn").exits(1).says("strong-snapshot-isolation");
    sandbox.run("check --consistency-models= -a G1 stale.edn").exits(0).says("read-committed");
    sandbox.run("check -a G9 stale.edn").exits(2).says("G9");
}

#[test]
fn the_directory_gets_the_evidence_and_keeps_what_else_it_holds() {
    let sandbox = sandbox();
    for _ in 0..2 {
        sandbox.run("check stale.edn --directory out").exits(1);
        sandbox.run("verify out").exits(0);
    }
    sandbox.write("used/manifest.json", "mine");
    sandbox.run("check stale.edn -d used").exits(1);
    sandbox.run("check stale.edn good.edn -d both").exits(1);
    for bundle in ["used/stale.edn.evidence", "both/stale.edn.evidence", "both/good.edn.evidence"] {
        sandbox.run(&format!("verify {bundle}")).exits(0);
    }
    assert_eq!(std::fs::read_to_string(sandbox.path("used/manifest.json")).unwrap(), "mine");
}

#[test]
fn a_bank_takes_its_total_and_its_overdrafts() {
    let sandbox = Sandbox::new();
    sandbox.write("bank.edn", operation("read", "nil", "{0 103, 1 -3}"));
    sandbox.run("check -m bank bank.edn").exits(1);
    sandbox.run("check -m bank -n bank.edn").exits(0);
    sandbox.run("check -m bank --allow-negative-balances --total-amount 100 bank.edn").exits(0);
    sandbox.run("check -m bank --allow-negative-balances --total-amount 99 bank.edn").exits(1);
}
