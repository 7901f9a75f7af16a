//! A bounded number of runs at a time, in the order in which they came.

use gate_sandbox::Cancel;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const CANCEL_TICK: Duration = Duration::from_millis(50);

pub(crate) struct Pool {
    slots: Arc<Semaphore>,
    runtime: Handle,
}

/// A run's place in the pool.
pub(crate) struct Slot {
    permit: Mutex<Option<OwnedSemaphorePermit>>,
    slots: Arc<Semaphore>,
    runtime: Handle,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { slots: Arc::new(Semaphore::new(size)), runtime: Handle::current() }
    }

    /// Queues `run`. It gets a thread that outlives its children, since a sandbox dies with the thread that started it.
    pub fn spawn(&self, run: impl FnOnce(&Slot) + Send + 'static) {
        let (slots, runtime) = (Arc::clone(&self.slots), self.runtime.clone());
        self.runtime.spawn(async move {
            let Ok(permit) = Arc::clone(&slots).acquire_owned().await else { return };
            let slot = Slot { permit: Mutex::new(Some(permit)), slots, runtime };
            std::thread::spawn(move || run(&slot));
        });
    }

    /// Drops the runs that are still queued.
    pub fn close(&self) {
        self.slots.close();
    }
}

impl Slot {
    /// Lets another run have the place until `event` has happened. A run that is cancelled by then needs none.
    pub fn give_way_until(&self, event: impl Future<Output = ()>, cancel: &Cancel) {
        let mut permit = self.permit.lock();
        *permit = None;
        *permit = self.runtime.block_on(async {
            event.await;
            let mut acquire = std::pin::pin!(Arc::clone(&self.slots).acquire_owned());
            while !cancel.is_cancelled() {
                if let Ok(permit) = tokio::time::timeout(CANCEL_TICK, &mut acquire).await {
                    return permit.ok();
                }
            }
            None
        });
    }
}
