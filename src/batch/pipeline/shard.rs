//! Splits the histories of a sweep among machines.

use std::fmt;
use std::str::FromStr;

use crate::batch::archive::digest;

/// More shards than this is a typing mistake.
const MAX_SHARDS: u32 = 100_000;

/// One of `count` parts, numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard {
    /// How many parts there are.
    pub count: u32,
    /// Which this is.
    pub index: u32,
}

impl Shard {
    /// Whether the history at `path` is in this shard. It depends on the path alone, so adding histories moves none.
    pub fn holds(self, path: &str) -> bool {
        digest(&[path.as_bytes()]) % u64::from(self.count) + 1 == u64::from(self.index)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let parse = || {
            let (index, count) = text.split_once('/')?;
            Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? })
        };
        let valid = |shard: &Shard| (1..=shard.count).contains(&shard.index) && shard.count <= MAX_SHARDS;
        parse().filter(valid).ok_or(format!("give I/N with I from 1 to N and N at most {MAX_SHARDS}, such as 3/8"))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}
