//! Compiles a function that counts in steps, into memory from jit-mm.

mod compile;

fn main() {
    let mut module = compile::new_module();
    let (function, ..) = compile::counter(&mut module, 5, None);
    // SAFETY: `counter` made a function of this type.
    let next: extern "C" fn() -> u32 =
        unsafe { std::mem::transmute(module.get_finalized_function(function)) };
    println!("{} {} {}", next(), next(), next());
}
