//! Recognises a history after its archive has moved.
//!
//! `/old/runs/a/history.edn` and `/new/runs/a/history.edn` are the same history if they have the same bytes and the
//! same path below the input, and their versions and start times do not differ.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use jiff::Timestamp;
use smallvec::SmallVec;

/// Where a history is, and what its place says of its run.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// The whole path.
    pub path: &'a str,
    /// The part below its input. Results of format version 1 do not always tell.
    pub relative: Option<&'a str>,
    /// Its version and start.
    pub run: RunMark,
}

/// What tells two runs apart even if their paths below the input and their bytes agree.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunMark {
    /// A hash, since a sweep holds one of these for every history.
    version: Option<u64>,
    start_microsecond: Option<i64>,
}

impl RunMark {
    /// The mark of a run with this version label and start time.
    pub fn new(version: Option<&str>, started_at: Option<Timestamp>) -> RunMark {
        RunMark {
            version: version.map(|version| FixedState::default().hash_one(version)),
            start_microsecond: started_at.map(Timestamp::as_microsecond),
        }
    }

    fn contradicts(self, other: RunMark) -> bool {
        self.version.zip(other.version).is_some_and(|(own, other)| own != other)
            || self.start_microsecond.zip(other.start_microsecond).is_some_and(|(own, other)| own != other)
    }
}

impl Place<'_> {
    /// Whether a history at `other` with the same bytes is this one.
    ///
    /// The two inputs need not be at the same depth, as with `runs` and `runs/etcd`. It is enough that each whole path
    /// ends in the other's relative path.
    pub fn agrees_with(&self, other: &Place) -> bool {
        let ends_in = |path: &str, relative: Option<&str>| {
            relative.is_none_or(|relative| path.strip_suffix(relative).is_some_and(|above| above.ends_with('/')))
        };
        // Compare the relative paths first: below a link, the whole path need not end in the relative one.
        let is_alike = self.relative == other.relative
            || (ends_in(self.path, other.relative) && ends_in(other.path, self.relative));
        is_alike && self.relative.or(other.relative).is_some() && !self.run.contradicts(other.run)
    }
}

/// Finds, among many places, those that may agree with a given one. `K` is whatever else must be equal.
pub struct Directory<'a, K> {
    by_relative: HashMap<(K, &'a str), SmallVec<[usize; 1]>>,
}

impl<K> Default for Directory<'_, K> {
    fn default() -> Self {
        Directory { by_relative: HashMap::default() }
    }
}

impl<'a, K: Copy + Eq + Hash> Directory<'a, K> {
    /// Files `number` under a path below an input.
    pub fn add(&mut self, key: K, relative: &'a str, number: usize) {
        self.by_relative.entry((key, relative)).or_default().push(number);
    }

    /// The numbers whose path below the input is that of `place`, or an ending of its whole path.
    pub fn candidates(&self, key: K, place: Place<'a>) -> SmallVec<[usize; 2]> {
        let endings = place.path.match_indices('/').map(|(slash, _)| &place.path[slash + 1..]);
        let mut numbers = SmallVec::new();
        for relative in endings.filter(|&ending| Some(ending) != place.relative).chain(place.relative) {
            numbers.extend(self.by_relative.get(&(key, relative)).into_iter().flatten().copied());
        }
        numbers
    }
}

/// A history that has rows.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The whole path.
    pub path: String,
    /// The part below its input, if that is known.
    pub relative: Option<String>,
    /// Of its bytes, if they were read through.
    pub sha256: Option<String>,
    /// Its version and start.
    pub run: RunMark,
}

impl Identity {
    /// Where it is.
    pub fn place(&self) -> Place<'_> {
        Place { path: &self.path, relative: self.relative.as_deref(), run: self.run }
    }
}

/// For each of `histories`, the earliest of them that it repeats. `may_repeat` can rule out a pair by their numbers.
pub fn repeats(histories: &[&Identity], may_repeat: impl Fn(usize, usize) -> bool) -> Vec<Option<usize>> {
    let mut directory = Directory::default();
    for (number, history) in histories.iter().enumerate() {
        if let Some(relative) = &history.relative {
            directory.add(history.sha256.as_deref(), relative, number);
        }
    }
    let mut repeated: Vec<Option<usize>> = vec![None; histories.len()];
    for (number, history) in histories.iter().enumerate() {
        for other in directory.candidates(history.sha256.as_deref(), history.place()) {
            let (earlier, later) = (number.min(other), number.max(other));
            if earlier < later && may_repeat(earlier, later) && history.place().agrees_with(&histories[other].place()) {
                repeated[later] = Some(repeated[later].map_or(earlier, |first| first.min(earlier)));
            }
        }
    }
    repeated
}
