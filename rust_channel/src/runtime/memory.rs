//! Allocation that fails with an error, where the system would overcommit and then kill the process.

use std::fs::read_to_string;
use std::path::Path;

use sysinfo::System;

use crate::error::{Error, Result};

/// Smaller requests are not checked, because querying the system would take longer than using them.
const MIN_CHECKED_BYTES: f64 = 64e6;

/// Return `Error::OutOfMemory`, naming `description`, if `size_bytes` exceeds the available memory.
pub fn check_available_memory(size_bytes: f64, description: &str) -> Result<()> {
    if size_bytes < MIN_CHECKED_BYTES {
        return Ok(());
    }
    let root = Path::new("/");
    let limits = [
        (read_system_headroom(), "on this machine"),
        (read_cgroup_headroom(root), "to this job or container"),
        (read_ulimit_headroom(root), "under this process's ulimit"),
    ];
    match limits.into_iter().filter_map(|(headroom, scope)| Some((headroom?, scope))).min() {
        Some((headroom, scope)) if size_bytes > headroom as f64 => Err(Error::OutOfMemory(format!(
            "{description} would need {:.2} GB of memory, but {:.2} GB is available {scope}",
            size_bytes / 1e9,
            headroom as f64 / 1e9
        ))),
        _ => Ok(()),
    }
}

/// Return the bytes that a request may use under one limit, or `None` if the limit is unknown.
///
/// A running process always has some memory, so zero is a failed measurement: sysinfo reports it whenever
/// its system call fails. The total is then the only reliable bound.
fn select_headroom(available_bytes: u64, total_bytes: u64) -> Option<u64> {
    [available_bytes, total_bytes].into_iter().find(|&bytes| bytes > 0)
}

fn read_system_headroom() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    select_headroom(system.available_memory(), system.total_memory())
}

/// The file names of one version of Linux's control groups.
struct CgroupFiles {
    mount: &'static str,
    limit: &'static str,
    /// The keys in `memory.stat` of the memory that the kernel cannot reclaim, unlike the page cache.
    usage_keys: [&'static str; 2],
}

const CGROUP_V1: CgroupFiles = CgroupFiles {
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage_keys: ["total_rss", "total_shmem"],
};
const CGROUP_V2: CgroupFiles =
    CgroupFiles { mount: "sys/fs/cgroup", limit: "memory.max", usage_keys: ["anon", "shmem"] };

impl CgroupFiles {
    fn read_headroom(&self, directory: &Path) -> Option<u64> {
        let limit: u64 = read_to_string(directory.join(self.limit)).ok()?.trim().parse().ok()?;
        let stat = read_to_string(directory.join("memory.stat")).unwrap_or_default();
        let usage = self.usage_keys.iter().filter_map(|key| parse_field(&stat, key)).sum();
        select_headroom(limit.saturating_sub(usage), limit)
    }
}

/// Return the minimum over this process's control group and its ancestors, which Slurm and systemd limit.
fn read_cgroup_headroom(root: &Path) -> Option<u64> {
    let read_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let files = match controllers {
            "" => CGROUP_V2,
            _ if controllers.split(',').any(|name| name == "memory") => CGROUP_V1,
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| files.read_headroom(&root.join(files.mount).join(group))).min()
    };
    read_to_string(root.join("proc/self/cgroup")).ok()?.lines().filter_map(read_hierarchy).min()
}

/// Return the minimum under `ulimit -v` (RLIMIT_AS) and `ulimit -d` (RLIMIT_DATA).
fn read_ulimit_headroom(root: &Path) -> Option<u64> {
    let limits = read_to_string(root.join("proc/self/limits")).ok()?;
    let status = read_to_string(root.join("proc/self/status")).ok()?;
    let read_limit = |(limit_key, usage_key)| {
        let limit = parse_field(&limits, limit_key)?;
        select_headroom(limit.saturating_sub(1024 * parse_field(&status, usage_key)?), limit)
    };
    [("Max address space", "VmSize:"), ("Max data size", "VmData:")].into_iter().filter_map(read_limit).min()
}

/// Parse the first value on the line that starts with `key`. A word such as "unlimited" gives `None`.
fn parse_field(text: &str, key: &str) -> Option<u64> {
    let mut suffixes = text.lines().filter_map(|line| line.strip_prefix(key));
    suffixes.find(|suffix| suffix.starts_with(char::is_whitespace))?.split_whitespace().next()?.parse().ok()
}

/// Allocate an array of `shape`, filled with `value`. An error message names `description`.
#[inline(always)]
pub fn allocate_filled<T: Clone>(value: T, shape: &[usize], description: &str) -> Result<Vec<T>> {
    let len = shape.iter().fold(1usize, |len, &axis_len| len.saturating_mul(axis_len));
    check_available_memory(len as f64 * size_of::<T>() as f64, description)?;
    let mut values = Vec::new();
    let to_error = |_| Error::OutOfMemory(format!("could not allocate memory for {description}"));
    values.try_reserve_exact(len).map_err(to_error)?;
    values.resize(len, value);
    Ok(values)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Call `read` on a temporary root directory that contains `files`.
    fn read_mock_root(name: &str, read: fn(&Path) -> Option<u64>, files: &[(&str, &str)]) -> Option<u64> {
        let root = std::env::temp_dir().join(format!("popa-{name}-{}", std::process::id()));
        for (path, text) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        let headroom = read(&root);
        fs::remove_dir_all(root).unwrap();
        headroom
    }

    #[test]
    fn zero_available_memory_falls_back_to_the_total() {
        assert_eq!(select_headroom(3, 16), Some(3));
        assert_eq!(select_headroom(0, 16), Some(16));
        assert_eq!(select_headroom(0, 0), None);
        let files = [("proc/self/cgroup", "0::/\n"), ("sys/fs/cgroup/memory.max", "0\n")];
        assert_eq!(read_mock_root("zero", read_cgroup_headroom, &files), None);
    }

    #[test]
    fn parent_cgroup_limit_applies_and_excludes_the_page_cache() {
        let files = [
            ("proc/self/cgroup", "0::/slurm/job_7/step_batch\n"),
            ("sys/fs/cgroup/slurm/memory.max", "9000\n"),
            ("sys/fs/cgroup/slurm/job_7/memory.max", "1000\n"),
            ("sys/fs/cgroup/slurm/job_7/memory.stat", "anon_thp 7\nanon 300\nfile 600\nshmem 50\n"),
            ("sys/fs/cgroup/slurm/job_7/step_batch/memory.max", "max\n"),
        ];
        assert_eq!(read_mock_root("v2", read_cgroup_headroom, &files), Some(650));
    }

    #[test]
    fn container_cgroup_is_read_at_the_mount_root() {
        let files = [
            ("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 400\n"),
            ("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "5\n"),
        ];
        assert_eq!(read_mock_root("v1", read_cgroup_headroom, &files), Some(600));
    }

    #[test]
    fn soft_ulimit_applies() {
        let limits = "Max data size  unlimited  unlimited\nMax address space  5000  9000  bytes\n";
        let files = [("proc/self/limits", limits), ("proc/self/status", "VmSize:\t 2 kB\nVmData:\t 1 kB\n")];
        assert_eq!(read_mock_root("ulimit", read_ulimit_headroom, &files), Some(5000 - 2048));
    }
}
