//! Parallel execution of independent tasks, with cooperative interruption.
//!
//! Threads are scoped to one call. A pool would save about 30 µs, but would deadlock a forked child.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// The amount of work that amortises spawning one thread.
const MIN_WORK_PER_THREAD_NS: f64 = 100e3;
/// The amount of work that makes the overhead of one task negligible.
const MIN_WORK_PER_TASK_NS: f64 = 40e3;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
static INTERRUPT_HOOK: OnceLock<fn() -> bool> = OnceLock::new();

/// Return the maximum thread count of one call. The default is the number of cores available to the process.
pub fn get_thread_count() -> usize {
    if THREAD_COUNT.load(Relaxed) == 0 {
        set_thread_count(thread::available_parallelism().map_or(1, usize::from));
    }
    THREAD_COUNT.load(Relaxed)
}

pub fn set_thread_count(count: usize) {
    THREAD_COUNT.store(count, Relaxed);
}

/// Register the function that long calls poll, on the calling thread, to learn whether to stop.
pub fn set_interrupt_hook(is_interrupted: fn() -> bool) {
    INTERRUPT_HOOK.get_or_init(|| is_interrupted);
}

/// Return the number of items in one task, if each takes `item_ns`.
pub fn compute_task_size(item_ns: f64) -> usize {
    (MIN_WORK_PER_TASK_NS / item_ns) as usize + 1
}

/// Tells one thread whether its call should stop.
pub struct InterruptChecker<'a> {
    /// Shared by all threads of the call.
    stop: &'a AtomicBool,
    polls_hook: bool,
    interval_start: Option<Instant>,
}

impl<'a> InterruptChecker<'a> {
    pub fn new(stop: &'a AtomicBool) -> Self {
        Self { stop, polls_hook: true, interval_start: None }
    }

    /// Create a checker that only reads `stop`. Worker threads must not call the hook, which runs Python.
    pub fn create_disabled(stop: &'a AtomicBool) -> Self {
        Self { polls_hook: false, ..Self::new(stop) }
    }

    /// Return `Error::Interrupted` if the call should stop.
    pub fn check(&mut self) -> Result<()> {
        let is_poll_due = self.polls_hook
            && self.interval_start.get_or_insert_with(Instant::now).elapsed() >= POLL_INTERVAL;
        if is_poll_due && !self.stop.load(Relaxed) {
            self.interval_start = None;
            if INTERRUPT_HOOK.get().is_some_and(|is_interrupted| is_interrupted()) {
                self.stop.store(true, Relaxed);
            }
        }
        if self.stop.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// Run `work` on every task. The estimated duration `total_ns` determines the thread count.
pub fn run_tasks<I: Send>(
    tasks: impl ExactSizeIterator<Item = I> + Send,
    total_ns: f64,
    work: impl Fn(I, &mut InterruptChecker) -> Result<()> + Sync,
) -> Result<()> {
    distribute_tasks(tasks, total_ns, InterruptChecker::new(&AtomicBool::new(false)), work)
}

/// Like `run_tasks`, for work that would leave its state inconsistent if it were interrupted.
pub fn run_tasks_uninterrupted<I: Send>(
    tasks: impl ExactSizeIterator<Item = I> + Send,
    total_ns: f64,
    work: impl Fn(I) -> Result<()> + Sync,
) -> Result<()> {
    let stop = AtomicBool::new(false);
    distribute_tasks(tasks, total_ns, InterruptChecker::create_disabled(&stop), |task, _| work(task))
}

fn distribute_tasks<I: Send>(
    tasks: impl ExactSizeIterator<Item = I> + Send,
    total_ns: f64,
    mut interrupt: InterruptChecker,
    work: impl Fn(I, &mut InterruptChecker) -> Result<()> + Sync,
) -> Result<()> {
    let useful_thread_count = ((total_ns / MIN_WORK_PER_THREAD_NS) as usize).min(tasks.len());
    if useful_thread_count < 2 || get_thread_count() < 2 {
        for (index, task) in tasks.enumerate() {
            if index > 0 {
                interrupt.check()?;
            }
            work(task, &mut interrupt)?;
        }
        return Ok(());
    }

    let (queue, stop) = (Mutex::new(tasks), interrupt.stop);
    let drain_queue = |interrupt: &mut InterruptChecker| loop {
        interrupt.check()?;
        let task = queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let Some(task) = task else { return Ok(()) };
        work(task, interrupt).inspect_err(|_| stop.store(true, Relaxed))?;
    };
    thread::scope(|scope| {
        let (sender, receiver) = channel();
        for sender in std::iter::repeat_n(sender, useful_thread_count.min(get_thread_count()) - 1) {
            let run_worker = move || sender.send(drain_queue(&mut InterruptChecker::create_disabled(stop)));
            // If a thread cannot be spawned, the others run its tasks.
            drop(thread::Builder::new().spawn_scoped(scope, run_worker));
        }
        let mut result = drain_queue(&mut interrupt);
        loop {
            let next_result = match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(worker_result) => worker_result,
                Err(RecvTimeoutError::Timeout) => interrupt.check(),
                Err(RecvTimeoutError::Disconnected) => return result,
            };
            // One thread's error interrupts the others, so report that error.
            if next_result.is_err() && matches!(result, Ok(()) | Err(Error::Interrupted)) {
                result = next_result;
            }
        }
    })
}

/// Fill `out[item, item_len]` by calling `work(first_item, chunk, interrupt)` on chunks of whole items.
///
/// Every chunk but the last holds a multiple of `item_multiple` items, each of which takes about `item_ns`.
pub fn fill_in_parallel<T: Send>(
    out: &mut [T],
    item_len: usize,
    item_ns: f64,
    item_multiple: usize,
    work: impl Fn(usize, &mut [T], &mut InterruptChecker) -> Result<()> + Sync,
) -> Result<()> {
    let task_size = compute_task_size(item_ns).next_multiple_of(item_multiple);
    let total_ns = (out.len() / item_len) as f64 * item_ns;
    let tasks = out.chunks_mut(task_size * item_len).enumerate();
    run_tasks(tasks, total_ns, |(index, chunk), interrupt| work(index * task_size, chunk, interrupt))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_visited_once() {
        let mut out = vec![0; 3000];
        let add_indices = |first_item: usize, chunk: &mut [usize], _: &mut InterruptChecker| {
            chunk.iter_mut().enumerate().for_each(|(offset, value)| *value += 3 * first_item + offset);
            Ok(())
        };
        fill_in_parallel(&mut out, 3, 1e4, 4, add_indices).unwrap();
        assert!(out.iter().copied().eq(0..3000));
    }

    #[test]
    fn error_of_the_failing_task_is_returned() {
        for failing_task in [0, 500, 999] {
            let result = run_tasks(0..1000, 1e9, |task, _| {
                crate::ensure!(task != failing_task, "task {task}");
                Ok(())
            });
            assert_eq!(result.unwrap_err().to_string(), format!("task {failing_task}"));
        }
    }
}
