//! The links of a network: each user with its serving station.

use crate::runtime::simd::{MAX_LANES, Real};

/// The association of users with stations, and the transmitter and receiver of each link.
///
/// A link has the index of its user. This is a downlink: the station transmits and the user receives.
#[derive(Clone)]
pub struct LinkTopology<T> {
    /// `serving` in the float type of the gains, padded with -1, for vector comparisons.
    serving_lanes: Vec<T>,
    serving: Vec<u32>,
    /// Station `s` serves `users[offsets[s]..offsets[s + 1]]`.
    offsets: Vec<u32>,
    users: Vec<u32>,
    is_square: bool,
}

impl<T: Real> LinkTopology<T> {
    /// Allocate a topology, which is valid once `set_serving` has been called.
    pub fn new(station_count: usize, user_count: usize) -> Self {
        Self {
            serving_lanes: vec![-T::ONE; user_count + MAX_LANES],
            serving: vec![0; user_count],
            offsets: vec![0; station_count + 1],
            users: vec![0; user_count],
            is_square: false,
        }
    }

    /// The topology in which station `i` serves user `i`.
    pub fn square(link_count: usize) -> Self {
        let mut topology = Self::new(link_count, link_count);
        topology.set_serving(&(0..link_count).map(|link| T::from_f64(link as f64)).collect::<Vec<_>>());
        topology
    }

    /// Set each user's station from the station indices `serving[user]`. Cheap if they are unchanged.
    pub fn set_serving(&mut self, serving: &[T]) {
        let user_count = self.user_count();
        if self.serving_lanes[..user_count] == *serving {
            return;
        }
        self.serving_lanes[..user_count].copy_from_slice(serving);
        // Counting sort: each offset starts at the end of its cell, and moves back as the cell is filled.
        self.offsets.fill(0);
        for (station, &index) in self.serving.iter_mut().zip(serving) {
            *station = index.into() as u32;
            self.offsets[*station as usize] += 1;
        }
        for station in 1..self.offsets.len() {
            self.offsets[station] += self.offsets[station - 1];
        }
        for (user, &station) in self.serving.iter().enumerate().rev() {
            self.offsets[station as usize] -= 1;
            self.users[self.offsets[station as usize] as usize] = user as u32;
        }
        self.is_square = self.serving.iter().copied().eq(0..self.station_count() as u32);
    }

    /// Whether station `i` serves user `i`, and no other.
    #[inline(always)]
    pub fn is_square(&self) -> bool {
        self.is_square
    }

    #[inline(always)]
    pub fn station_count(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub fn user_count(&self) -> usize {
        self.serving.len()
    }

    #[inline(always)]
    pub fn get_station(&self, user: usize) -> usize {
        self.serving[user] as usize
    }

    /// Iterate over the users of `station`, in increasing order.
    #[inline(always)]
    pub fn iter_users(&self, station: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
        let users = &self.users[self.offsets[station] as usize..self.offsets[station + 1] as usize];
        users.iter().map(|&user| user as usize)
    }

    /// Return the row of the gain matrix from which `link` transmits.
    #[inline(always)]
    pub fn get_transmitter(&self, link: usize) -> usize {
        self.get_station(link)
    }

    /// Return the column of the gain matrix at which `link` receives.
    #[inline(always)]
    pub fn get_receiver(&self, link: usize) -> usize {
        link
    }

    /// The topology as `GainMatrix` takes it: None if it is square.
    #[inline(always)]
    pub fn as_non_square(&self) -> Option<&Self> {
        (!self.is_square).then_some(self)
    }

    /// Each user's station, as `set_serving` takes it.
    pub fn serving(&self) -> &[T] {
        &self.serving_lanes[..self.user_count()]
    }

    /// Each link's transmitter as a float, padded so that vectors load whole.
    #[inline(always)]
    pub fn transmitter_lanes(&self) -> &[T] {
        &self.serving_lanes
    }

    /// From one band's `power_w[link]`, fill `total_w[transmitter]` with each transmitter's power, and
    /// `intracell_w[link]` with the power of the other links of the same transmitter.
    ///
    /// The other links are summed, because the total minus the link's own power would cancel.
    #[inline(always)]
    pub fn sum_powers(&self, power_w: &[T], total_w: &mut [T], intracell_w: &mut [T]) {
        // With equal lengths, one bounds check covers both slices.
        let (power_w, intracell_w) = (&power_w[..self.user_count()], &mut intracell_w[..self.user_count()]);
        for (station, total) in total_w[..self.station_count()].iter_mut().enumerate() {
            let users = self.iter_users(station);
            let (mut prefix_sum, mut suffix_sum) = (T::ZERO, T::ZERO);
            for user in users.clone() {
                intracell_w[user] = prefix_sum;
                prefix_sum += power_w[user];
            }
            for user in users.rev() {
                intracell_w[user] += suffix_sum;
                suffix_sum += power_w[user];
            }
            *total = prefix_sum;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_users_and_sums_powers_by_station() {
        let mut topology = LinkTopology::new(3, 4);
        topology.set_serving(&[2.0, 0.0, 2.0, 2.0]);
        let cells: Vec<Vec<_>> = (0..3).map(|station| topology.iter_users(station).collect()).collect();
        assert_eq!(cells, [vec![1], vec![], vec![0, 2, 3]]);
        let (mut total_w, mut intracell_w) = ([0.0; 3], [0.0; 4]);
        topology.sum_powers(&[1.0, 2.0, 4.0, 8.0], &mut total_w, &mut intracell_w);
        assert_eq!((total_w, intracell_w), ([2.0, 0.0, 13.0], [12.0, 0.0, 9.0, 5.0]));
    }
}
