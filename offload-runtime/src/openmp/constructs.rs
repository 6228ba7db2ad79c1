//! The `target` construct and the data constructs.

use offload_plugin_api::{Direction, Result};

use super::clauses::{Clauses, Items, Param, Private, with_scratch};
use super::data::{LinkRule, MapType, padding_for, write_pointer};
use super::devices::DeviceState;
use super::geometry::{Limits, Request};
use super::kernel::Kernel;
use super::observer::{Activity, ConstructKind, Data, Event, Purpose};
use super::scope::Scope;
use super::source::Site;
use super::{OpenMp, Policy};

/// What every construct has.
#[derive(Clone, Copy)]
pub struct Construct<'a> {
    pub site: Site,
    pub device: i64,
    pub items: &'a Items,
    pub item_count: usize,
}

/// The code of a `target` construct.
#[derive(Clone, Copy)]
pub struct Region {
    /// The host address that stands for it in its library's table.
    pub id: usize,
    pub request: Request,
    /// The kernel's first parameter is its launch environment.
    pub takes_environment: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum RanOn {
    Device,
    /// The caller is to run the region.
    Host,
}

impl OpenMp {
    /// # Safety
    /// The construct is as the compiler makes it.
    pub unsafe fn enter_data(&self, construct: Construct<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.data_construct(construct, ConstructKind::EnterData, |scope, clauses| {
                scope.context.data.enter(scope, &mut clauses.plan)?;
                for &(item, section) in &clauses.returns {
                    *construct.items.bases.add(item) = clauses.plan.device_base(section);
                }
                Ok(())
            })
        }
    }

    /// # Safety
    /// The construct is as the compiler makes it.
    pub unsafe fn exit_data(&self, construct: Construct<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.data_construct(construct, ConstructKind::ExitData, |scope, clauses| {
                scope.context.data.exit(scope, &mut clauses.plan)
            })
        }
    }

    /// # Safety
    /// The construct is as the compiler makes it.
    pub unsafe fn update(&self, construct: Construct<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.data_construct(construct, ConstructKind::Update, |scope, clauses| {
                scope.context.data.update(scope, &mut clauses.plan)
            })
        }
    }

    #[inline]
    unsafe fn data_construct(
        &self,
        construct: Construct<'_>,
        kind: ConstructKind,
        work: impl FnOnce(&Scope<'_>, &mut Clauses) -> Result<()>,
    ) -> Result<()> {
        let Some(state) = self.select(construct.device)? else { return Ok(()) };
        // SAFETY: the caller's promise.
        unsafe { self.run(state, construct, kind, work) }
    }

    #[inline]
    unsafe fn run(
        &self,
        state: &DeviceState,
        construct: Construct<'_>,
        kind: ConstructKind,
        work: impl FnOnce(&Scope<'_>, &mut Clauses) -> Result<()>,
    ) -> Result<()> {
        let scope = self.scope(state, construct.site);
        with_scratch(|clauses| {
            // SAFETY: the caller's promise.
            unsafe { clauses.decode(construct.items, construct.item_count, kind) }?;
            scope.notify(|| {
                Event::Begin(Activity::Construct { kind, sections: &clauses.plan.sections })
            });
            let result = work(&scope, clauses);
            scope.notify(|| {
                Event::End(Activity::Construct { kind, sections: &clauses.plan.sections })
            });
            result
        })
    }

    /// Maps the data, runs the kernel to its end, and unmaps.
    ///
    /// # Safety
    /// The construct and the region are as the compiler makes them.
    #[inline]
    pub unsafe fn target(&self, construct: Construct<'_>, region: &Region) -> Result<RanOn> {
        let Some(state) = self.select(construct.device)? else { return Ok(RanOn::Host) };
        // SAFETY: the caller's promise; and the region's library is running this construct.
        unsafe {
            let Some(kernel) = state.kernel(region.id) else {
                return self.fall_back(state, construct, region.id);
            };
            self.run(state, construct, ConstructKind::Target, |scope, clauses| {
                state.data.enter(scope, &mut clauses.plan)?;
                match self.launch(scope, kernel, region, clauses) {
                    Ok(()) => state.data.leave(scope, &mut clauses.plan),
                    failure => failure.and(state.data.abandon(scope, &mut clauses.plan)),
                }
            })?;
        }
        Ok(RanOn::Device)
    }

    /// Runs a kernel of a language such as CUDA, whose parameters are one C structure.
    ///
    /// # Safety
    /// The kernel is registered, and takes these parameters.
    pub unsafe fn launch_packed(
        &self,
        device: i64,
        kernel: usize,
        mut request: Request,
        parameters: &[u8],
    ) -> Result<()> {
        let state = self
            .select(device)?
            .ok_or_else(|| crate::invalid("there is no device to run the kernel"))?;
        let mut args = vec![0u64; parameters.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut args)[..parameters.len()].copy_from_slice(parameters);
        request.packed_bytes = parameters.len();
        // SAFETY: the caller's promise.
        unsafe {
            let found =
                state.kernel(kernel).ok_or_else(|| self.explain_missing_kernel(state, kernel))?;
            found.launch(
                &self.scope(state, Site::default()),
                Limits::default(),
                &request,
                &mut args,
                false,
            )
        }
    }

    /// The host may stand in for a device that lacks the kernel, unless it would see stale data.
    #[cold]
    unsafe fn fall_back(
        &self,
        state: &DeviceState,
        construct: Construct<'_>,
        region: usize,
    ) -> Result<RanOn> {
        let cause = || self.explain_missing_kernel(state, region);
        if self.settings.policy == Policy::Mandatory {
            return Err(cause().context("offloading is mandatory"));
        }
        with_scratch(|clauses| {
            // SAFETY: the caller's promise.
            unsafe {
                clauses.decode(construct.items, construct.item_count, ConstructKind::Target)
            }?;
            match state.data.any_present(&clauses.plan) {
                Some(data) => Err(cause().context(format_args!(
                    "the host cannot stand in, since {} is on the device",
                    data.variable()
                ))),
                None => Ok(RanOn::Host),
            }
        })
    }

    #[inline]
    unsafe fn launch(
        &self,
        scope: &Scope<'_>,
        kernel: &Kernel,
        region: &Region,
        clauses: &mut Clauses,
    ) -> Result<()> {
        // SAFETY: the caller's promise, here and below.
        let mut result = if clauses.privates.is_empty() {
            Ok(())
        } else {
            unsafe { make_privates(scope, clauses) }
        };
        if result.is_ok() {
            let Clauses { plan, params, privates, kernel_args: args, .. } = clauses;
            args.clear();
            if region.takes_environment {
                args.push(0);
            }
            args.extend(params.iter().map(|&param| match param {
                Param::Literal(value) => value,
                Param::Section(section) => plan.device_base(section),
                Param::Private(index) => privates[index].translate(privates[index].section.base),
            } as u64));
            result = unsafe {
                kernel.launch(
                    scope,
                    self.settings.limits,
                    &region.request,
                    args,
                    region.takes_environment,
                )
            };
        }
        for private in clauses.privates.iter().filter(|private| private.address != 0) {
            result = result.and(unsafe { scope.free(private.data(), private.padding()) });
        }
        result
    }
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
    scope: &Scope<'_>,
    Clauses { plan, privates, .. }: &mut Clauses,
) -> Result<()> {
    for private in privates {
        private.address = scope.allocate(private.data(), private.padding())?;
        let data = private.data();
        // SAFETY: the caller's promise; and the block has the variable's size.
        unsafe {
            if let Some(pointee) = private.pointee {
                write_pointer(scope, data, plan.device_base(pointee))?;
            } else if private.section.map_type.contains(MapType::TO) {
                scope.transfer(Direction::ToDevice, data)?;
            }
            // A private lambda's captures must point to the device too.
            for link in plan.links.iter().filter(|link| link.rule == LinkRule::IfMapped) {
                let field = &plan.sections[link.pointer];
                if field.start >= data.host && field.start + field.bytes <= data.host + data.bytes {
                    let field = Data {
                        host: field.start,
                        address: private.translate(field.start),
                        bytes: field.bytes,
                        ..data
                    };
                    write_pointer(scope, field, plan.device_base(link.pointee))?;
                }
            }
        }
    }
    Ok(())
}
