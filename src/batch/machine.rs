//! What this machine, or its container, has room for.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::batch::pipeline::Settings;
use crate::kernel::budget::{Exhausted, Limits};

/// How often the time and memory of a check that has not answered are looked at.
pub const WATCH_INTERVAL: Duration = Duration::from_millis(20);

/// How long past its timeout a check may run before it is killed. One that stops by itself gives a more informative
/// row.
const GRACE: Duration = Duration::from_millis(500);

/// A worker's own code, stacks and buffers.
const OVERHEAD: u64 = 32 << 20;
const LEAST_BUDGET: u64 = 32 << 20;

/// The default settings, with the memory budget lowered until `jobs` workers at their ceilings fit.
pub fn default_settings(jobs: usize) -> Settings {
    let mut settings = Settings::default();
    if let Some(memory) = Memory::of_machine() {
        settings.limits.max_memory = settings.limits.max_memory.min(budget_for(memory.total, jobs));
    }
    settings
}

/// The default settings for a history that has the machine to itself, and so may use the memory that is free.
pub fn settings_when_alone() -> Settings {
    let mut settings = Settings::default();
    if let Some(memory) = Memory::of_machine() {
        // What others hold just now may soon be given back, so a busy machine does not lower the usual budget.
        let usual = settings.limits.max_memory.min(budget_for(memory.total, 1));
        settings.limits.max_memory = usual.max(budget_for(memory.free, 1));
    }
    settings
}

/// The limits for a process that checks a history at this many levels, each with its own timeout.
pub fn for_levels(limits: Limits, levels: usize) -> Limits {
    Limits { timeout: limits.timeout.saturating_mul(levels.max(1) as u32), ..limits }
}

/// Fails if a process that began a check at `since` must be stopped.
pub fn within_limits(process: u32, limits: Limits, since: Instant) -> Result<(), Exhausted> {
    if resident(process) > Some(ceiling(limits.max_memory)) {
        return Err(Exhausted::Memory);
    }
    if since.elapsed() > limits.timeout.saturating_add(GRACE) { Err(Exhausted::Time) } else { Ok(()) }
}

/// The size of a stack that cannot overflow before [`within_limits`] fails, or as much of that as the system allows.
pub fn deep_stack(limits: Limits, threads: usize) -> usize {
    /// What a stack can grow by between two looks at the memory.
    const MARGIN: u64 = 256 << 20;
    /// Under a limit on address space, all stacks together take at most one part in this many.
    const SHARE: u64 = 4;
    let wanted = ceiling(limits.max_memory).saturating_add(MARGIN);
    let of_machine = Memory::of_machine().map_or(Limits::default().max_memory, |memory| memory.total);
    let caps = [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current);
    let allowed = caps.map(|cap| cap / SHARE / threads as u64).fold(of_machine, u64::min);
    usize::try_from(wanted.min(allowed)).unwrap_or(usize::MAX / 2)
}

/// Whether an idle process holds so much memory that its next check would be short of its budget.
pub(crate) fn is_bloated(process: u32, limits: Limits) -> bool {
    resident(process) > Some(ceiling(limits.max_memory) / 5)
}

/// The resident size at which a worker is killed. Engines count only their large structures, hence the margin.
fn ceiling(budget: u64) -> u64 {
    budget.saturating_add(budget / 4).saturating_add(OVERHEAD)
}

/// A fifth of the memory is left to the driver and the system.
fn budget_for(memory: u64, jobs: usize) -> u64 {
    let ceiling = memory / 5 * 4 / jobs as u64;
    (ceiling.saturating_sub(OVERHEAD) / 5 * 4).max(LEAST_BUDGET)
}

/// In bytes, and no more than this process's container may have.
#[derive(Debug, PartialEq, Eq)]
struct Memory {
    total: u64,
    /// With the caches that the system would give up.
    free: u64,
}

impl Memory {
    fn of_machine() -> Option<Memory> {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Memory::parse(&fs::read_to_string("/proc/meminfo").ok()?, cgroup_limit(&groups, Path::new("/sys/fs/cgroup")))
    }

    fn parse(meminfo: &str, limit: Option<u64>) -> Option<Memory> {
        let bytes = |name: &str| {
            let line = meminfo.lines().find_map(|line| line.strip_prefix(name))?;
            let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
            Some((kibibytes << 10).min(limit.unwrap_or(u64::MAX)))
        };
        Some(Memory { total: bytes("MemTotal:")?, free: bytes("MemAvailable:").unwrap_or(0) })
    }
}

/// The least limit on this process's control group or any above it, in either version of the hierarchy.
fn cgroup_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

/// The bytes that a process has in memory, where the system tells.
fn resident(process: u32) -> Option<u64> {
    let pages: u64 = fs::read_to_string(format!("/proc/{process}/statm")).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// Makes a write past the system's limit on file size fail with an error, as on a full disk. By default it would kill
/// the process.
pub(crate) fn report_oversized_files() -> std::io::Result<()> {
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::<AtomicBool>::default()).map(drop)
}

/// Raises the limit on open files as far as is allowed. If that fails, the old limit may still be enough.
pub(crate) fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceilings_of_all_jobs_fit_the_memory() {
        for (memory, jobs) in [(512 << 20, 2), (4 << 30, 16), (64 << 30, 128)] {
            assert!(ceiling(budget_for(memory, jobs)) * jobs as u64 <= memory / 5 * 4);
        }
    }

    #[test]
    fn a_container_has_no_more_free_than_its_limit() {
        let meminfo = "MemTotal:  8000 kB\nMemFree:  100 kB\nMemAvailable:  6000 kB\n";
        assert_eq!(Memory::parse(meminfo, None), Some(Memory { total: 8000 << 10, free: 6000 << 10 }));
        assert_eq!(Memory::parse(meminfo, Some(1000)), Some(Memory { total: 1000, free: 1000 }));
    }

    #[test]
    fn the_tightest_control_group_counts() {
        let mount = tempfile::tempdir().unwrap();
        fs::create_dir_all(mount.path().join("pod/job")).unwrap();
        fs::create_dir_all(mount.path().join("memory")).unwrap();
        fs::write(mount.path().join("pod/job/memory.max"), "max\n").unwrap();
        fs::write(mount.path().join("pod/memory.max"), "1000\n").unwrap();
        fs::write(mount.path().join("memory/memory.limit_in_bytes"), "700\n").unwrap();
        assert_eq!(cgroup_limit("0::/pod/job\n", mount.path()), Some(1000));
        assert_eq!(cgroup_limit("5:cpu:/x\n4:memory:/docker/hidden\n", mount.path()), Some(700));
        assert_eq!(cgroup_limit("0::/\n", mount.path()), None);
    }
}
