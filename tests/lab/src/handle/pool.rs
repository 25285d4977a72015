//! The clusters that this process's tests take turns with.

use std::sync::{Condvar, Mutex, PoisonError};

use anyhow::Result;

use crate::cluster::{Cluster, Options};
use crate::runtime::{block_on, lock};

/// Each takes about a gigabyte, so a machine with many cores must not start one for each.
const MOST_AT_ONCE: usize = 6;

static IDLE: Mutex<Vec<Cluster>> = Mutex::new(Vec::new());
static LEASED: Mutex<usize> = Mutex::new(0);
static RETURNED: Condvar = Condvar::new();

/// Holds this many of the turns.
pub struct Lease(usize);

impl Lease {
    pub fn take() -> Self {
        Self::of(1)
    }

    pub fn take_all_but_one() -> Self {
        Self::of(MOST_AT_ONCE - 1)
    }

    fn of(turns: usize) -> Self {
        for _ in 0..turns {
            let waited = RETURNED.wait_while(lock(&LEASED), |leased| *leased >= MOST_AT_ONCE);
            *waited.unwrap_or_else(PoisonError::into_inner) += 1;
        }
        Self(turns)
    }

    pub fn cluster(&self) -> Result<Cluster> {
        let idle = lock(&IDLE).pop();
        if let Some(mut cluster) = idle {
            match block_on(cluster.reset()) {
                Ok(()) => return Ok(cluster),
                Err(error) => eprintln!("lab: starting a new cluster, since {error:#}"),
            }
        }
        block_on(Cluster::start(Options::default()))
    }

    pub fn give_back(self, cluster: Cluster) {
        lock(&IDLE).push(cluster);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *lock(&LEASED) -= self.0;
        RETURNED.notify_all();
    }
}
