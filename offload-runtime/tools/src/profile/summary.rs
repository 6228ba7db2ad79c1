//! The table that the profiler prints.

use std::collections::BTreeMap;
use std::fmt;

const MAX_REPEATS_SHOWN: usize = 20;

/// Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub count: u64,
    pub total: u64,
    pub kernel: u64,
    pub to_device: u64,
    pub to_host: u64,
}

#[derive(Default)]
pub struct Summary {
    /// By place and kind.
    constructs: BTreeMap<(Option<String>, String), Cost>,
    /// Times and bytes, by place, variable and whether the copy went to the host.
    repeats: BTreeMap<(Option<String>, String, bool), (u64, u64)>,
}

impl Summary {
    pub fn add(&mut self, place: Option<String>, kind: &str, cost: Cost) {
        let sum = self.constructs.entry((place, kind.into())).or_default();
        sum.count += cost.count;
        sum.total += cost.total;
        sum.kernel += cost.kernel;
        sum.to_device += cost.to_device;
        sum.to_host += cost.to_host;
    }

    pub fn add_repeat(
        &mut self,
        place: Option<String>,
        variable: String,
        is_back: bool,
        bytes: u64,
    ) {
        let (times, total) = self.repeats.entry((place, variable, is_back)).or_default();
        *times += 1;
        *total += bytes;
    }
}

fn size(bytes: u64) -> String {
    match bytes.checked_ilog2().unwrap_or(0) / 10 {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}iB",
            bytes as f64 / (1u64 << (10 * power)) as f64,
            &"KMGTPE"[power as usize - 1..][..1]
        ),
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.constructs.is_empty() {
            return Ok(());
        }
        let mut rows: Vec<_> = self.constructs.iter().collect();
        rows.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.total));
        writeln!(f, "offload: profile of process {}", std::process::id())?;
        writeln!(f, "  TOTAL ms  KERNEL ms      COUNT  TO DEVICE    TO HOST  CONSTRUCT   PLACE")?;
        for ((place, kind), cost) in rows {
            let (total, kernel) = (cost.total as f64 / 1e6, cost.kernel as f64 / 1e6);
            let (count, to_device, to_host) =
                (cost.count, size(cost.to_device), size(cost.to_host));
            let place = place.as_deref().unwrap_or("-");
            writeln!(
                f,
                "{total:>10.3} {kernel:>10.3} {count:>10} {to_device:>10} {to_host:>10}  {kind:<10}  {place}"
            )?;
        }
        let mut repeats: Vec<_> = self.repeats.iter().collect();
        repeats.sort_by_key(|&(_, &(_, bytes))| std::cmp::Reverse(bytes));
        for ((place, variable, is_back), (times, bytes)) in repeats.iter().take(MAX_REPEATS_SHOWN) {
            let (place, side) = (
                place.as_deref().unwrap_or("unknown place"),
                if *is_back { "host" } else { "device" },
            );
            let times = if *times == 1 { "once".into() } else { format!("{times} times") };
            writeln!(
                f,
                "offload: note: {place}: `{variable}` was copied to the {side} unchanged {times}, {} in all",
                size(*bytes)
            )?;
        }
        if repeats.len() > MAX_REPEATS_SHOWN {
            writeln!(
                f,
                "offload: note: the trace marks {} more such transfers",
                repeats.len() - MAX_REPEATS_SHOWN
            )?;
        }
        Ok(())
    }
}
