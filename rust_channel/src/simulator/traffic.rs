//! Poisson file arrivals for each user (3GPP's FTP model 3).

use crate::random::RandomKey;

/// The probability of no arrival, e^-mean, must not underflow.
pub const MAX_FILES_PER_SLOT: f64 = 500.0;

#[derive(Clone, Copy)]
pub struct Traffic {
    /// The mean for one user.
    pub files_per_slot: f64,
    /// In bit/s/Hz × slots, so that a slot subtracts its spectral efficiency from a queue.
    pub file_size: f32,
}

impl Traffic {
    /// Draw each user's arrivals in `slot` by inverting the CDF, and add them to `queues` and `file_counts`.
    pub fn add_arrivals(&self, key: RandomKey, slot: u64, queues: &mut [f32], file_counts: &mut [f32]) {
        let (mut sample_uniform, zero_probability) =
            (key.create_uniform_sampler(slot), (-self.files_per_slot).exp());
        for (queue, file_count) in queues.iter_mut().zip(file_counts) {
            let (mut quantile, mut probability, mut count) = (sample_uniform(), zero_probability, 0.0);
            while quantile > probability && probability > 0.0 {
                (quantile, count) = (quantile - probability, count + 1.0);
                probability *= self.files_per_slot / count;
            }
            *queue += count as f32 * self.file_size;
            *file_count += count as f32;
        }
    }
}
