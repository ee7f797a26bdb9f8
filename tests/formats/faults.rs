//! Which faults the events of real nemeses leave in force.

use histsweep::internals::check::faults::Faults;
use histsweep::internals::kernel::history::History;

use crate::{jsonl, read};

/// The faults in force at each `.` of `script`, whose other words are functions that the nemesis logs twice.
fn active(script: &str) -> Vec<String> {
    let event = |word: &str| match word {
        "." => "{:type :invoke :process 0 :f :read} {:type :ok :process 0 :f :read}\n".to_owned(),
        _ => {
            let f = word.split_once('/').map_or(format!(":{word}"), |(role, f)| format!("[:{role} :{f}]"));
            format!("{{:type :info :process :nemesis :f {f}}}\n").repeat(2)
        }
    };
    during_each(&read(script.split(' ').map(event).collect::<String>()).unwrap())
}

fn during_each(history: &History) -> Vec<String> {
    let faults = Faults::of(history);
    history.ops.iter().map(|op| faults.during([op].into_iter()).join(" ")).collect()
}

#[test]
fn each_suite_begins_and_ends_its_faults_in_its_own_words() {
    for (script, expected) in [
        ("start . stop . start .", &["start", "", "start"][..]),
        ("start .", &["start"]),
        (
            "kill . start . start-partition . stop-partition start stop-partition .",
            &["kill", "", "start-partition", ""],
        ),
        ("start-partition stop-partition resume start reset-clock .", &[""]),
        ("kill start-partition . start . stop .", &["kill start-partition", "start-partition", ""]),
        ("kill-kv kill-pd . start-kv . start-pd .", &["kill-kv kill-pd", "kill-pd", ""]),
        ("stop-tserver . start-tserver start-master .", &["stop-tserver", ""]),
        ("stop-mongos . start-mongos . stop-mongos .", &["stop-mongos", "", "stop-mongos"]),
        ("start-shuffle . stop-shuffle stop-shuffle .", &["start-shuffle", ""]),
        ("pause-kv pause-db . resume-kv . resume .", &["pause-kv pause-db", "pause-db", ""]),
        ("bump-clock check-clock-offsets strobe-clock . reset-clock .", &["bump-clock strobe-clock", ""]),
        ("bump kill check-offsets . reset .", &["bump kill", "kill"]),
        ("partition-ring kill . heal-network . restart .", &["partition-ring kill", "kill", ""]),
        ("a/kill b/kill . a/start . b/start .", &["a-kill b-kill", "b-kill", ""]),
        ("parts/start skews/start parts/stop . skews/stop .", &["skews-start", ""]),
        ("truncate-log .", &["truncate-log"]),
    ] {
        assert_eq!(active(script), expected, "{script}");
    }
}

#[test]
fn a_bare_start_is_named_after_its_value_and_not_its_hosts() {
    for (value, name) in [
        (r#"[:isolated {"secret-host" #{"n2"}}]"#, "start-partition"),
        (r#""Cut off {:secret-host #{:n2}}""#, "start-partition"),
        (r#"{"secret-host" [:paused "db"]}"#, "start-pause"),
    ] {
        let events = [(":nemesis", "info", "start", "nil"), ("0", "invoke", "read", "nil"), ("0", "ok", "read", "nil")];
        let events = [&events[..], &[(":nemesis", "info", "start", value)]].concat();
        let edn = events
            .iter()
            .map(|(process, kind, f, value)| format!("{{:process {process} :type :{kind} :f :{f} :value {value}}}\n"));
        let text = events.iter().map(|(process, kind, f, value)| format!("{process}\t:{kind}\t:{f}\t{value}\n"));
        for file in [edn.collect::<String>(), text.collect()] {
            let history = read(file).unwrap();
            assert_eq!(during_each(&history), [name]);
            assert!(!jsonl(&history).contains("secret"));
        }
    }
}

#[test]
fn a_host_in_the_function_is_left_out() {
    for (f, name) in [
        (r#"[:kill "secret.corp"]"#, "kill"),
        (r#"[:start-partition "secret" "n2"]"#, "start-partition"),
        (r#"["secret1" :pause]"#, "pause"),
        (r#"{:kill "secret"}"#, "kill"),
        (r#""kill node secret""#, "kill-node"),
        (":isolate-secret-3", "isolate"),
        (":secret.corp", "fault"),
    ] {
        let history = read(format!("{{:process :nemesis :type :info :f {f}}} {{:process 0 :type :invoke}}")).unwrap();
        assert_eq!(during_each(&history), [name]);
        assert!(!jsonl(&history).contains("secret"));
    }
}
