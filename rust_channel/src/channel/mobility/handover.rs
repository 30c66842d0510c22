//! Handover on event A3: another station's RSRP exceeds the serving one's for the time-to-trigger.
//!
//! The RSRP (reference signal received power) is the large-scale gain times a fixed reference power.

pub struct HandoverRule {
    /// `[station]`
    pub reference_w: Vec<f32>,
    /// The linear factor by which an RSRP must exceed the serving one. Infinity disables handovers.
    pub hysteresis: f32,
    /// The number of slots, after the first, for which that condition must hold.
    pub time_to_trigger_slots: u32,
}

pub struct HandoverState {
    /// `[user]`
    pub serving: Vec<u32>,
    /// `[station, user]`: the number of consecutive slots in which the A3 condition has held.
    pub timers: Vec<u32>,
}

impl HandoverRule {
    fn compute_rsrp_w(&self, gains: &[f32], station: usize, user: usize) -> f32 {
        self.reference_w[station] * gains[station * (gains.len() / self.reference_w.len()) + user]
    }

    /// Return the first of `stations` with the highest RSRP at `user`, given `gains[station, user]`.
    pub fn find_strongest(&self, gains: &[f32], user: usize, stations: impl Iterator<Item = usize>) -> u32 {
        let rsrp_w = |station| self.compute_rsrp_w(gains, station, user);
        let stronger = |best, other| if rsrp_w(other) > rsrp_w(best) { other } else { best };
        stations.reduce(stronger).expect("there is a candidate station") as u32
    }

    /// Advance the timers by one slot of `gains[station, user]`. A handover takes effect in that slot.
    pub fn update_serving(&self, gains: &[f32], HandoverState { serving, timers }: &mut HandoverState) {
        let (station_count, user_count) = (self.reference_w.len(), serving.len());
        let threshold_w = |user| self.hysteresis * self.compute_rsrp_w(gains, serving[user] as usize, user);
        let thresholds_w: Vec<_> = (0..user_count).map(threshold_w).collect();
        let mut max_timers = vec![0; user_count];
        let rows = timers.chunks_mut(user_count).zip(gains.chunks(user_count));
        for ((timers, gains), reference_w) in rows.zip(&self.reference_w) {
            let paths = timers.iter_mut().zip(gains).zip(&thresholds_w);
            for (((timer, gain), &threshold_w), max_timer) in paths.zip(&mut max_timers) {
                *timer = if reference_w * gain > threshold_w { timer.wrapping_add(1) } else { 0 };
                *max_timer = (*timer).max(*max_timer);
            }
        }
        let has_expired = |timer: u32| timer > self.time_to_trigger_slots;
        for user in (0..user_count).filter(|&user| has_expired(max_timers[user])) {
            let candidates =
                (0..station_count).filter(|station| has_expired(timers[station * user_count + user]));
            serving[user] = self.find_strongest(gains, user, candidates);
            timers[user..].iter_mut().step_by(user_count).for_each(|timer| *timer = 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timer_restarts_when_the_condition_fails() {
        let rule = HandoverRule { reference_w: vec![1.0, 10.0], hysteresis: 2.0, time_to_trigger_slots: 2 };
        let mut state = HandoverState { serving: vec![0], timers: vec![0; 2] };
        let serving = [0.3, 0.3, 0.15, 0.3, 0.3, 0.3, 0.06].map(|neighbour_gain| {
            rule.update_serving(&[1.0, neighbour_gain], &mut state);
            state.serving[0]
        });
        assert_eq!(serving, [0, 0, 0, 0, 0, 1, 1]);
    }
}
