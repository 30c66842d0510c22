//! An actor's decision in one slot: from the initial plan, through the turns, to the powers to transmit.

use fearless_simd::{dispatch, prelude::*};

use super::decision_log::SlotDecisions;
use super::observation::features::BandLink;
use super::observation::measurement::write_local_inputs;
use super::slot::{ScratchBuffers, Slot};
use crate::actor::inference::{Actor, Decision};
use crate::runtime::simd::get_level;

impl Slot<'_> {
    /// Unless an actor has decided this slot, give every link the observation of the first turn.
    pub fn update_observations(&mut self) {
        if std::mem::replace(&mut self.state.clock.is_observed, true) {
            return;
        }
        write_local_inputs(&mut self.state);
        if self.state.config.observation.has_reports && self.state.known_count() > 0 {
            self.begin_turns(true);
            self.list_links(None);
            self.write_reported_inputs(0.0);
        }
    }

    /// Run all turns of `actor`, and leave the result in the plan. Until a slot is known, plan full power.
    pub fn decide_powers(&mut self, actor: &Actor, mut log: Option<&mut SlotDecisions>) {
        let (config, has_score) = (self.state.config, actor.mlp.has_score());
        write_local_inputs(&mut self.state);
        self.state.clock.is_observed = true;
        if self.state.known_count() == 0 {
            return self.scratch.plan.plan_full_power(&self.state, 1.0);
        }
        self.begin_turns(has_score);
        let turn_count = config.observation.turn_count;
        let step_count = turn_count * config.observation.pass_count;
        for step in 0..step_count {
            self.list_links((turn_count > 1).then_some(step % turn_count));
            let ScratchBuffers { links, plan, .. } = self.scratch;
            if !has_score {
                // Such an actor only sets the powers of the links that the baseline scheduler selected.
                links.retain(|link| plan.selected[link.band * config.user_count + link.user] > 0.0);
            }
            if links.is_empty() {
                continue;
            }
            if config.observation.has_reports {
                self.write_reported_inputs(step as f32 / step_count as f32);
            }
            dispatch!(get_level(), simd => self.run_actor(simd, actor));
            self.apply_decisions();
            if let Some(log) = &mut log {
                log.record_turn(self, actor, step + turn_count >= step_count);
            }
        }
    }

    /// Set the plan that the first turn observes, and collect the users' reports.
    fn begin_turns(&mut self, keep_band: bool) {
        let (config, state) = (self.state.config, &self.state);
        let ScratchBuffers { plan, features, .. } = self.scratch;
        // With zero delay, the first slot is measured before any transmission.
        let has_transmitted = config.measurement.delay_slots > 0 || state.clock.measurement_count > 1;
        match config.observation.start_fraction {
            None if has_transmitted && config.observation.has_reports => {
                plan.plan_last_powers(state, keep_band)
            }
            fraction => plan.plan_full_power(state, fraction.unwrap_or(1.0)),
        }
        if config.observation.has_reports {
            dispatch!(get_level(), simd => features.begin_slot(simd, state));
        }
    }

    /// List the links with data that decide in `turn`, or all of them with None, by band and then by station.
    ///
    /// A scheduled station decides all its links in its own turn. Otherwise they take consecutive turns.
    fn list_links(&mut self, turn: Option<usize>) {
        let (config, links) = (self.state.config, &mut self.scratch.links);
        let (turn_count, is_scheduled) = (config.observation.turn_count, config.constraints.is_scheduled());
        links.clear();
        for station in 0..config.station_count {
            let mut group = turn.map(|_| self.state.turn_groups[station] as usize);
            if is_scheduled && group != turn {
                continue;
            }
            for user in self.state.topology.iter_users(station) {
                if group == turn && self.state.get_weight(user) > 0.0 {
                    links.push(BandLink { band: 0, user });
                }
                if !is_scheduled {
                    group = group.map(|group| if group + 1 == turn_count { 0 } else { group + 1 });
                }
            }
        }
        let count = links.len();
        for band in 1..config.band_count {
            links.extend_from_within(..count);
            links[band * count..].iter_mut().for_each(|link| link.band = band);
        }
    }

    fn write_reported_inputs(&mut self, progress: f32) {
        let ScratchBuffers { features, links, plan, .. } = self.scratch;
        dispatch!(get_level(), simd => features.write_inputs(simd, &mut self.state, links, plan, progress));
    }

    #[inline(always)]
    fn run_actor<S: Simd>(&mut self, simd: S, actor: &Actor) {
        let ScratchBuffers { links, decisions, activations, .. } = self.scratch;
        decisions.resize(links.len(), Decision::default());
        actor.compute_decisions(
            simd,
            #[inline(always)]
            |index| links[index].get_state(&self.state),
            activations,
            decisions,
        );
    }

    /// In each choice, plan the power of the first link with the top score, and zero for the others.
    ///
    /// A choice is an exclusive group, or a single link that is in none.
    fn apply_decisions(&mut self) {
        let ScratchBuffers { links, choices, decisions, winners, plan, .. } = self.scratch;
        let config = self.state.config;
        choices.clear();
        choices.extend(links.iter().map(|&BandLink { band, user }| {
            let station = self.state.topology.get_station(user);
            let group = config.constraints.get_exclusive_group(band, station, user, config.station_count);
            group.unwrap_or(band * config.user_count + user)
        }));
        choices.iter().enumerate().rev().for_each(|(index, &choice)| winners[choice] = index);
        for (index, &choice) in choices.iter().enumerate() {
            if decisions[index].score > decisions[winners[choice]].score {
                winners[choice] = index;
            }
        }
        for (index, (link, &choice)) in links.iter().zip(&*choices).enumerate() {
            let (selected, offset) =
                (f32::from(winners[choice] == index), link.band * config.user_count + link.user);
            (plan.power_w[offset], plan.selected[offset]) = (selected * decisions[index].power_w, selected);
        }
    }
}
