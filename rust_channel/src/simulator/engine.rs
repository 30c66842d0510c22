//! A batch of networks, simulated in parallel.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::config::SimulatorConfig;
use super::slot::{ScratchBuffers, Slot};
use super::state::{NetworkState, SlotClock, StateLayout};
use crate::actor::inference::Actor;
use crate::error::Result;
use crate::link::LinkTopology;
use crate::runtime::memory::allocate_filled;
use crate::runtime::threads::{compute_task_size, run_tasks_uninterrupted};

pub struct Simulator {
    pub config: Arc<SimulatorConfig>,
    pub layout: StateLayout,
    pub clocks: Vec<SlotClock>,
    /// Networks share the initial topology until their association changes.
    pub topologies: Vec<Arc<LinkTopology<f32>>>,
    /// `[network, value]`, laid out by `layout`.
    pub values: Vec<f32>,
    /// Idle scratch buffers. Allocating them would take longer than a slot.
    scratch_pool: Mutex<Vec<ScratchBuffers>>,
}

impl Simulator {
    /// Create `network_count` networks, in which stations serve equal blocks of consecutive users.
    pub fn new(config: SimulatorConfig, network_count: usize) -> Result<Self> {
        let SimulatorConfig { station_count, user_count, .. } = config;
        let serving: Vec<_> =
            (0..user_count).map(|user| (user * station_count / user_count) as f32).collect();
        let (layout, mut topology) =
            (StateLayout::new(&config), LinkTopology::new(station_count, user_count));
        topology.set_serving(&serving);
        let values = allocate_filled(0.0, &[network_count, layout.value_count()], "the stations")?;
        let (clocks, topologies) =
            (vec![SlotClock::default(); network_count], vec![topology.into(); network_count]);
        let mut simulator = Self {
            config: config.into(),
            layout,
            clocks,
            topologies,
            values,
            scratch_pool: Mutex::default(),
        };
        simulator.iter_states().for_each(|state| state.weights.fill(1.0));
        Ok(simulator)
    }

    pub fn network_count(&self) -> usize {
        self.clocks.len()
    }

    pub fn iter_states(&mut self) -> impl Iterator<Item = NetworkState<'_>> {
        let rows = self.values.chunks_exact_mut(self.layout.value_count());
        let networks = self.clocks.iter_mut().zip(&mut self.topologies).zip(rows).enumerate();
        networks.map(|(network, ((clock, topology), row))| {
            self.layout.split_fields(&self.config, network, clock, topology, row)
        })
    }

    /// Estimate the time for one network to transmit and measure.
    pub fn estimate_slot_ns(&self) -> f64 {
        let config = &self.config;
        let prediction_ns = if config.measurement.has_prediction() { 0.5 } else { 0.0 };
        let gain_ns = 0.2 + 0.12 * config.observation.interferer_count as f64 + prediction_ns;
        80.0 + gain_ns * (config.band_count * config.path_count()) as f64
    }

    /// Estimate the time to compute each link's observation once, in one network.
    pub fn estimate_observation_ns(&self) -> f64 {
        let power_count = self.config.power_count() as f64;
        let local_ns = 20.0 + power_count * self.config.input_count() as f64;
        let reports_ns = 2.0 * self.estimate_slot_ns() + 150.0 * power_count;
        local_ns + if self.config.observation.has_reports { reports_ns } else { 0.0 }
    }

    /// Estimate the time for `actor` to decide one slot of one network.
    pub fn estimate_decision_ns(&self, actor: &Actor) -> f64 {
        let actor_ns = self.config.power_count() as f64 * actor.estimate_decision_ns();
        self.config.observation.pass_count as f64 * (self.estimate_observation_ns() + actor_ns)
    }

    /// Call `visit` on each network, in parallel tasks of consecutive networks that take `network_ns` each.
    ///
    /// The networks of a task share the context that `create_context` makes from their indices.
    pub fn visit_networks<C: Send>(
        &mut self,
        network_ns: f64,
        mut create_context: impl FnMut(Range<usize>) -> C + Send,
        visit: impl Fn(&mut Slot, &mut C) -> Result<()> + Sync,
    ) -> Result<()> {
        let Self { config, layout, clocks, topologies, values, .. } = self;
        let (size, len) = (compute_task_size(network_ns), layout.value_count());
        let total_ns = network_ns * clocks.len() as f64;
        let chunks = clocks
            .chunks_mut(size)
            .zip(topologies.chunks_mut(size))
            .zip(values.chunks_mut(size.saturating_mul(len)));
        let tasks = chunks.enumerate().map(|(task, ((clocks, topologies), values))| {
            let networks = task * size..task * size + clocks.len();
            (
                create_context(networks.clone()),
                networks.zip(clocks).zip(topologies).zip(values.chunks_exact_mut(len)),
            )
        });
        let lock_pool = || self.scratch_pool.lock().unwrap_or_else(PoisonError::into_inner);
        run_tasks_uninterrupted(tasks, total_ns, |(mut context, networks)| {
            let idle = lock_pool().pop();
            let mut scratch = idle.map_or_else(|| ScratchBuffers::new(config), Ok)?;
            for (((network, clock), topology), row) in networks {
                let state = layout.split_fields(config, network, clock, topology, row);
                visit(&mut Slot { state, scratch: &mut scratch }, &mut context)?;
            }
            lock_pool().push(scratch);
            Ok(())
        })
    }

    /// Call `fill_row` on each network with its row of `out[network, ...]`.
    pub fn fill_rows(
        &mut self,
        network_ns: f64,
        mut out: &mut [f32],
        fill_row: impl Fn(&mut Slot, &mut [f32]) + Sync,
    ) -> Result<()> {
        let width = out.len() / self.network_count();
        self.visit_networks(
            network_ns,
            |networks| out.split_off_mut(..networks.len() * width).expect("out has a row for each network"),
            |slot, rows| {
                fill_row(slot, rows.split_off_mut(..width).expect("a task has the rows of its networks"));
                Ok(())
            },
        )
    }
}
