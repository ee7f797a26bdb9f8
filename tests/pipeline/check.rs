//! `check`, and what all commands share.

use std::io::Write;

use histsweep::internals::batch::tables::VerdictRow;
use sha2::{Digest, Sha256};

use crate::sandbox::{Ran, Sandbox, good, gzip, stale};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("good.edn", good());
    sandbox.write("stale.edn", stale());
    sandbox
}

#[test]
fn the_exit_code_is_the_verdict() {
    let sandbox = sandbox();
    sandbox.write("open.edn", "{:type :invoke, :process 0, :f :write, :value 1}\n");
    sandbox.write("cut.edn", &good()[..good().len() - 9]);
    sandbox.run("check good.edn").exits(0).says("consistent: good.edn");
    sandbox.run("check stale.edn").exits(1).says("violation");
    sandbox.run("check open.edn").exits(3).says("nothing-observed");
    sandbox.run("check cut.edn").exits(4).says("cut.edn: line 6");
    sandbox.run("check absent.edn").exits(4).says("absent.edn: No such file");
    sandbox.run("check .").exits(4).says("histsweep sweep");
}

#[test]
fn bad_options_are_usage_errors() {
    let sandbox = sandbox();
    let options =
        ["--model x", "--level x", "--initial {", "--timeout 0", "--max-memory much", "--jobs 0", "--format x"];
    for option in options {
        sandbox.run(&format!("check good.edn {option}")).exits(2);
    }
}

#[test]
fn json_has_the_columns_of_the_table_and_a_line_for_each_level() {
    let lines = sandbox().run("check stale.edn --json --level sequential,linearizable,sequential").exits(1).json();
    let rows: Vec<VerdictRow> = lines.into_iter().map(|line| serde_json::from_value(line).unwrap()).collect();
    assert_eq!(rows.iter().map(|row| row.level.unwrap().name()).collect::<Vec<_>>(), ["sequential", "linearizable"]);
    assert_eq!(rows[1].operations, 3);
}

#[test]
fn compressed_standard_input_is_read_and_hashed_as_stored() {
    for stored in [gzip(stale()), zstd::encode_all(stale().as_bytes(), 0).unwrap(), stale().into_bytes()] {
        let mut child = sandbox().command("check - --json").current_dir("/").spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stored.iter().for_each(|&byte| stdin.write_all(&[byte]).unwrap());
        drop(stdin);
        let expected: String = Sha256::digest(&stored).iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(1).json()[0]["sha256"], expected);
    }
}

#[test]
fn a_large_file_reads_the_same_on_two_threads() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    let noise = || format!(";{}\n", std::iter::repeat_with(|| random.alphanumeric()).take(1000).collect::<String>());
    let text = std::iter::repeat_with(noise).take(2000).map(|noise| noise + &good()).collect::<String>() + &stale();
    let packed = gzip(&text);
    let files = [(text.as_bytes(), 1), (&packed, 1), (&packed[..packed.len() - 4], 4), (&text.as_bytes()[1..], 4)];
    for (bytes, code) in files {
        sandbox.write("large.edn", bytes);
        let check = |jobs| sandbox.run(&format!("check large.edn --json --jobs {jobs}")).exits(code).json().remove(0);
        let (one, two) = (check(1), check(2));
        ["sha256", "operations", "message"].iter().for_each(|column| assert_eq!(one[column], two[column]));
    }
}

#[test]
fn a_stalled_pipe_times_out() {
    let sandbox = sandbox();
    let mut child = sandbox.spawn("check - --json --timeout 10ms");
    let _open = child.stdin.take();
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(3).json()[0]["reason"], "timeout");
}

#[test]
fn a_closed_pipe_leaves_the_exit_code_alone() {
    let sandbox = sandbox();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = Ran::from(sandbox.command("check stale.edn").stdout(writer).output().unwrap()).exits(1);
    assert_eq!(ran.stderr, "");
}

#[test]
fn a_bundle_overwrites_nothing_without_force_and_deletes_nothing_with_it() {
    let sandbox = sandbox();
    sandbox.write("bundle/mine.txt", "notes");
    sandbox.run("check stale.edn --bundle bundle").exits(2).says("--force");
    sandbox.run("check stale.edn --bundle bundle --force").exits(1);
    assert!(sandbox.path("bundle/mine.txt").exists() && sandbox.path("bundle/manifest.json").exists());
    sandbox.run("check good.edn --bundle new/bundle").exits(0);
    sandbox.run("verify new/bundle").exits(0);
}

#[test]
fn control_characters_in_a_name_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("store/a\x1b[2J.edn", stale());
    for command in ["check store/a\x1b[2J.edn", "plan store", "sweep store --out o\x1b[2J", "check b\x1b[2J"] {
        let ran = sandbox.run(command).says("\\u{1b}[2J");
        assert!(!ran.stdout.contains('\x1b') && !ran.stderr.contains('\x1b'), "{command}");
    }
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let sandbox = Sandbox::new();
    let script = sandbox.run("completions bash").exits(0).stdout;
    for command in ["sweep", "plan", "check", "merge", "completions"] {
        sandbox.run(&format!("{command} --help")).exits(0).says("Example");
        assert!(script.contains(command));
    }
    assert!(!script.contains(histsweep::internals::batch::sweep::worker::COMMAND));
}
