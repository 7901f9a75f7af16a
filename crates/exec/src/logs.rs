//! What the commands of one run have printed, and how they ended.

use crate::observer::Observer;
use gate_sandbox::{End, Finished};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) struct Logs<'a> {
    observer: &'a dyn Observer,
    text: Mutex<String>,
    was_cut_off: AtomicBool,
}

impl<'a> Logs<'a> {
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, text: Mutex::default(), was_cut_off: AtomicBool::new(false) }
    }

    pub fn add(&self, name: &str, text: &str) {
        self.text.lock().push_str(text);
        self.observer.log(name, text);
    }

    /// With a name, the output goes into the attempt's logs.
    pub fn record(&self, name: Option<&str>, finished: Finished) -> Finished {
        self.was_cut_off.fetch_or(!matches!(finished.end, End::Exited(_)), Ordering::Relaxed);
        if let Some(name) = name {
            self.add(name, &finished.output.text());
        }
        finished
    }

    pub fn text(&self) -> String {
        self.text.lock().clone()
    }

    pub fn was_cut_off(&self) -> bool {
        self.was_cut_off.load(Ordering::Relaxed)
    }
}
