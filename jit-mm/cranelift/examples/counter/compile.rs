use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{DataDescription, DataId, FuncId, Module, default_libcall_names};
use jit_mm_cranelift::MemoryProvider;

pub fn new_module() -> JITModule {
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.memory_provider(Box::new(MemoryProvider::new()));
    JITModule::new(builder)
}

/// Defines a `fn() -> u32` that adds the constant `step` to a variable, and returns that plus
/// the result of `then`. Returns the function, the constant and the variable.
pub fn counter(
    module: &mut JITModule,
    step: u32,
    then: Option<FuncId>,
) -> (FuncId, DataId, DataId) {
    let [constant, variable] = [(false, step), (true, 0)].map(|(is_writable, value)| {
        let id = module.declare_anonymous_data(is_writable, false).unwrap();
        let mut description = DataDescription::new();
        description.define(value.to_ne_bytes().into());
        description.set_align(4);
        module.define_data(id, &description).unwrap();
        id
    });
    let mut context = module.make_context();
    context.func.signature.returns.push(AbiParam::new(I32));
    let function = module.declare_anonymous_function(&context.func.signature).unwrap();
    let data = [constant, variable].map(|id| module.declare_data_in_func(id, &mut context.func));
    let then = then.map(|id| module.declare_func_in_func(id, &mut context.func));

    let block = context.func.dfg.make_block();
    let mut code = FuncCursor::new(&mut context.func);
    code.insert_block(block);
    let addresses = data.map(|data| code.ins().symbol_value(I64, data));
    let [step, total] =
        addresses.map(|address| code.ins().load(I32, MemFlagsData::trusted(), address, 0));
    let mut result = code.ins().iadd(total, step);
    code.ins().store(MemFlagsData::trusted(), result, addresses[1], 0);
    if let Some(then) = then {
        let call = code.ins().call(then, &[]);
        let rest = code.func.dfg.first_result(call);
        result = code.ins().iadd(result, rest);
    }
    code.ins().return_(&[result]);

    module.define_function(function, &mut context).unwrap();
    module.finalize_definitions().unwrap();
    (function, constant, variable)
}
