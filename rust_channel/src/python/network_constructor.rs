//! Constructing a `Network` from its arguments, and saving and restoring its state.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::actor::parse_inputs;
use super::arguments::{MAX_DROP_COUNT, validate_integer, validate_range};
use super::arrays::{InputArray, Object, OutputArray, convert_power_limits};
use super::network::Network;
use super::pickling::{SavedArguments, restore_values, save_arguments};
use crate::actor::inputs::{ActorInput, MAX_INTERFERERS};
use crate::actor::mlp::MAX_LAYER_WIDTH;
use crate::error::Result;
use crate::link::{PowerConstraints, RateModel};
use crate::runtime::simd::MAX_LANES;
use crate::simulator::config::{
    GainHistoryMode, MeasurementConfig, ObservationConfig, RandomStreamConfig, SimulatorConfig,
};
use crate::simulator::engine::Simulator;
use crate::simulator::state::SlotClock;
use crate::simulator::traffic::{MAX_FILES_PER_SLOT, Traffic};
use crate::simulator::weight_rule::WeightRule;
use crate::{MAX_BANDS, MAX_LINKS, MAX_STATIONS, MAX_USERS, ensure, invalid_argument};

const MAX_DELAY_SLOTS: u64 = 1000;
const MAX_TURNS: u64 = 64;

/// Define the struct of the constructor's arguments, and `Network.__new__`, from one list of them.
///
/// A keyword's type is matched in pieces, because PyO3 does not recognise an `Option` inside a `ty` fragment.
macro_rules! define_arguments {
    ($($name:ident: $type:ty),*; $($keyword:ident: $(&$life:lifetime)? $head:ident $(<$inner:ty>)? = $default:tt,)*) => {
        struct NetworkArguments<'py> { $($name: $type,)* $($keyword: $(&$life)? $head $(<$inner>)?,)* }

        #[pymethods]
        impl Network {
            #[new]
            #[pyo3(signature = ($($name,)* *, $($keyword = $default),*))]
            #[expect(clippy::too_many_arguments)]
            fn new<'py>(
                py: Python<'py>, $($name: $type,)* $($keyword: $(&$life)? $head $(<$inner>)?),*
            ) -> PyResult<Self> {
                let saved = save_arguments!(py, $($name,)* $($keyword),*)?;
                NetworkArguments { $($name,)* $($keyword,)* }.build_network(saved)
            }
        }
    };
}

define_arguments! {
    links: i128, p_max_w: Object<'py>, noise_w: Object<'py>;
    drops: Option<i128> = None,
    interferers: i128 = 5,
    sinr_cap_db: Option<f64> = None,
    objective: &'py str = "sum",
    min_rate: Option<Object<'py>> = None,
    report_neighbours: i128 = 0,
    rho: Option<f64> = 0.0,
    stations: Option<i128> = None,
    bands: i128 = 1,
    serving: Option<Object<'py>> = None,
    access: &'py str = "simultaneous",
    files_per_slot: Option<f64> = None,
    file_size: f64 = 1.0,
    delay_slots: i128 = 1,
    measurement_error_db: f64 = 0.0,
    report_step_db: f64 = 0.0,
    keep_gains: bool = false,
    inputs: Option<Vec<String>> = None,
    turns: i128 = 1,
    passes: i128 = 1,
    start_share: Option<f64> = None,
    seed: i128 = 0,
    purpose: &'py str = "user",
    first_drop: i128 = 0,
}

impl NetworkArguments<'_> {
    fn build_network(&self, arguments: SavedArguments) -> PyResult<Network> {
        let config = self.build_config()?;
        let drop_count =
            self.drops.map(|drops| validate_integer("drops", drops, 1, MAX_DROP_COUNT)).transpose()?;
        let mut network = Network {
            drop_axis: drop_count.into_iter().collect(),
            band_axis: self.stations.map(|_| config.band_count).into_iter().collect(),
            core: Simulator::new(config, drop_count.unwrap_or(1))?,
            arguments,
        };
        if let Some(serving) = &self.serving {
            network.set_serving(serving)?;
        }
        Ok(network)
    }

    fn build_config(&self) -> PyResult<SimulatorConfig> {
        let max_user_count = if self.stations.is_some() { MAX_USERS } else { MAX_LINKS };
        let user_count = validate_integer("links", self.links, 1, max_user_count as u64)?;
        let station_count =
            validate_integer("stations", self.stations.unwrap_or(self.links), 1, MAX_STATIONS as u64)?;
        let band_count = validate_integer("bands", self.bands, 1, MAX_BANDS as u64)?;
        ensure!(
            self.stations.is_some() || (band_count == 1 && self.serving.is_none()),
            "bands and serving require stations=, the number of stations"
        );
        let noise_w = InputArray::new("noise_w", &self.noise_w)?;
        noise_w.view().validate_positive()?;
        let constraints = PowerConstraints { access: self.access.parse()?, band_count };
        let p_max_w = convert_power_limits(&self.p_max_w, station_count)?;
        let weight_rule = self.build_weight_rule(user_count, constraints)?;
        let observation = self.build_observation_config(weight_rule.is_weighted())?;
        Ok(SimulatorConfig {
            band_limits_w: p_max_w.iter().map(|&p_max| constraints.compute_band_limit(p_max)).collect(),
            noise_w: [noise_w.broadcast_to_len(user_count)?, vec![1.0; MAX_LANES]].concat(),
            rate_model: RateModel::from_cap_db(self.sinr_cap_db)?,
            traffic: self.build_traffic()?,
            measurement: self.build_measurement_config(observation.has_reports)?,
            random: RandomStreamConfig {
                seed: validate_integer("seed", self.seed, 0, u64::MAX)?,
                purpose: self.purpose.parse()?,
                first_drop: validate_integer("first_drop", self.first_drop, 0, MAX_DROP_COUNT)?,
            },
            user_count,
            station_count,
            band_count,
            constraints,
            p_max_w,
            weight_rule,
            observation,
        })
    }

    fn build_weight_rule(&self, user_count: usize, constraints: PowerConstraints) -> PyResult<WeightRule> {
        match (self.objective, &self.min_rate) {
            ("sum", _) => Ok(WeightRule::Sum),
            ("fair", _) => Ok(WeightRule::new_fair(constraints.is_scheduled())),
            ("min-rate", Some(min_rate)) => {
                let targets = InputArray::new("min_rate", min_rate)?;
                targets.view().validate_non_negative()?;
                Ok(WeightRule::MinRate(targets.broadcast_to_len(user_count)?))
            }
            (name, _) => Err(invalid_argument!(
                "objective must be sum, fair, or min-rate with min_rate; got {name:?}"
            ))?,
        }
    }

    fn build_traffic(&self) -> Result<Option<Traffic>> {
        let Some(files_per_slot) = self.files_per_slot else { return Ok(None) };
        Ok(Some(Traffic {
            files_per_slot: validate_range("files_per_slot", files_per_slot, 0.0, MAX_FILES_PER_SLOT)?,
            file_size: validate_range("file_size", self.file_size, 1e-12, 1e12)? as f32,
        }))
    }

    fn build_measurement_config(&self, has_reports: bool) -> Result<MeasurementConfig> {
        Ok(MeasurementConfig {
            delay_slots: validate_integer("delay_slots", self.delay_slots, 0, MAX_DELAY_SLOTS)?,
            error_db: validate_range("measurement_error_db", self.measurement_error_db, 0.0, 30.0)? as f32,
            step_db: validate_range("report_step_db", self.report_step_db, 0.0, 100.0)? as f32,
            history_mode: match self.rho.map(|rho| validate_range("rho", rho, -1.0, 1.0)).transpose()? {
                None => GainHistoryMode::LearnedPrediction,
                Some(rho) if has_reports => GainHistoryMode::FixedPrediction(rho as f32),
                Some(_) if self.keep_gains => GainHistoryMode::Latest,
                Some(_) => GainHistoryMode::Disabled,
            },
        })
    }

    fn build_observation_config(&self, is_weighted: bool) -> Result<ObservationConfig> {
        let interferer_count = validate_integer("interferers", self.interferers, 0, MAX_INTERFERERS as u64)?;
        let neighbour_count =
            validate_integer("report_neighbours", self.report_neighbours, 0, MAX_USERS as u64)?;
        let inputs = parse_inputs(self.inputs.clone())?
            .unwrap_or_else(|| ActorInput::list_defaults(interferer_count, is_weighted, neighbour_count > 0));
        validate_integer::<usize>("the number of inputs", inputs.len() as i128, 1, MAX_LAYER_WIDTH as u64)?;
        let count_ranks =
            |input: &ActorInput| if let ActorInput::Interferer(rank) = input { rank + 1 } else { 0 };
        let start_fraction = self.start_share.map(|share| validate_range("start_share", share, 0.0, 1.0));
        let config = ObservationConfig {
            interferer_count: inputs.iter().map(count_ranks).max().unwrap_or(0),
            has_reports: inputs.iter().any(|input| matches!(input, ActorInput::Reported(_))),
            turn_count: validate_integer("turns", self.turns, 1, MAX_TURNS)?,
            pass_count: validate_integer("passes", self.passes, 1, MAX_TURNS)?,
            start_fraction: start_fraction.transpose()?.map(|fraction| fraction as f32),
            inputs,
            neighbour_count,
        };
        ensure!(
            config.has_reports || config.turn_count * config.pass_count == 1,
            "turns and passes must be 1 unless the state has inputs from reports, as nothing else changes between turns"
        );
        Ok(config)
    }
}

#[pymethods]
impl Network {
    /// The stations' whole state, as named arrays with a row for each drop. Set it to continue from that state.
    #[getter]
    fn memory<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (memory, Simulator { config, clocks, topologies, layout, values, .. }) =
            (PyDict::new(py), &self.core);
        memory.set_item("slot", PyArray1::from_iter(py, clocks.iter().map(|clock| clock.slot)))?;
        memory
            .set_item("taken", PyArray1::from_iter(py, clocks.iter().map(|clock| clock.measurement_count)))?;
        memory.set_item(
            "measured_ahead",
            PyArray1::from_iter(py, clocks.iter().map(|clock| clock.is_measured)),
        )?;
        let serving = topologies.iter().map(|topology| topology.serving());
        memory.set_item(
            "serving",
            OutputArray::from_slices(py, &[&[clocks.len(), config.user_count]], serving)?,
        )?;
        for (key, range) in layout.iter_fields() {
            let rows = values.chunks_exact(layout.value_count()).map(|row| &row[range.clone()]);
            memory.set_item(key, OutputArray::from_slices(py, &[&[clocks.len(), range.len()]], rows)?)?;
        }
        Ok(memory)
    }

    #[setter]
    fn set_memory(&mut self, memory: &Object) -> PyResult<()> {
        let (count, len) = (self.core.network_count(), self.core.layout.value_count());
        let read =
            |key| PyResult::Ok(InputArray::<f64>::new(key, &memory.get_item(key)?)?.broadcast_to_len(count)?);
        let (slots, measurement_counts) = (read("slot")?, read("taken")?);
        // A state that is saved between slots does not need this key.
        let flags =
            if memory.contains("measured_ahead")? { read("measured_ahead")? } else { vec![0.0; count] };
        for (drop, clock) in self.core.clocks.iter_mut().enumerate() {
            let (slot, measurement_count) = (slots[drop] as u64, measurement_counts[drop] as u64);
            let is_measured = flags[drop] != 0.0 && measurement_count > 0;
            *clock = SlotClock { slot, measurement_count, is_measured, is_observed: false };
        }
        for (key, range) in self.core.layout.iter_fields().filter(|(_, range)| !range.is_empty()) {
            let values = self.core.values.chunks_exact_mut(len).flat_map(|row| &mut row[range.clone()]);
            restore_values(&memory.get_item(key)?.call_method0("ravel")?, count * range.len(), values)?;
        }
        let shape = [&self.drop_axis[..], &[self.config().user_count]].concat();
        self.set_serving(&memory.get_item("serving")?.call_method1("reshape", (shape,))?)
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> ((), Bound<'py, PyDict>) {
        self.arguments.to_new_arguments(py)
    }

    /// A copy also keeps the observations of a decision, which setting `memory` would compute again.
    fn __getstate__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let state = self.memory(py)?;
        state.set_item("observed", Vec::from_iter(self.core.clocks.iter().map(|clock| clock.is_observed)))?;
        Ok(state)
    }

    fn __setstate__(&mut self, state: &Bound<PyDict>) -> PyResult<()> {
        self.set_memory(state)?;
        let flags: Vec<bool> = state.get_item("observed")?.map_or(Ok(vec![]), |flags| flags.extract())?;
        self.core.clocks.iter_mut().zip(flags).for_each(|(clock, flag)| clock.is_observed = flag);
        Ok(())
    }
}
