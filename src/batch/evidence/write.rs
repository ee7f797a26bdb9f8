//! Writes a bundle.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::files::{Files, Storage};
use crate::check::explain::{Case, DEFAULT_LIMIT, Hosts, LOG_WIDTH, Run, Scene};
use crate::check::outcome::Conclusion;
use crate::check::reduce;
use crate::kernel::bundle::{FORMAT_VERSION, MANIFEST, Manifest, Options, Part, Subject};
use crate::kernel::events::write::{Annotations, write_annotated_jsonl, write_counterexample};
use crate::kernel::verdict::{Proof, Verdict};

/// Writes the bundle's files into the existing, empty directory `dir`. The caller syncs and publishes it.
///
/// `sibling` is a bundle that was just written of the same history, whose operations this one can share.
pub fn write(case: Case, run: &Run, hosts: Hosts, dir: &Path, sibling: Option<&Path>) -> io::Result<()> {
    let conclusion = &case.result.outcome.conclusion;
    let verdict = conclusion.verdict();
    let (Some(level), Verdict::Consistent | Verdict::Violation) = (case.result.level, verdict) else {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("the verdict {verdict} has no evidence")));
    };
    let (mut scene, proof) = (Scene::of(case).in_run(run), proof(case));
    scene.whereabouts = scene.whereabouts.for_bundle(case.history, hosts);

    let mut files = Files::new(dir);
    let is_shared = match sibling {
        Some(sibling) => files.share(Part::Operations, sibling)?,
        None => false,
    };
    if !is_shared {
        files.put(Part::Operations, |out, storage| {
            let is_terse = storage == Storage::Compressed;
            let node_names = Some(&scene.whereabouts.node_names);
            let annotations = Annotations { times: &case.history.times, node_names, is_terse };
            write_annotated_jsonl(case.history, annotations, out)
        })?;
    }
    if let Some(reduction) = case.reduction {
        files.put(Part::Counterexample, |out, _| write_counterexample(&reduction.counterexample, case.history, out))?;
        files.put_json(Part::Derivation, &reduction.derivation)?;
    }
    if let Some((_, proof)) = proof {
        files.put_json(Part::Proof, proof)?;
    }
    if let Some(violation) = &scene.violation {
        files.put_json(Part::Finding, &violation.account)?;
    }
    if scene.whereabouts.run != Run::default() {
        files.put_json(Part::Run, &scene.whereabouts.run)?;
    }
    if let Some(script) = case.history.header.own_script() {
        files.put_plain(Part::Script, script.as_bytes())?;
    }
    files.put_plain(Part::Explanation, scene.text(LOG_WIDTH, DEFAULT_LIMIT).as_bytes())?;
    files.put_plain(Part::View, scene.page().as_bytes())?;

    let manifest = Manifest {
        format_version: FORMAT_VERSION,
        checker_version: crate::VERSION.to_owned(),
        source: case.source.to_owned(),
        source_sha256: case.sha256.to_owned(),
        options: Options::of(case.history, level),
        verdict,
        anomalies: reduce::anomalies(conclusion.findings(), case.reduction),
        proof_of: proof.map(|(subject, _)| subject),
        files: files.hashes,
    };
    File::create_new(dir.join(MANIFEST))?.write_all((serde_json::to_string_pretty(&manifest)? + "\n").as_bytes())
}

/// The counterexample's proof if it has one, since that is the smaller.
fn proof(case: Case<'_>) -> Option<(Subject, &Proof)> {
    let of_operations = match &case.result.outcome.conclusion {
        Conclusion::Consistent(proof) => proof.as_ref(),
        other => other.findings().iter().find_map(|finding| finding.proof.as_ref()),
    };
    let of_counterexample = case.reduction.and_then(|reduction| reduction.finding.proof.as_ref());
    Some(Subject::Counterexample).zip(of_counterexample).or(Some(Subject::Operations).zip(of_operations))
}
