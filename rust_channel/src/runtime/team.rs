//! A team of threads that work on one problem and synchronise at barriers.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use super::threads::InterruptChecker;
use crate::error::{Error, Result};

/// The thread with index `rank` in a team of `team_size` threads.
pub struct TeamMember<'a> {
    pub rank: usize,
    pub team_size: usize,
    arrival_count: &'a AtomicUsize,
    has_any_exited: &'a AtomicBool,
}

impl TeamMember<'_> {
    /// Wait until all members have reached barrier `index`. Fails if a member has exited instead.
    ///
    /// This spins, because barriers are microseconds apart.
    pub fn wait_at_barrier(&self, index: usize) -> Result<()> {
        self.arrival_count.fetch_add(1, AcqRel);
        loop {
            let has_any_exited = self.has_any_exited.load(Acquire);
            if self.arrival_count.load(Acquire) >= (index + 1) * self.team_size {
                return Ok(());
            }
            if has_any_exited {
                return Err(Error::Interrupted);
            }
            thread::yield_now();
        }
    }
}

impl Drop for TeamMember<'_> {
    fn drop(&mut self) {
        self.has_any_exited.store(true, Release);
    }
}

/// Run `work` on `team_size` threads, and return the result of the calling thread, which has rank 0.
pub fn run_team<R>(
    team_size: usize,
    interrupt: &mut InterruptChecker,
    work: &(impl Fn(&TeamMember, &mut InterruptChecker) -> Result<R> + Sync),
) -> Result<R> {
    let (arrival_count, has_any_exited, stop) = &Default::default();
    let create_member = |rank| TeamMember { rank, team_size, arrival_count, has_any_exited };
    let result = thread::scope(|scope| {
        let (leader, mut workers) = (create_member(0), Vec::new());
        for member in (1..team_size).map(create_member) {
            let run_worker = move || work(&member, &mut InterruptChecker::create_disabled(stop)).map(drop);
            workers.push(thread::Builder::new().spawn_scoped(scope, run_worker).ok()?);
        }
        let mut result = work(&leader, interrupt);
        drop(leader);
        // One member's error interrupts the others, so report that error.
        for worker in workers {
            if let (Ok(Err(cause)), Err(Error::Interrupted)) = (worker.join(), &result) {
                result = Err(cause);
            }
        }
        Some(result)
    });
    // If a thread could not be spawned, run on the calling thread alone.
    result.unwrap_or_else(|| run_team(1, interrupt, work))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn barrier_waits_for_all_members_and_an_error_stops_the_team() {
        let (stop, step_count) = (AtomicBool::new(false), AtomicUsize::new(0));
        let result = run_team(3, &mut InterruptChecker::new(&stop), &|member, _| {
            for step in 0..100 {
                crate::ensure!((member.rank, step) != (2, 50), "rank 2 failed");
                step_count.fetch_add(1, AcqRel);
                member.wait_at_barrier(step)?;
                assert!(step_count.load(Acquire) >= 3 * (step + 1));
            }
            Ok(())
        });
        assert_eq!(result.unwrap_err().to_string(), "rank 2 failed");
    }
}
