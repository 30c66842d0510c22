//! The sector antenna of 3GPP TR 38.901: a vertical array of ten elements, half a wavelength apart.
//!
//! Angles are in radians. Elevation is positive below the horizon.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

const PEAK_GAIN_DBI: f64 = 8.0;
const BEAMWIDTH_DEG: f64 = 65.0;
const MAX_ATTENUATION_DB: f64 = 30.0;
const ELEMENT_COUNT: f64 = 10.0;
/// The mean of the horizontal pattern, so that an omnidirectional antenna radiates a sector's total power.
const OMNIDIRECTIONAL_ATTENUATION_DB: f64 = 7.15;

/// Return an element's attenuation at `angle` from its boresight, in either plane.
fn compute_attenuation_db(angle: f64) -> f64 {
    (12.0 * (angle.to_degrees() / BEAMWIDTH_DEG).powi(2)).min(MAX_ATTENUATION_DB)
}

/// Return the attenuation towards `azimuth` of a sector that points to `boresight`.
pub fn compute_horizontal_attenuation_db(boresight: f64, azimuth: f64) -> f64 {
    let angle = (azimuth - boresight).abs();
    let angle = if angle > TAU { angle % TAU } else { angle };
    compute_attenuation_db(angle.min(TAU - angle))
}

/// Return an element's gain towards `azimuth` and `elevation`. With no `boresight` it is omnidirectional.
pub fn compute_element_gain_db(boresight: Option<f64>, azimuth: f64, elevation: f64) -> f64 {
    let horizontal_db = match boresight {
        Some(boresight) => compute_horizontal_attenuation_db(boresight, azimuth),
        None => OMNIDIRECTIONAL_ATTENUATION_DB,
    };
    PEAK_GAIN_DBI - (horizontal_db + compute_attenuation_db(elevation)).min(MAX_ATTENUATION_DB)
}

/// Return the linear array gain `|Σ exp(jπk x)|² / 10`, where `x = sin(tilt) − sin(elevation)`.
pub fn compute_array_gain(x: f64) -> f64 {
    let denominator = (FRAC_PI_2 * x).sin();
    if denominator.abs() < 1e-9 {
        return ELEMENT_COUNT;
    }
    ((ELEMENT_COUNT / 2.0 * PI * x).sin() / denominator).powi(2) / ELEMENT_COUNT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn omnidirectional_attenuation_equals_the_mean_of_the_sector_pattern() {
        let attenuations_db =
            (0..360).map(|deg| compute_horizontal_attenuation_db(1.0, f64::from(deg).to_radians()));
        let mean_gain = attenuations_db.map(|db| 10f64.powf(-db / 10.0)).sum::<f64>() / 360.0;
        assert!((10.0 * mean_gain.log10() + OMNIDIRECTIONAL_ATTENUATION_DB).abs() < 0.01);
    }
}
