//! A batch of networks: validated array arguments, broadcast against each other.

use crate::error::Result;
use crate::runtime::array::{Shape, StridedArray, StridedItems, format_shape};
use crate::runtime::simd::Real;
use crate::{MAX_BANDS, MAX_STATIONS, MAX_USERS, ensure, invalid_argument};

/// What the power argument of a batch holds.
#[derive(Clone, Copy, PartialEq)]
pub enum PowerKind {
    /// Transmit powers: one item `[user]` for each network and band.
    Transmit,
    /// Power limits: one item `[station]` for each network.
    Limit,
}

/// The arguments of a batch, before validation. `P` is the float type of the powers.
pub struct BatchArrays<'a, T, P> {
    /// `[..., band, station, user]` with `serving`, and `[..., tx, rx]` without.
    pub gains: &'a StridedArray<'a, T>,
    pub power: StridedArray<'a, P>,
    pub power_kind: PowerKind,
    pub noise: StridedArray<'a, T>,
    pub weights: StridedArray<'a, T>,
    pub serving: Option<StridedArray<'a, T>>,
}

/// Networks of equal size. A link is a user together with its serving station.
pub struct NetworkBatch<'a, T, P = T> {
    /// The leading axes, which index the networks.
    pub shape: Shape,
    pub user_count: usize,
    pub station_count: usize,
    pub band_count: usize,
    /// The array behind `gains`, for error messages.
    pub gain_array: &'a StridedArray<'a, T>,
    /// Item `network * band_count + band` is `[station, user]`.
    pub gains: StridedItems<'a, T>,
    /// Indexed as its `PowerKind` says.
    pub power: StridedItems<'a, P>,
    /// `noise`, `weights` and `serving` have one item `[user]` for each network.
    pub noise: StridedItems<'a, T>,
    pub weights: StridedItems<'a, T>,
    /// `None` is the square form: one band, in which station `i` serves user `i`.
    pub serving: Option<StridedItems<'a, T>>,
}

impl<'a, T: Real, P: Real> NetworkBatch<'a, T, P> {
    /// Validate and broadcast `arrays`. `shape` holds the leading axes of any further argument.
    pub fn new(mut shape: Shape, arrays: &BatchArrays<'a, T, P>) -> Result<Self> {
        let BatchArrays { gains, power, power_kind, noise, weights, serving } = arrays;
        let (band_count, station_count, user_count) = match (serving, gains.shape) {
            (None, _) => gains.validate_square().map(|link_count| (1, link_count, link_count))?,
            (Some(serving), &[.., band_count, station_count, user_count]) => {
                validate_network_size(band_count, station_count, user_count)?;
                validate_serving(serving, station_count, user_count)?;
                serving.broadcast_into(&mut shape, 1)?;
                (band_count, station_count, user_count)
            }
            (Some(_), gain_shape) => Err(invalid_argument!(
                "with serving, gains must be [..., band, station, user]; got shape {}",
                format_shape(gain_shape)
            ))?,
        };
        let band_rank = usize::from(serving.is_some());
        gains.broadcast_into(&mut shape, band_rank + 2)?;
        power.broadcast_into(&mut shape, if *power_kind == PowerKind::Limit { 1 } else { band_rank + 1 })?;
        noise.broadcast_into(&mut shape, 1)?;
        weights.broadcast_into(&mut shape, 1)?;
        power.validate_non_negative()?;
        noise.validate_positive()?;
        weights.validate_non_negative()?;
        let extended = serving.as_ref().map(|_| {
            let mut extended = shape.clone();
            extended.push(band_count);
            extended
        });
        let shape_with_bands = extended.as_deref().unwrap_or(&shape);
        let broadcast_per_user = |array: &StridedArray<'a, T>| array.broadcast_items(&shape, &[user_count]);
        Ok(Self {
            gains: gains.broadcast_items(shape_with_bands, &[station_count, user_count])?,
            power: match power_kind {
                PowerKind::Transmit => power.broadcast_items(shape_with_bands, &[user_count])?,
                PowerKind::Limit => power.broadcast_items(&shape, &[station_count])?,
            },
            noise: broadcast_per_user(noise)?,
            weights: broadcast_per_user(weights)?,
            serving: serving.as_ref().map(broadcast_per_user).transpose()?,
            gain_array: gains,
            shape,
            user_count,
            station_count,
            band_count,
        })
    }

    /// The shape of one network's powers: `[link]` or, with `serving`, `[band, user]`.
    pub fn power_shape(&self) -> Shape {
        let mut shape = Shape::new();
        self.serving.iter().for_each(|_| shape.push(self.band_count));
        shape.push(self.user_count);
        shape
    }
}

pub fn validate_network_size(band_count: usize, station_count: usize, user_count: usize) -> Result<()> {
    let limits = [("bands", MAX_BANDS), ("stations", MAX_STATIONS), ("users", MAX_USERS)];
    for (count, (name, max)) in [band_count, station_count, user_count].into_iter().zip(limits) {
        ensure!((1..=max).contains(&count), "the number of {name} must be from 1 to {max}; got {count}");
    }
    Ok(())
}

/// Check that `serving` is `[..., user]` and holds station indices.
pub fn validate_serving<T: Real>(
    serving: &StridedArray<T>,
    station_count: usize,
    user_count: usize,
) -> Result<()> {
    ensure!(
        serving.shape.last() == Some(&user_count),
        "serving must be [..., user], with {user_count} users; got shape {}",
        format_shape(serving.shape)
    );
    let is_index = |value: f64| (value < station_count as f64) & (f64::from(value as u32) == value);
    let requirement = format!("station indices from 0 to {}", station_count - 1);
    serving.validate_elements(|value| is_index(value.into()), &requirement)
}
