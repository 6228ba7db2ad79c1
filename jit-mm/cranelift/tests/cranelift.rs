//! Real Cranelift, running from our memory.

#[path = "../examples/counter/compile.rs"]
mod compile;

use compile::{counter, new_module};
use cranelift_jit::JITModule;
use cranelift_module::FuncId;

fn function(module: &JITModule, id: FuncId) -> extern "C" fn() -> u32 {
    // SAFETY: `counter` makes functions of this type.
    unsafe { std::mem::transmute(module.get_finalized_function(id)) }
}

fn maps() -> String {
    std::fs::read_to_string("/proc/self/maps").unwrap()
}

fn permissions(address: *const u8) -> String {
    let matching = |line: &str| {
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap());
        (start..end).contains(&address.addr()).then_some(fields.next()?.to_owned())
    };
    maps().lines().find_map(matching).unwrap()
}

#[test]
fn a_module_grows_after_it_is_finalized() {
    let mut module = new_module();
    let (first, ..) = counter(&mut module, 5, None);
    assert_eq!(function(&module, first)(), 5);
    let (second, constant, variable) = counter(&mut module, 100, Some(first));
    assert_eq!(function(&module, second)(), 110);
    assert_eq!(function(&module, first)(), 15);

    let [constant, variable] = [constant, variable].map(|id| module.get_finalized_data(id).0);
    let addresses = [module.get_finalized_function(second), constant, variable];
    assert_eq!(addresses.map(permissions), ["r-xp", "r--p", "rw-p"]);
    // SAFETY: its functions are not called again.
    unsafe { module.free_memory() };
}

#[test]
fn functions_outlive_their_modules_and_share_mappings() {
    let compile = |step| {
        let mut module = new_module();
        let (id, ..) = counter(&mut module, step, None);
        function(&module, id)
    };
    let functions: Vec<_> = (0..500).map(compile).collect();
    assert!(functions.iter().map(|function| function()).eq(0..500));
    assert!(maps().lines().count() < 200);
}
