//! How long to go on waiting: until nothing has improved for a while, or the admin says stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::model::{Error, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const USUAL_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const MEASURE_INTERVAL: Duration = Duration::from_secs(2);
/// An idle JVM reads and writes a little all the time; recovery and replication move far more.
const REAL_WORK_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Returns whether it had been asked for before.
    pub fn request(&self) -> bool {
        self.0.swap(true, Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(Error::task("interrupted").hint("the same command finishes the job")),
            false => Ok(()),
        }
    }
}

pub struct Patience {
    pub limit: Duration,
    began: Instant,
    last_progress: Instant,
    last_pause: Instant,
    last_measure: Instant,
    /// How long the look before the last took.
    earlier_look: Duration,
    nearest: usize,
    most_bytes: u64,
    work_done: Option<u64>,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        let now = Instant::now();
        let (began, last_progress, last_pause, last_measure) = (now, now, now, now);
        Self {
            limit,
            began,
            last_progress,
            last_pause,
            last_measure,
            earlier_look: Duration::ZERO,
            nearest: usize::MAX,
            most_bytes: 0,
            work_done: None,
        }
    }

    pub fn progress(&mut self) {
        self.last_progress = Instant::now();
    }

    /// Only a new best is progress, so that flapping cannot keep a wait alive.
    pub fn distance(&mut self, distance: usize, bytes: u64) {
        if distance < self.nearest || distance == self.nearest && bytes > self.most_bytes {
            (self.nearest, self.most_bytes) = (distance, bytes);
            self.progress();
        }
    }

    /// Takes the count of bytes that a process has read and written so far.
    pub fn work(&mut self, bytes: u64) {
        if bytes.abs_diff(*self.work_done.get_or_insert(bytes)) >= REAL_WORK_BYTES {
            self.work_done = Some(bytes);
            self.progress();
        }
    }

    /// Whether it is time for the costlier look that tells slow progress from none.
    pub fn is_time_to_measure(&mut self) -> bool {
        let is_time = self.last_measure.elapsed() >= MEASURE_INTERVAL.min(self.limit / 4);
        if is_time {
            self.last_measure = Instant::now();
        }
        is_time
    }

    pub fn is_spent(&self) -> bool {
        self.last_progress.elapsed() >= self.limit
    }

    /// Looks less often as a wait grows long, and rests as long as a look takes, so that a large cluster is not kept
    /// busy by being asked. One slow look, such as the first at a new JVM, does not count.
    pub async fn pause(&mut self) {
        let least = (self.began.elapsed() / 250).clamp(SHORTEST_PAUSE, USUAL_PAUSE);
        let look = self.last_pause.elapsed();
        let usual_look = look.min(std::mem::replace(&mut self.earlier_look, look));
        tokio::time::sleep(usual_look.clamp(least, LONGEST_PAUSE)).await;
        self.last_pause = Instant::now();
    }
}
