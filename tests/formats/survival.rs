//! What must hold of any bytes at all. The mutation test and the fuzzer both check it.

use histsweep::internals::check::analysis::{self, Options};
use histsweep::internals::check::format::{self, Format};
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::verdict::Reason;
use histsweep::{History, Registry};

/// Says whether `bytes` are a history. If so, it must get a sound verdict, and the same one once written and read back.
pub fn survives(bytes: &[u8], format: Option<Format>, registry: &Registry) -> bool {
    let budget = || Budget::start(Limits { max_states: Some(20_000), ..Limits::default() });
    let Ok((history, _)) = format::read(&mut &*bytes, "", format, &budget()) else { return false };
    let mut written = Vec::new();
    format::write_jsonl(&history, &mut written).unwrap();
    let shown = || format!("{}\nwritten as\n{}", String::from_utf8_lossy(bytes), String::from_utf8_lossy(&written));
    let (copy, _) =
        format::read(&mut &*written, "", None, &budget()).unwrap_or_else(|error| panic!("{error} in\n{}", shown()));
    let verdict = |mut history: History| {
        // The copy ends its last line, so only the original could be doubted for that.
        history.gaps.unended_line = None;
        let result = analysis::analyse(&history, &Options::default(), registry, &budget()).results.remove(0);
        match &result.outcome.conclusion {
            Conclusion::Unknown(why) if why.reason == Reason::InternalError => {
                panic!("{why} in\n{}", shown())
            }
            Conclusion::Unknown(why) if why.reason == Reason::States => None,
            other => Some(other.verdict()),
        }
    };
    if let (Some(first), Some(second)) = (verdict(history), verdict(copy)) {
        assert_eq!(first, second, "{}", shown());
    }
    true
}
