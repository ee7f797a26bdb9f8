//! Tar and zip files.

use std::io::{Cursor, Write};

use histsweep::internals::kernel::verdict::Verdict;

use crate::discovery::untidy_store;
use crate::sandbox::{RUN, Sandbox, good, gzip, stale};

pub fn tar(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.as_ref().len() as u64);
        tar.append_data(&mut header, path.as_ref(), bytes.as_ref()).unwrap();
    }
    tar.into_inner().unwrap()
}

pub fn zip(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in files {
        zip.start_file(path.as_ref(), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn an_archive_gives_the_rows_of_its_folder() {
    let (files, rows) = untidy_store();
    let zstd = zstd::encode_all(&*tar(&files), 0).unwrap();
    let xz = liblzma::encode_all(&*tar(&files), 1).unwrap();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&tar(&files)).unwrap();
    let from_windows: Vec<_> = files.iter().map(|(path, bytes)| (path.replace('/', "\\"), bytes)).collect();
    for (name, bytes) in [
        ("a.tar", tar(&files)),
        ("a.tgz", gzip(tar(&files))),
        ("a.tar.zst", zstd),
        ("a.tar.xz", xz),
        ("a.Tar.BZ2", bzip2.finish().unwrap()),
        ("a.zip", zip(&files)),
        ("A.ZIP", zip(&from_windows)),
        ("artifact.zip/a.tgz", zip(&[("a.tgz", gzip(tar(&files)))])),
        ("artifact.zip/a.tar", zip(&[("a.tar", tar(&files))])),
        ("artifact.tgz/a.zip", gzip(tar(&[("a.zip", zip(&files))]))),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(format!("store/{}", name.split('/').next().unwrap()), bytes);
        assert_eq!(sandbox.sweep(""), (4, 0));
        assert_eq!(sandbox.verdicts(), rows.iter().map(|row| format!("{name}/{row}")).collect::<Vec<_>>());
        assert_eq!(sandbox.row(&format!("{RUN}/history.edn")).recorded_verdict, Some(Verdict::Violation));
        assert_eq!(sandbox.sweep("--prune"), (0, 4));
    }
}

#[test]
fn only_the_changed_members_are_checked_again() {
    let sandbox = Sandbox::new();
    sandbox.write("store/a.tar.gz", gzip(tar(&[("a.edn", good()), ("b.edn", good()), ("c.edn", good())])));
    sandbox.sweep("");
    sandbox.write("store/a.tar.gz", gzip(tar(&[("b.edn", stale()), ("a.edn", good())])));
    assert_eq!(sandbox.sweep("--prune"), (1, 1));
    assert_eq!(sandbox.verdicts(), ["a.tar.gz/a.edn consistent", "a.tar.gz/b.edn violation"]);
}

#[test]
fn a_truncated_archive_keeps_its_whole_members_and_never_checks_a_partial_one() {
    let whole = tar(&[("a.edn", good()), ("b.edn", stale())]);
    let sandbox = Sandbox::new();
    // This cut leaves the writes of the second history, which are consistent by themselves.
    sandbox.write("store/a.tar", &whole[..3 * 512 + stale().find("{:type :invoke, :process 0, :f :read").unwrap()]);
    sandbox.write("store/b.zip", "PK, and no more");
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), ["a.tar error", "a.tar/a.edn consistent", "b.zip error"]);
    sandbox.write("store/a.tar", whole);
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), ["a.tar/a.edn consistent", "a.tar/b.edn violation", "b.zip error"]);
}

#[test]
fn a_member_past_the_limit_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("store/a.zip", zip(&[("big.edn", good() + &" ".repeat(2 << 20)), ("small.edn", good())]));
    sandbox.sweep("--max-decompressed 1MiB");
    assert_eq!(sandbox.verdicts(), ["a.zip/big.edn error", "a.zip/small.edn consistent"]);
}

#[test]
fn a_member_cannot_pose_as_a_file_outside_its_archive() {
    let sandbox = Sandbox::with_store(1);
    sandbox.write("store/a.zip", zip(&[("../0000.edn", good()), ("/rooted.edn", good())]));
    sandbox.sweep("");
    assert_eq!(
        sandbox.verdicts(),
        ["0000.edn violation", "a.zip/%2E%2E/0000.edn consistent", "a.zip/rooted.edn consistent"]
    );
}

#[test]
fn a_hard_link_in_a_tar_file_has_the_bytes_of_its_target() {
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(stale().len() as u64);
    tar.append_data(&mut header, "t/latest/history.edn", stale().as_bytes()).unwrap();
    header.set_size(0);
    header.set_entry_type(tar::EntryType::Link);
    tar.append_link(&mut header, format!("t/{RUN}/history.edn"), "t/latest/history.edn").unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("store/a.tgz", gzip(tar.into_inner().unwrap()));
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), [format!("a.tgz/t/{RUN}/history.edn violation")]);
}

#[test]
fn a_log_whose_events_begin_late_is_a_history_also_when_broken() {
    let log = "INFO starting up\n".repeat(10_000) + "INFO jepsen.util - 0\t:ok\t:write\t1\n";
    let sandbox = Sandbox::new();
    sandbox.write("store/a.tar", tar(&[("late.log", &log)]));
    sandbox.write("store/late.log", &log);
    sandbox.sweep("");
    assert_eq!(sandbox.verdicts(), ["a.tar/late.log error", "late.log error"]);
}

#[test]
fn an_archive_that_is_not_opened_is_an_error_and_never_only_a_count() {
    let files = [("history.txt", "0\t:invoke\t:read\tnil\n0\t:ok\t:read\t1\n")];
    let sandbox = Sandbox::new();
    sandbox.write("store/a.7z", b"7z\xbc\xaf\x27\x1c");
    sandbox.write("store/artifact", zip(&files));
    sandbox.write("store/b.gz", gzip(tar(&files)));
    sandbox.write("store/c.zip", zip(&[("d.zip", zip(&[("e.zip", zip(&files))])), ("f.gz", gzip(tar(&files)))]));
    sandbox.write("store/library.jar", zip(&files));
    sandbox.write(format!("store/t/{RUN}/history.edn.lz4"), b"\x04\x22\x4d\x18");
    sandbox.sweep("");
    let paths = ["a.7z", "artifact", "b.gz", "c.zip/d.zip/e.zip", "c.zip/f.gz", &format!("t/{RUN}/history.edn.lz4")];
    assert_eq!(sandbox.verdicts(), paths.map(|path| format!("{path} error")));
    assert!(sandbox.row("b.gz").message.unwrap().contains("tar"));
}

#[test]
fn the_archives_inside_one_share_its_limit() {
    let inner = gzip(tar(&[("a.edn", good() + &" ".repeat(600 << 10))]));
    let sandbox = Sandbox::new();
    sandbox.write("store/all.zip", zip(&[("1.tgz", &inner), ("2.tgz", &inner)]));
    sandbox.sweep("--max-decompressed 1MiB");
    assert_eq!(sandbox.verdicts(), ["all.zip/1.tgz/a.edn consistent", "all.zip/2.tgz error"]);
}
