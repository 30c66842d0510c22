//! The weighted rate that a transmitter's power would cost the users who report to it.

use fearless_simd::prelude::*;

use crate::link::sinr::InterferenceSum;
use crate::link::{GainMatrix, RateModel};
use crate::runtime::simd::{MAX_LANES, splat, transpose};

/// The fractions of full power at which rates and costs are evaluated.
pub const POWER_FRACTIONS: [f32; 3] = [1.0, 0.1, 0.01];

/// The message that a user's station sends to that user's neighbours, for one band.
///
/// Its entries are the strongest interference, the residual interference plus noise, the signal at the planned
/// power and at full power, the weight, and the weight if the user is selected. It fills one AVX2 vector.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct UserReport(pub [f32; 8]);

impl UserReport {
    /// A user with no weight, which pads a vector of interfered users.
    pub const PADDING: Self = Self([0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
}

/// Weighted rate losses in bit/s/Hz, relative to the transmitter being silent.
#[derive(Clone, Copy, Default)]
pub struct InterferenceCost {
    /// The slope of the loss at the planned power, in nats per full power.
    pub price: f32,
    pub planned_loss: f32,
    /// At each of `POWER_FRACTIONS`.
    pub losses: [f32; 3],
    /// The largest term of `losses[0]`.
    pub largest_loss: f32,
    /// The loss at full power if the selected users had full power too, so that silenced ones count.
    pub blocked_rate: f32,
    /// The largest such loss of any user with data.
    pub largest_blocked_rate: f32,
    /// The largest loss of a silent user, had it replaced its strongest interferer.
    pub largest_rival_rate: f32,
}

/// The transmitter whose cost is computed.
pub struct Transmission {
    pub transmitter: usize,
    pub power_w: f32,
    pub limit_w: f32,
}

/// Return one vector of `users`' reports, transposed to a vector for each entry.
#[inline(always)]
fn gather_reports<S: Simd>(simd: S, reports: &[UserReport], users: &[u32]) -> [S::f32s; 6] {
    let users = &users[..S::f32s::LEN];
    let mut vectors = [splat::<f32, S>(simd, 0.0); MAX_LANES];
    if S::f32s::LEN == UserReport::PADDING.0.len() {
        for (vector, &user) in vectors.iter_mut().zip(users) {
            *vector = S::f32s::from_slice(simd, &reports[user as usize].0);
        }
        transpose::<f32, S>(&mut vectors);
    } else {
        for (entry, vector) in vectors[..6].iter_mut().enumerate() {
            *vector = S::f32s::from_fn(
                simd,
                #[inline(always)]
                |lane| reports[users[lane] as usize].0[entry],
            );
        }
    }
    [vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]]
}

/// Return the cost of `transmission` to `users`, which are whole vectors of indices into `reports`.
#[inline(always)]
pub fn compute_interference_cost<S: Simd>(
    gains: GainMatrix<f32, S>,
    rate_model: RateModel<f32>,
    transmission: Transmission,
    users: &[u32],
    reports: &[UserReport],
) -> InterferenceCost {
    let (simd, Transmission { transmitter, power_w, limit_w }) = (gains.simd, transmission);
    let zero = splat::<f32, S>(simd, 0.0);
    let [mut price, mut planned, mut largest, mut blocked, mut largest_blocked, mut rival] = [zero; 6];
    let mut losses = [zero; 3];
    for users in users.chunks_exact(S::f32s::LEN) {
        let [strongest_w, residual_w, signal_w, full_signal_w, weight, selected_weight] =
            gather_reports(simd, reports, users);
        let gain = gains.gather_gains(transmitter, users);
        let others_w = InterferenceSum::<f32, S> { strongest_w, residual_w }.exclude_term(gain * power_w);
        let (total_w, added_w) = (gain.mul_add(power_w, others_w), gain * limit_w);
        let loss = rate_model.compute_rate_loss(
            simd,
            full_signal_w / others_w,
            full_signal_w / (others_w + added_w),
        );
        (blocked, largest_blocked) =
            (loss.mul_add(selected_weight, blocked), largest_blocked.max(loss * weight));
        let backoff = (full_signal_w - signal_w) / full_signal_w.max(f32::MIN_POSITIVE);
        let loss = rate_model.compute_rate_loss(
            simd,
            full_signal_w / residual_w,
            full_signal_w / (residual_w + added_w),
        );
        rival = rival.max(loss * weight * backoff);
        if selected_weight.simd_gt(0.0).all_false() {
            continue;
        }
        let sinr = signal_w / others_w;
        price +=
            selected_weight * (added_w / total_w) * rate_model.compute_rate_slope::<S>(signal_w, total_w);
        planned =
            rate_model.compute_rate_loss(simd, sinr, signal_w / total_w).mul_add(selected_weight, planned);
        for (index, (sum, fraction)) in losses.iter_mut().zip(POWER_FRACTIONS).enumerate() {
            let lower_sinr = signal_w / added_w.mul_add(fraction, others_w);
            let loss = rate_model.compute_rate_loss(simd, sinr, lower_sinr) * selected_weight;
            *sum += loss;
            if index == 0 {
                largest = largest.max(loss);
            }
        }
    }
    InterferenceCost {
        price: price.reduce_sum(),
        planned_loss: planned.reduce_sum(),
        losses: [losses[0].reduce_sum(), losses[1].reduce_sum(), losses[2].reduce_sum()],
        largest_loss: largest.reduce_max(),
        blocked_rate: blocked.reduce_sum(),
        largest_blocked_rate: largest_blocked.reduce_max(),
        largest_rival_rate: rival.reduce_max(),
    }
}
