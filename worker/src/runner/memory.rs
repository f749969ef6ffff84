//! How much memory there is, and how much a runner holds. Known on Linux only.

use std::fs;

/// What is assumed of a machine that does not say.
const FALLBACK_BYTES: u64 = 8 << 30;

/// The machine's memory, or its container's share.
pub(super) fn available() -> u64 {
    let machine = fs::read_to_string("/proc/meminfo").ok().map(|text| field(&text, "MemTotal:"));
    let container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .into_iter()
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    container.chain(machine).min().unwrap_or(FALLBACK_BYTES)
}

/// What a process and its descendants hold. Mapped files do not count: the kernel takes those
/// pages back when it needs them, and Polars maps whole inputs.
pub(super) fn held_by(pid: u32) -> u64 {
    let (mut bytes, mut pending) = (0, vec![pid]);
    while let Some(pid) = pending.pop() {
        bytes += held_by_alone(pid);
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            pending
                .extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
    }
    bytes
}

/// Far cheaper than [`held_by`], which opens a file per thread.
pub(super) fn held_by_alone(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    ["RssAnon:", "RssShmem:", "VmSwap:"].into_iter().map(|name| field(&status, name)).sum()
}

/// Reads a line such as `RssAnon:  1024 kB`.
fn field(text: &str, name: &str) -> u64 {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    value.and_then(|kibibytes| kibibytes.parse::<u64>().ok()).unwrap_or(0) << 10
}
