//! Calling a function whose arguments are known only at run time.

use std::ffi::c_void;

use offload_plugin_api::ArgKind;

#[cfg(target_arch = "x86_64")]
const INTEGER_REGISTERS: usize = 6;
#[cfg(target_arch = "aarch64")]
const INTEGER_REGISTERS: usize = 8;
const FLOAT_REGISTERS: usize = 8;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("the host plugin needs Linux on x86-64 or aarch64");

#[repr(C)]
#[derive(Default)]
struct Registers {
    floats: [u64; FLOAT_REGISTERS],
    integers: [u64; INTEGER_REGISTERS],
}

/// # Safety
/// `function` has the C calling convention, takes these arguments and does not unwind.
#[inline]
pub unsafe fn call(function: *mut c_void, args: &[u64], kinds: Option<&[ArgKind]>) {
    let mut registers = Registers::default();
    let mut spilled = Vec::new();
    let stack = match kinds {
        None => {
            for (index, register) in registers.integers.iter_mut().enumerate() {
                *register = args.get(index).copied().unwrap_or(0);
            }
            args.get(INTEGER_REGISTERS..).unwrap_or_default()
        }
        Some(kinds) => {
            let mut integers = registers.integers.iter_mut();
            let mut floats = registers.floats.iter_mut();
            for (&arg, &kind) in args.iter().zip(kinds) {
                match if kind == ArgKind::Integer { integers.next() } else { floats.next() } {
                    Some(register) => *register = arg,
                    None => spilled.push(arg),
                }
            }
            &spilled[..]
        }
    };
    // SAFETY: the function takes these arguments, which now lie where the ABI has them.
    unsafe { trampoline(function, &registers, stack.as_ptr(), stack.len()) }
}

/// Pushes `count` words, loads the argument registers and calls. Its unwind table lets debuggers
/// and profilers see past it.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn trampoline(
    function: *mut c_void,
    registers: &Registers,
    stack: *const u64,
    count: usize,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov r11, rdi",
        "mov r10, rsi",
        // The stack must be 16-aligned at the call.
        "test cl, 1",
        "jz 3f",
        "push rax",
        "2:",
        "push qword ptr [rdx + 8 * rcx - 8]",
        "dec rcx",
        "3:",
        "test rcx, rcx",
        "jnz 2b",
        "movq xmm0, qword ptr [r10]",
        "movq xmm1, qword ptr [r10 + 8]",
        "movq xmm2, qword ptr [r10 + 16]",
        "movq xmm3, qword ptr [r10 + 24]",
        "movq xmm4, qword ptr [r10 + 32]",
        "movq xmm5, qword ptr [r10 + 40]",
        "movq xmm6, qword ptr [r10 + 48]",
        "movq xmm7, qword ptr [r10 + 56]",
        "mov rdi, [r10 + 64]",
        "mov rsi, [r10 + 72]",
        "mov rdx, [r10 + 80]",
        "mov rcx, [r10 + 88]",
        "mov r8, [r10 + 96]",
        "mov r9, [r10 + 104]",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn trampoline(
    function: *mut c_void,
    registers: &Registers,
    stack: *const u64,
    count: usize,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x16, x0",
        "mov x17, x1",
        // The stack must stay 16-aligned.
        "add x9, x3, #1",
        "and x9, x9, #~1",
        "sub sp, sp, x9, lsl #3",
        "cbz x3, 3f",
        "2:",
        "sub x3, x3, #1",
        "ldr x9, [x2, x3, lsl #3]",
        "str x9, [sp, x3, lsl #3]",
        "cbnz x3, 2b",
        "3:",
        "ldp d0, d1, [x17]",
        "ldp d2, d3, [x17, #16]",
        "ldp d4, d5, [x17, #32]",
        "ldp d6, d7, [x17, #48]",
        "ldp x0, x1, [x17, #64]",
        "ldp x2, x3, [x17, #80]",
        "ldp x4, x5, [x17, #96]",
        "ldp x6, x7, [x17, #112]",
        "blr x16",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        "ret",
        ".cfi_endproc",
    )
}
