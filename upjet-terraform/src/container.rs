//! The memory limit of the container that we run in.

use std::{fs, path::Path};

/// cgroup v1 writes "no limit" as a number near the largest.
const UNLIMITED: u64 = 1 << 60;

/// The tightest memory limit on this process, in bytes.
pub(crate) fn memory_limit() -> Option<u64> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    limit_under(Path::new("/sys/fs/cgroup"), &memberships)
}

/// A container may see its own group as the root, so every ancestor of the named one is tried.
fn limit_under(root: &Path, memberships: &str) -> Option<u64> {
    let limit_of = |membership: &str| {
        let (_, rest) = membership.split_once(':')?;
        let (hierarchy, file, group) = match rest.split_once(':')? {
            ("", group) => (root.to_owned(), "memory.max", group),
            ("memory", group) => (root.join("memory"), "memory.limit_in_bytes", group),
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups
            .filter_map(|group| fs::read_to_string(hierarchy.join(group).join(file)).ok())
            .filter_map(|text| text.trim().parse::<u64>().ok())
            .min()
    };
    let limits = memberships.lines().filter_map(limit_of);
    limits.filter(|limit| *limit < UNLIMITED).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_of_either_cgroup_version_counts() {
        for (files, memberships, want) in [
            (&[("memory.max", "512\n")][..], "0::/\n", Some(512)),
            (&[("memory.max", "max\n")], "0::/\n", None),
            (
                &[("pod/memory.max", "256"), ("pod/app/memory.max", "max")],
                "0::/pod/app",
                Some(256),
            ),
            (
                &[("memory/memory.limit_in_bytes", "128")],
                "3:cpu:/\n4:memory:/seen/by/the/host",
                Some(128),
            ),
            (
                &[("memory/memory.limit_in_bytes", "9223372036854771712")],
                "4:memory:/",
                None,
            ),
        ] {
            let root = tempfile::tempdir().unwrap();
            for (file, content) in files {
                let path = root.path().join(file);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, content).unwrap();
            }
            assert_eq!(limit_under(root.path(), memberships), want, "{files:?}");
        }
    }
}
