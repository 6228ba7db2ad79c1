//! The middle of a `target` construct: private copies, the launch environment, and the kernel.

use offload_plugin_api::{Direction, Result};

use super::clauses::{Clauses, Param, Private};
use super::compiler_abi::{LaunchEnvironment, MapType, Region};
use super::data::{AttachRule, DataEnvironment, padding_for};
use super::geometry::KernelSettings;
use super::kernel::Kernel;
use super::mapping::{Data, Purpose};
use super::scope::Scope;

/// The sizes of the launch environment and of its buffer, if the kernel needs them.
#[inline]
fn runtime_blocks(settings: &KernelSettings, region: &Region) -> Option<[usize; 2]> {
    (settings.reduction_bytes != 0 && region.takes_environment)
        .then_some([LaunchEnvironment::BYTES, settings.reduction_bytes])
}

/// Lets the launch's memory lie beside that of the new mappings, so that one copy fills both.
#[inline]
pub fn expect_memory(
    scope: &mut Scope<'_>,
    clauses: &Clauses,
    settings: &KernelSettings,
    region: &Region,
) {
    clauses.privates.iter().for_each(|it| scope.expect(it.section.bytes + it.padding()));
    if let Some(sizes) = runtime_blocks(settings, region) {
        sizes.into_iter().for_each(|bytes| scope.expect(bytes));
    }
}

/// Submits the kernel of a construct that has entered, and the copies back that can go with it.
///
/// # Safety
/// The clauses and the region are those of a construct that runs this kernel.
#[inline]
pub unsafe fn submit_kernel(
    data: &DataEnvironment,
    scope: &mut Scope<'_>,
    clauses: &mut Clauses,
    (kernel, settings): (&Kernel, &KernelSettings),
    region: &Region,
) -> Result<()> {
    let mut own = runtime_blocks(settings, region)
        .map(|sizes| sizes.map(|it| Data::unnamed(Purpose::Runtime, 0, 0, it)));
    // SAFETY: the private variables and the sections are the construct's, and so are the arguments.
    let mut submit = || unsafe {
        if !clauses.privates.is_empty() {
            make_privates(scope, clauses)?;
        }
        let environment = own.as_mut().map_or(Ok(0), |blocks| make_environment(scope, blocks));
        let environment = environment.map_err(|error| kernel.cannot_run(error))?;
        let Clauses { plan, params, privates, kernel_args: args, .. } = clauses;
        args.clear();
        args.extend(region.leading_argument(environment));
        args.extend(params.iter().map(|&param| match param {
            Param::Literal(value) => value,
            Param::Section(section) => plan.device_base(section),
            Param::Private(index) => privates[index].translate(privates[index].section.base),
        } as u64));
        if scope.is_queued() {
            // A `nowait` construct decides at its end, since others may share its data until then.
            data.publish_arriving(scope, plan, !scope.defers())
                .map_err(|error| kernel.cannot_run(error))?;
        }
        kernel.submit(scope, settings, &region.request, args)?;
        data.copy_early(scope, plan)
    };
    let result = submit();
    // SAFETY: they were allocated above, and only this scope's kernel uses them.
    unsafe {
        for private in clauses.privates.iter().filter(|private| private.address != 0) {
            scope.free(private.data(), private.padding());
        }
        if let Some(blocks) = &own {
            blocks.iter().filter(|it| it.address != 0).for_each(|&block| scope.free(block, 0));
        }
    }
    result
}

/// Returns its address.
#[cold]
fn make_environment(scope: &mut Scope<'_>, [environment, buffer]: &mut [Data; 2]) -> Result<usize> {
    environment.address = scope.allocate(*environment, 0)?;
    buffer.address = scope.allocate(*buffer, 0)?;
    let (start, words) =
        (environment.address, LaunchEnvironment { reduction_buffer: buffer.address }.words());
    for (address, word) in (start..).step_by(size_of::<usize>()).zip(words) {
        // SAFETY: the block has room for the words, and is freed after the kernel.
        unsafe { scope.write_word(Data { address, ..*environment }, start, word) }?;
    }
    Ok(start)
}

impl Private {
    fn data(&self) -> Data {
        Data {
            purpose: Purpose::Private,
            name: self.section.name,
            host: self.section.start,
            address: self.address,
            bytes: self.section.bytes,
        }
    }

    fn padding(&self) -> usize {
        padding_for(self.section.start, self.section.base).into()
    }

    fn translate(&self, host: usize) -> usize {
        self.address.wrapping_add(host.wrapping_sub(self.section.start))
    }
}

/// # Safety
/// The private variables are valid host memory.
unsafe fn make_privates(
    scope: &mut Scope<'_>,
    Clauses { plan, privates, .. }: &mut Clauses,
) -> Result<()> {
    for private in privates {
        private.address = scope.allocate(private.data(), private.padding())?;
        let (data, whole) = (private.data(), private.section.range());
        // SAFETY: the block has the variable's size, and each pointer lies in the variable.
        unsafe {
            if let Some(pointee) = private.pointee {
                scope.write_pointer(data, data.address, plan.device_base(pointee))?;
            } else if private.section.has(MapType::TO) {
                scope.transfer(Direction::ToDevice, data, data.address)?;
            }
            // A private lambda's captures must point to the device too.
            for capture in plan.attachments.iter().filter(|it| it.rule == AttachRule::IfMapped) {
                if whole.start <= capture.at && capture.range().end <= whole.end {
                    let (host, bytes) = (capture.at, capture.range().len());
                    let field = Data { host, address: private.translate(host), bytes, ..data };
                    scope.write_pointer(
                        field,
                        data.address,
                        plan.device_base(capture.pointee as usize),
                    )?;
                }
            }
        }
    }
    Ok(())
}
