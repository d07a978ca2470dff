//! How busy and how fast the machine is. On a shared host both change from minute to minute.

use std::{fs, hint::black_box, thread, time::Duration};

use crate::support::Result;

const MULTIPLICATIONS: u32 = 30_000_000;
/// 64 MB of them, which is more than a processor's caches hold.
const SLOTS: u32 = 1 << 24;
const LOADS: u32 = 1_000_000;
const WAKE_UPS: u32 = 100;
/// Long enough for a core to go idle, as it does between polls.
const NAP: Duration = Duration::from_millis(5);

/// The ticks of all cores since the machine started.
pub(crate) struct Ticks {
    all: f64,
    idle: f64,
    stolen: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Load {
    pub busy_percent: f64,
    /// The share in which the hypervisor ran something else.
    pub stolen_percent: f64,
}

/// The CPU time of one step of each of three fixed loops.
#[derive(Debug, Default)]
pub(crate) struct Speed {
    pub arithmetic_nanos: f64,
    pub cache_miss_nanos: f64,
    pub wake_up_micros: f64,
}

impl Ticks {
    pub(crate) fn now() -> Result<Self> {
        let stat = fs::read_to_string("/proc/stat")?;
        let words = stat.split_whitespace().skip(1).take(8);
        let ticks: Vec<f64> = words.map_while(|word| word.parse().ok()).collect();
        let [_, _, _, idle, waiting_for_io, _, _, stolen] = ticks[..] else {
            return Err("malformed /proc/stat".into());
        };
        Ok(Self {
            all: ticks.iter().sum(),
            idle: idle + waiting_for_io,
            stolen,
        })
    }

    pub(crate) fn load_since(&self, earlier: &Self) -> Load {
        let percent = |ticks: f64| 100.0 * ticks / (self.all - earlier.all);
        let stolen_percent = percent(self.stolen - earlier.stolen);
        Load {
            busy_percent: 100.0 - percent(self.idle - earlier.idle) - stolen_percent,
            stolen_percent,
        }
    }
}

impl Speed {
    /// Blocks the thread for about a second.
    pub(crate) fn measure() -> Result<Self> {
        // Independent chains fill the core, so that a busy sibling hyperthread slows them.
        let mut chains = [1_u64, 2, 3, 4];
        let arithmetic_nanos = nanos_each(MULTIPLICATIONS, || {
            for chain in &mut chains {
                *chain = (*chain ^ (*chain >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        })?;
        black_box(chains);

        // This linear congruential sequence visits every slot, in an order that no prefetcher sees.
        let successor = |slot: u32| slot.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let slots: Vec<_> = black_box((0..SLOTS).map(|slot| successor(slot) % SLOTS).collect());
        let mut slot = 0;
        let cache_miss_nanos = nanos_each(LOADS, || slot = slots[slot as usize])?;
        black_box(slot);

        Ok(Self {
            arithmetic_nanos,
            cache_miss_nanos,
            wake_up_micros: nanos_each(WAKE_UPS, || thread::sleep(NAP))? / 1e3,
        })
    }
}

fn nanos_each(count: u32, mut step: impl FnMut()) -> Result<f64> {
    let before = thread_cpu_nanos()?;
    for _ in 0..count {
        step();
    }
    Ok((thread_cpu_nanos()? - before) / f64::from(count))
}

fn thread_cpu_nanos() -> Result<f64> {
    // The scheduler brings its count up to date when the thread leaves the core.
    thread::sleep(Duration::from_micros(100));
    let schedstat = fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(schedstat.split(' ').next().unwrap_or_default().parse()?)
}
