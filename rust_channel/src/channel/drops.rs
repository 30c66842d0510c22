//! Batches of drops: random user positions with their path loss and shadowing (β in eq. 1).

use super::propagation::model::PropagationModel;
use crate::error::Result;
use crate::random::DropId;
use crate::runtime::threads::{compute_task_size, run_tasks};

/// Fill `large_scale[drop, row, user]` and `users_m[drop, user, 2]` for the drops from `first_drop`.
///
/// There is a row for each station or, in the square form, a copy of its station's row for each user.
pub fn generate_drops(
    model: &dyn PropagationModel,
    first_drop: DropId,
    large_scale: &mut [f64],
    users_m: &mut [f64],
) -> Result<()> {
    let (user_count, path_count) = (model.user_count(), model.path_count());
    let drop_count = users_m.len() / (2 * user_count);
    let (drop_len, drop_ns) = (large_scale.len() / drop_count, model.gain_cost_ns() * path_count as f64);
    let task_size = compute_task_size(drop_ns);
    let tasks =
        large_scale.chunks_mut(task_size * drop_len).zip(users_m.chunks_mut(task_size * user_count * 2));
    run_tasks(tasks.enumerate(), drop_ns * drop_count as f64, |(task, (large_scale, users_m)), _| {
        let drops = large_scale.chunks_mut(drop_len).zip(users_m.chunks_mut(user_count * 2));
        for (index, (gains, users_m)) in (task * task_size..).zip(drops) {
            let state = model.sample_drop(first_drop.advance_by(index));
            users_m.copy_from_slice(state.users_m.as_flattened());
            model.compute_gains(&state, &mut gains[..path_count]);
            if drop_len > path_count {
                // Start at the last row, so that no row is overwritten before it is copied.
                for user in (0..user_count).rev() {
                    let offset = model.get_cell(user) * user_count;
                    gains.copy_within(offset..offset + user_count, user * user_count);
                }
            }
        }
        Ok(())
    })
}
