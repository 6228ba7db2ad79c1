//! A reservation of address space in which everything is within PC-relative reach.

use std::io;
use std::ops::{Index, IndexMut};

use super::Strategy;
use super::zone::{GRAIN, Zone};
use crate::SectionKind;
use crate::sys::{self, Mapping};

/// What a 32-bit displacement spans.
pub const REACH: usize = 2 << 30;

/// Bytes for each kind of section.
pub type Needs = [usize; 3];

pub struct Arena {
    zones: [Zone; 3],
    /// Made for one large module, with too little left over for modules of unknown size.
    is_tailored: bool,
    pub modules: usize,
    reservation: Mapping,
}

impl Arena {
    pub fn new(needs: Needs, strategy: Strategy) -> io::Result<Self> {
        let needs = needs.map(|bytes| bytes.min(2 * REACH).next_multiple_of(GRAIN));
        // Under a limit on address space, leave most of it to the rest of the process.
        let budget = REACH.min(sys::limit(libc::RLIMIT_AS) / 8);
        let mut quarter = 1 << (budget / 4).max(GRAIN).ilog2();
        loop {
            let usual = [quarter, quarter, 2 * quarter];
            let sizes = [0, 1, 2].map(|kind| usual[kind].max(needs[kind]));
            let total: usize = sizes.iter().sum();
            let reservation = match total <= REACH {
                true => Mapping::reserve(total + GRAIN),
                false => {
                    Err(sys::out_of_memory("the sections of one module must fit in 2 GiB".into()))
                }
            };
            match reservation {
                Ok(reservation) => {
                    return Ok(Self::divide(reservation, sizes, sizes != usual, strategy));
                }
                Err(error) if quarter == GRAIN => return Err(error),
                Err(_) => quarter /= 2,
            }
        }
    }

    fn divide(reservation: Mapping, sizes: Needs, is_tailored: bool, strategy: Strategy) -> Self {
        // Code goes on top. The kernel maps downwards, so that is the side of the shared
        // libraries, whose data code compiled with -fPIE expects within reach.
        let mut end = reservation.range().end / GRAIN * GRAIN;
        let zones = SectionKind::ALL.map(|kind| {
            let start = end - sizes[kind as usize];
            Zone::new(start..std::mem::replace(&mut end, start), kind, strategy)
        });
        Self { zones, is_tailored, modules: 0, reservation }
    }

    #[inline]
    pub fn start(&self) -> usize {
        self.reservation.range().start
    }

    #[inline]
    pub fn welcomes(&self, needs: Needs) -> bool {
        let mut zones = self.zones.iter().zip(needs);
        !self.is_tailored && zones.all(|(zone, bytes)| zone.is_roomy() && zone.can_take(bytes))
    }

    pub fn zones(&mut self) -> &mut [Zone; 3] {
        &mut self.zones
    }
}

impl Index<SectionKind> for Arena {
    type Output = Zone;

    #[inline]
    fn index(&self, kind: SectionKind) -> &Zone {
        &self.zones[kind as usize]
    }
}

impl IndexMut<SectionKind> for Arena {
    #[inline]
    fn index_mut(&mut self, kind: SectionKind) -> &mut Zone {
        &mut self.zones[kind as usize]
    }
}
