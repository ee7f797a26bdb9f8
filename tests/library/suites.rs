//! Correct histories in the shapes of real suites' workloads. None may be called a violation or an error.

use crate::{analysis, answer, edn, serial};

const UNKNOWN: Option<&str> = None;

/// The suite's workload, a correct history of it, and the model that it must pass as.
const SHAPES: &[(&str, &str, Option<&str>)] = &[
    ("register", "write 1; cas [1 2]; read nil -> 2", Some("cas-register")),
    ("keyed register", "write [0 1]; cas [0 [1 2]]; read [0 nil] -> [0 2]", Some("cas-register")),
    ("set", "add 1; add 2; read nil -> #{1 2}", Some("g-set")),
    ("set read as a list", "init; add 1; final-read nil -> (1)", Some("g-set")),
    ("keyed set", "add [0 1]; read [0 nil] -> [0 [1]]", Some("g-set")),
    ("counter", "add 1; add -1; read nil -> 0; final-read nil -> 0", Some("counter")),
    ("bank", "transfer {:from 0 :to 1 :amount 2}; read nil -> {0 8, 1 2}", Some("bank")),
    ("bank read as a list", "transfer {:from 0 :to 1 :amount 2}; read nil -> [8 12]", Some("bank")),
    ("queue", "enqueue 1; dequeue nil -> 1; drain nil -> :exhausted", Some("queue")),
    ("queue drained to a list", "enqueue 1; enqueue 2; drain nil -> [2 1]", Some("queue")),
    ("ids", "generate nil -> 1; generate nil -> [\"n1\" 1]", Some("unique-ids")),
    ("lock", "acquire; release; acquire", Some("mutex")),
    ("long fork", "write [[:w 0 1]]; read [[:r 0 nil] [:r 1 nil]] -> [[:r 0 1] [:r 1 nil]]", Some("long-fork")),
    ("append", "init; txn; txn [[:append 1 1]]; txn [[:r 1 nil]] -> [[:r 1 [1]]]", Some("list-append")),
    ("wr", "txn [[:w 1 1]]; txn [[:r 1 nil]] -> [[:r 1 1]]", Some("rw-register")),
    ("increments", "txn [[:r 1 nil] [:w 1 nil]] -> [[:r 1 nil] [:w 1 1]]; txn nil -> [[:r 1 1]]", Some("rw-register")),
    (
        "yugabyte multi-key",
        "write [7 [[:w 0 3] [:w 1 3]]]; write [7 [[:w 0 3]]]; read [7 [[:r 0 nil]]] -> [7 [[:r 0 3]]]",
        Some("multi-register"),
    ),
    (
        "etcd register",
        "write [0 [nil 3]] -> [0 [1 3]]; cas [0 [nil [3 4]]] -> [0 [2 [3 4]]]; read [0 [nil nil]] -> [0 [2 4]]",
        Some("versioned-register"),
    ),
    (
        "hazelcast fenced lock",
        r#"acquire "a" -> {:client "n1" :fence 4 :uid "a"}; release "b" -> {:client "n1" :fence 0 :uid "b"}"#,
        Some("fenced-lock"),
    ),
    ("lock with owners", r#"acquire "A"; release "A"; acquire "B""#, Some("owned-lock")),
    ("lock with a token for each call", r#"acquire "a"; release "b"; acquire "c""#, UNKNOWN),
    ("cockroach monotonic", "add nil -> {:val 1 :sts 17N}; read nil -> [{:val 1 :sts 17N}]", UNKNOWN),
    ("crate versions", "write [0 1]; read [0 nil] -> [0 {:value 1 :_version 2}]", UNKNOWN),
    ("dgraph types", r#"write [nil "a" 3] -> ["0x1" "a" 3]; read ["0x1" "a" nil] -> ["0x1" "a" 3]"#, UNKNOWN),
    ("dgraph upsert", r#"upsert [0 nil] -> [0 "0x1"]; read [0 nil] -> [0 ["0x1"]]"#, UNKNOWN),
    ("dgraph delete", r#"upsert [0 nil]; delete [0 nil]; read [0 nil] -> [0 []]"#, UNKNOWN),
    ("dgraph sequential", "inc [0 nil] -> [0 1]; read [0 nil] -> [0 1]", UNKNOWN),
    ("fauna monotonic", r#"inc nil -> ["t1" 0]; read nil -> ["t2" 1]; read-at ["t1" nil] -> ["t1" 0]"#, UNKNOWN),
    ("fauna multimonotonic", r#"write {0 1}; read [0] -> {:ts "t" :registers {0 {:ts "t" :value 1}}}"#, UNKNOWN),
    ("fauna pages", "add [0 [1 2 3]]; read [0 nil] -> [0 [1 2 3]]", UNKNOWN),
    ("fauna internal", r#"reset; create-tabby-let 1 -> {:tabbies-0 [] :tabby "a" :tabbies-1 ["a"]}"#, UNKNOWN),
    ("tidb table", "create-table 1; insert [1 0]", UNKNOWN),
    ("tidb increments", "inc 1 -> {1 1}; read {1 nil} -> {1 1}", UNKNOWN),
    ("stolon ledger", "transfer [0 10 1]; transfer [0 -9 2]", UNKNOWN),
    ("mongodb transfer", "transfer {:from 0 :to 1 :amount 2}; partial-read nil -> {0 8}", UNKNOWN),
    ("chronos", "add-job {:name 1}; read nil -> [{:name 1 :node \"n1\"}]", UNKNOWN),
    ("causal", "read-init nil -> 0; write 1; read nil -> 1", UNKNOWN),
    ("etcd watch", "write 1; watch nil -> {:revision 2 :log [1]}; final-watch nil -> {:log [1]}", UNKNOWN),
    ("yugabyte defaults", "create-table; insert; read nil -> [{:dummy 1 :v 0}]; drop-table", UNKNOWN),
    ("counter that answers its adds", "add 2 -> 2; add 3 -> 5; read nil -> 5", UNKNOWN),
];

#[test]
fn each_shape_passes_as_its_model_or_is_unknown() {
    for &(name, operations, model) in SHAPES {
        let text = serial(operations);
        let analysis = analysis(&text, &Default::default());
        let result = &analysis.results[0];
        let expected = if model.is_some() { "consistent" } else { "unknown" };
        assert_eq!(result.verdict().name(), expected, "{name}: {:?}", result.outcome.conclusion);
        assert!(model.is_none() || model == analysis.model.as_deref(), "{name}: {:?}", analysis.model);
    }
}

#[test]
fn one_odd_read_among_others_is_still_a_violation() {
    assert_eq!(answer(&serial("write 1; read nil -> 1; read nil -> {:a 1}")), "violation");
    assert_eq!(answer(&serial("add 1; read nil -> [1 \"x\"]")), "violation");
    assert_eq!(answer(&serial("add 1; read nil -> \"x\"; read nil -> 1")), "violation");
}

#[test]
fn a_final_read_does_not_excuse_the_reads_before_it() {
    assert_eq!(answer(&serial("add 3; read nil -> 0; final-read nil -> 3")), "violation");
}

#[test]
fn a_queue_is_drained_in_each_way_that_suites_do_it() {
    let enqueued = "0 invoke enqueue 1; 0 ok enqueue 1; 0 invoke enqueue 2; 0 ok enqueue 2";
    let inside = |element| format!("1 invoke dequeue; 1 ok dequeue {element}");
    let completed = |element| format!("1 invoke drain; 1 ok dequeue {element}");
    for (delivered, expected) in [(2, "consistent"), (1, "violation")] {
        for drain in [
            format!("1 invoke drain; {}; {}; 1 ok drain :exhausted", inside(1), inside(delivered)),
            format!("{}; {}; 1 invoke drain; 1 ok drain :exhausted", completed(1), completed(delivered)),
            format!("{}; {}; 1 invoke drain; 1 fail drain :exhausted", inside(1), inside(delivered)),
        ] {
            assert_eq!(answer(&edn(&format!("{enqueued}; {drain}"))), expected, "{drain}");
        }
    }
    assert_eq!(answer(&edn(&format!("{enqueued}; 1 invoke dequeue; 1 fail dequeue :exhausted"))), "violation");
}

#[test]
fn transactions_recorded_as_completions_alone_have_no_real_time() {
    assert_eq!(answer(&edn("0 ok txn [[:append 1 1]]; 1 ok txn [[:r 1 nil]]")), "consistent");
    assert_eq!(answer(&edn("0 info txn [[:append 1 1]]; 1 ok txn [[:r 1 [1]]]")), "consistent");
    assert_eq!(answer(&edn("0 fail txn [[:append 1 1]]; 1 ok txn [[:r 1 [1]]]")), "violation");
}

#[test]
fn a_read_step_with_no_value_is_a_read_of_nil() {
    assert_eq!(answer(&serial("txn [[:r 1] [:append 1 1]]; txn [[:r 1]] -> [[:r 1 [1]]]")), "consistent");
    assert_eq!(answer(&serial("txn [[:append 1 1]]; txn [[:r 1]]")), "violation");
    assert_eq!(answer(&serial("txn [7 [[:w 1 1]]]; txn [7 [[:r 1]]] -> [7 [[:r 1 1]]]")), "consistent");
}

#[test]
fn transactions_need_no_function() {
    let without_f = |operations| serial(operations).replace(":f :txn ", "");
    assert_eq!(answer(&without_f("txn [[:append 1 1]]; txn []; txn [[:r 1]] -> [[:r 1 [1]]]")), "consistent");
    assert_eq!(answer(&without_f("txn [[:append 1 1]]; txn []; txn [[:r 1]] -> [[:r 1 []]]")), "violation");
}

#[test]
fn a_completion_may_reorder_the_steps_of_different_keys_only() {
    let reordered = "0 invoke txn [[:w 1 5] [:r 2 nil]]; 0 ok txn [[:r 2 nil] [:w 1 5]]";
    assert_eq!(answer(&edn(&format!("{reordered}; 1 invoke txn [[:r 1 nil]]; 1 ok txn [[:r 1 5]]"))), "consistent");
    // Reordering hides no write, so a pending transaction cannot explain a value that nobody wrote.
    let garbage = "2 invoke txn [[:w 3 1]]; 1 invoke txn [[:r 1 nil]]; 1 ok txn [[:r 1 6]]";
    assert_eq!(answer(&edn(&format!("{reordered}; {garbage}"))), "violation");
    let same_key = serial("txn [[:w 1 5] [:r 1 nil]] -> [[:r 1 nil] [:w 1 5]]");
    assert!(histsweep::format::read(&mut same_key.as_bytes(), "", None, &Default::default()).is_err());
}

#[test]
fn a_pending_transaction_whose_writes_are_unknown_may_explain_any_value() {
    let reads = "1 invoke txn [[:w 1 2]]; 1 ok txn [[:w 1 2]]; 1 invoke txn [[:r 1 nil] [:w 2 nil]]; 1 ok txn [[:r 1 7] [:w 2 1]]";
    assert_eq!(answer(&edn(reads)), "violation");
    assert_eq!(answer(&edn(&format!("0 invoke txn [[:w 1 nil]]; {reads}"))), "pending-operations");
}
