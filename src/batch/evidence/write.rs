//! Writes a bundle.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::check::explain::{Case, DEFAULT_LIMIT, Scene};
use crate::check::format;
use crate::check::reduce;
use crate::kernel::bundle::{FORMAT_VERSION, MANIFEST, Manifest, Options, Part, Subject};
use crate::kernel::printable::hexadecimal;
use crate::kernel::verdict::{Conclusion, Proof, Verdict};

const EXPLANATION_WIDTH: usize = 100;

/// Writes the bundle's files into the existing, empty directory `dir`. The caller syncs and publishes it.
pub fn write(case: Case, dir: &Path) -> io::Result<()> {
    let conclusion = &case.result.outcome.conclusion;
    let verdict = conclusion.verdict();
    let (Some(level), Verdict::Consistent | Verdict::Violation) = (case.result.level, verdict) else {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("the verdict {verdict} has no evidence")));
    };
    let (scene, proof) = (Scene::of(case), proof(case));

    let mut parts = Parts { dir, hashes: BTreeMap::new() };
    parts.put(Part::Operations, |out| format::write_jsonl(case.history, out))?;
    if let Some(reduction) = case.reduction {
        parts.put(Part::Counterexample, |out| format::write_jsonl(&reduction.counterexample, out))?;
        parts.put_json(Part::Derivation, &reduction.derivation)?;
    }
    if let Some((_, proof)) = proof {
        parts.put_json(Part::Proof, proof)?;
    }
    if let Some(violation) = &scene.violation {
        parts.put_json(Part::Finding, &violation.account)?;
    }
    parts.put(Part::Explanation, |out| out.write_all(scene.text(EXPLANATION_WIDTH, DEFAULT_LIMIT).as_bytes()))?;
    parts.put(Part::View, |out| out.write_all(scene.page().as_bytes()))?;

    let manifest = Manifest {
        format_version: FORMAT_VERSION,
        checker_version: crate::VERSION.to_owned(),
        source: case.source.to_owned(),
        source_sha256: case.sha256.to_owned(),
        options: Options::of(case.history, level),
        verdict,
        anomalies: reduce::anomalies(conclusion.findings(), case.reduction),
        proof_of: proof.map(|(subject, _)| subject),
        files: parts.hashes,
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

/// The files written so far.
struct Parts<'a> {
    dir: &'a Path,
    hashes: BTreeMap<Part, String>,
}

impl Parts<'_> {
    fn put(&mut self, part: Part, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let mut out = HashedFile { file: File::create_new(self.dir.join(part.name()))?, hasher: Sha256::new() };
        fill(&mut out)?;
        self.hashes.insert(part, hexadecimal(&out.hasher.finalize()));
        Ok(())
    }

    fn put_json(&mut self, part: Part, value: &impl serde::Serialize) -> io::Result<()> {
        let text = serde_json::to_string(value)? + "\n";
        self.put(part, |out| out.write_all(text.as_bytes()))
    }
}

/// Hashes as it writes, so that a large history is never held as text.
struct HashedFile {
    file: File,
    hasher: Sha256,
}

impl Write for HashedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
