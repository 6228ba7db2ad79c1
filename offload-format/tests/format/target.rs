use offload_format::{ImageKind, Target};

/// `best_first` must fit in strictly falling order, and `never` not at all. `ir:` marks an image
/// that still has to be compiled.
#[track_caller]
fn check(triple: &str, device: &str, best_first: &str, never: &str) {
    let fit = |image: &str| {
        let (kind, arch) = image
            .strip_prefix("ir:")
            .map_or((ImageKind::OBJECT, image), |arch| (ImageKind::BITCODE, arch));
        Target::new(triple, arch).fit(kind, Target::new(triple, device))
    };
    let scores: Vec<_> = best_first.split_whitespace().map(fit).chain([Some(0)]).collect();
    assert!(scores.is_sorted_by(|a, b| a > b), "{device}: {best_first}: {scores:?}");
    for image in never.split_whitespace() {
        assert_eq!(fit(image), None, "{image} on {device}");
    }
}

#[test]
fn nvidia() {
    let on = |device, best_first, never| check("nvptx64-nvidia-cuda", device, best_first, never);
    on(
        "sm_89",
        "sm_89 sm_86 sm_80 ir:sm_89 ir:compute_80 ir:sm_52 generic sm_87",
        "sm_75 sm_90 ir:sm_90 sm_ sm_8 sm_89x gfx90a",
    );
    on("sm_90", "sm_90a sm_90 ir:sm_90a ir:sm_90 ir:sm_89", "sm_89 sm_100 sm_99999999");
    on("sm_100", "sm_100a sm_100f sm_100 ir:sm_90", "sm_90a ir:sm_90a sm_103f");
    on("sm_103", "sm_103a sm_103f sm_103 sm_100f sm_100 ir:sm_100f", "sm_100a ir:sm_100a sm_101f");
    on("sm_101", "sm_101f ir:sm_100 sm_100", "sm_100f");
    on("sm_121", "sm_121a sm_120f sm_120 ir:sm_100", "sm_120a sm_100f ir:sm_100f sm_100");
    on("", "generic", "sm_80");
}

#[test]
fn amd() {
    let on = |device, best_first, never| check("amdgcn-amd-amdhsa", device, best_first, never);
    on(
        "gfx942:sramecc+:xnack-",
        "gfx942:xnack-:sramecc+ gfx942:xnack- gfx942 gfx9-4-generic:xnack- gfx9-4-generic ir:gfx942 generic",
        "gfx942:xnack+ gfx942:sramecc- gfx9-4-generic:xnack+ gfx9-generic gfx950 ir:gfx90a gfx942:xnack gfx942:xnack-:xnack- gfx942:new+",
    );
    on("gfx90a", "gfx90a", "gfx90a:xnack+ gfx90a:xnack- gfx9-generic gfx9-4-generic");
    on("gfx906:xnack+", "gfx906 gfx9-generic:xnack+", "gfx900");
    on("gfx1012", "gfx10-1-generic", "gfx10-3-generic");
    on("gfx1036", "gfx10-3-generic", "gfx10-1-generic gfx1030");
    on("gfx1151", "gfx11-generic", "gfx12-generic");
    on("gfx1201", "gfx12-generic", "gfx11-generic");
    on("gfx1250", "gfx1250", "gfx12-generic");
}

#[test]
fn other_processors() {
    check("x86_64-pc-linux-gnu", "znver4", "znver4 ir:znver4 generic ir:", "skylake");
    check("x86_64-pc-linux-gnu", "", "generic ir:generic skylake", "");
}

#[test]
fn triples_agree_in_processor_and_system() {
    let fits = |image, device| {
        Target::new(image, "").fit(ImageKind::OBJECT, Target::new(device, "")).is_some()
    };
    for image in ["x86_64-pc-linux-gnu", "x86_64-linux-gnu", "amd64-unknown-linux", "x86_64"] {
        assert!(fits(image, "x86_64-unknown-linux-gnu"), "{image}");
    }
    for image in ["", "aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc", "nvptx64-nvidia-cuda"]
    {
        assert!(!fits(image, "x86_64-unknown-linux-gnu"), "{image}");
    }
    assert!(fits("nvptx64--", "nvptx64-nvidia-cuda"));
    assert!(!fits("nvptx-nvidia-cuda", "nvptx64-nvidia-cuda"));
    assert!(!fits("amdgcn-amd-amdpal", "amdgcn-amd-amdhsa"));
}
