//! Bundle entry IDs: `kind-processor-vendor-system-environment-arch`.

use crate::Target;

/// The kind and the target. Older compilers leave the environment out, dash and all, and the
/// architecture may hold dashes of its own (`gfx9-generic`, `gfx90a:xnack-`).
pub(super) fn split(id: &str) -> (&str, Target<'_>) {
    let (kind, target) = id.split_once('-').unwrap_or((id, ""));
    let mut dashes = target.match_indices('-').map(|(at, _)| at).skip(2);
    let names_gpu =
        |&at: &usize| ["gfx", "sm_"].iter().any(|start| target[at + 1..].starts_with(start));
    let (triple, arch) = match dashes.next().filter(names_gpu).or_else(|| dashes.next()) {
        Some(at) => (&target[..at], &target[at + 1..]),
        None => (target, ""),
    };
    (kind, Target::new(triple.trim_end_matches('-'), arch))
}
