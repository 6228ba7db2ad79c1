//! Which real images fit which devices, and what damage does.

use offload_plugin_api::{ErrorKind, Image};

use crate::rig::{KERNELS, Rig, cubin, fatbin, load, ptx, rig};

const CUDA_13_PORTABLE: &[u8] = include_bytes!("../fixtures/cuda13-sm_90.cubin");
const CUDA_13_EXACT: &[u8] = include_bytes!("../fixtures/cuda13-sm_90a.cubin");

fn runs_on(rig: &Rig, image: &[u8]) -> Vec<u32> {
    assert!(offload_plugin_cuda::plugin().recognizes(Image::new(image)));
    [75, 86, 90, 100, 103, 120].into_iter().filter(|&arch| rig.fit(arch, image) > 0).collect()
}

#[test]
fn an_image_fits_the_devices_that_can_run_it() {
    let Some(rig) = rig() else { return };
    for (arch, as_cubin, as_ptx) in [
        ("sm_80", &[86][..], &[86, 90, 100, 103, 120][..]),
        ("sm_90", &[90], &[90, 100, 103, 120]),
        ("sm_90a", &[90], &[90]),
        ("sm_100", &[100, 103], &[100, 103, 120]),
        ("sm_100f", &[100, 103], &[100, 103]),
        ("sm_100a", &[100], &[100]),
        ("sm_120", &[120], &[120]),
    ] {
        assert_eq!(runs_on(&rig, &cubin(arch, KERNELS)), as_cubin, "{arch} cubin");
        assert_eq!(runs_on(&rig, &ptx(arch, KERNELS)), as_ptx, "{arch} PTX");
        for (kind, expected) in [("elf", as_cubin), ("ptx", as_ptx)] {
            let image = fatbin("--compress-all", &[(kind, arch)], KERNELS);
            assert_eq!(runs_on(&rig, &image), expected, "{arch} {kind} in a fat binary");
        }
    }
    assert_eq!(runs_on(&rig, CUDA_13_PORTABLE), [90]);
    assert_eq!(runs_on(&rig, &ptx("debug, sm_120", "")), [120]);
}

#[test]
fn machine_code_and_newer_versions_rank_higher() {
    let Some(rig) = rig() else { return };
    let rising = [ptx("sm_75", ""), ptx("sm_90", ""), cubin("sm_90", ""), cubin("sm_90a", "")];
    let fits = rising.map(|image| rig.fit(90, &image));
    assert!(fits[0] > 0 && fits.is_sorted_by(|a, b| a < b), "{fits:?}");
    assert_eq!([CUDA_13_PORTABLE, CUDA_13_EXACT].map(|image| rig.fit(90, image)), fits[2..]);
    let both = fatbin("--compress=true", &[("ptx", "sm_75"), ("elf", "sm_90")], KERNELS);
    assert_eq!((rig.fit(90, &both), rig.fit(86, &both) > 0), (fits[2], true));
}

#[test]
fn the_bytes_count_and_not_the_label() {
    let Some(rig) = rig() else { return };
    let fit = |bytes: &[u8], arch| {
        rig.plugin.image_fit(0, Image::new(bytes).with_target(c"nvptx64-nvidia-cuda", arch))
    };
    assert!(fit(&cubin("sm_90", ""), c"sm_75") > 0);
    assert_eq!(fit(&cubin("sm_75", ""), c"sm_90"), 0);
    let error = load(&rig.open(0), &cubin("sm_75", "")).err().unwrap();
    assert_eq!(error.to_string(), "the sm_75 cubin cannot run on sm_90");
}

#[test]
fn other_code_is_not_recognized() {
    let Some(_) = rig() else { return };
    let host = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    for bytes in [&host[..], b"", b"BC\xC0\xDE", b"int main;", b".version 8.0\n.entry sm_90", b"/*"]
    {
        assert!(!offload_plugin_cuda::plugin().recognizes(Image::new(bytes)));
    }
}

#[test]
fn variables_are_read_without_a_load() {
    let Some(rig) = rig() else { return };
    let read = |image: &[u8], name| {
        rig.plugin.read_global(Image::new(image), name).map_err(|error| error.kind())
    };
    let fat = fatbin("--compress=true", &[("ptx", "sm_75"), ("elf", "sm_100f")], KERNELS);
    for image in [cubin("sm_90", KERNELS), cubin("sm_120", KERNELS), fat] {
        assert_eq!(read(&image, c"counter"), Ok(42u64.to_le_bytes().into()));
        assert_eq!(read(&image, c"zeroed"), Ok(vec![0; 12]));
        assert_eq!(read(&image, c"mixed"), Err(ErrorKind::NotFound));
    }
    assert_eq!(read(&ptx("sm_90", KERNELS), c"counter"), Err(ErrorKind::Unsupported));
}

#[test]
fn an_image_that_is_cut_short_never_reaches_the_driver() {
    let Some(rig) = rig() else { return };
    let device = rig.open(0);
    for image in [cubin("sm_90", KERNELS), fatbin("--compress=false", &[("elf", "sm_90")], KERNELS)]
    {
        load(&device, &image).unwrap();
        for length in 0..image.len() {
            let kind = load(&device, &image[..length]).err().map(|error| error.kind());
            assert_eq!(kind, Some(ErrorKind::InvalidImage), "{length} of {}", image.len());
        }
    }
    let error = load(&device, &ptx("sm_90", "\0.global .u32 lost;")).err().unwrap();
    assert!(error.to_string().contains("goes on after a NUL at byte"), "{error}");
}

#[test]
fn no_damaged_byte_causes_a_panic() {
    let Some(rig) = rig() else { return };
    let fat = fatbin("--compress=false", &[("ptx", "sm_90a"), ("elf", "sm_90")], KERNELS);
    // No such damage makes them fit an sm_75, so a load judges them and stops short of the driver.
    let device = rig.open(2);
    for mut image in [CUDA_13_EXACT.to_vec(), fat] {
        for at in 0..image.len() {
            let original = std::mem::replace(&mut image[at], if at % 3 == 0 { 0 } else { 0xFF });
            if let Err(error) = rig.plugin.read_global(Image::new(&image), c"counter") {
                assert_ne!(error.kind(), ErrorKind::Other, "byte {at}: {error}");
            }
            let error = load(&device, &image).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::InvalidImage, "byte {at}: {error}");
            image[at] = original;
        }
    }
}
