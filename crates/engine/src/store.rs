//! The only module that knows sled, and the only one that can change a task's state.

mod key;
mod transaction;

pub use transaction::Task;
pub(crate) use transaction::Transaction;

use crate::{AttemptRecord, EngineError, State, StateChange, TaskDetails, TaskId};
use gate_contract::Contract;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

pub(crate) const FORMAT_VERSION: u32 = 1;
const CACHE_BYTES: u64 = 16 << 20;

pub(crate) struct Store {
    folder: PathBuf,
    /// `None` after a failed write. sled then refuses everything, and holds what the disk doesn't, until it is reopened.
    open: RwLock<Option<Database>>,
    /// The latest event's. Holding it makes writes take turns, and be announced in their order.
    last_sequence: Mutex<u64>,
    /// The tasks in each state. They are counted when first asked for, so that starting takes no longer with more.
    counts: Mutex<Option<[u64; State::ALL.len()]>>,
    announce: Box<dyn Fn(StateChange) + Send + Sync>,
}

pub struct Page {
    pub tasks: Vec<Task>,
    /// Pass it as `before` for the next page.
    pub next: Option<u64>,
}

struct Database {
    db: sled::Db,
    /// sled's own flush does not reach the disk, so this file is synced after it.
    file: File,
}

impl Database {
    fn open(folder: &Path) -> Result<Self, EngineError> {
        let open = || {
            sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()
        };
        // The lock may linger in a process that is being forked, or in one of sled's own threads.
        let tries =
            (0..100).map(|_| open().inspect_err(|_| std::thread::sleep(Duration::from_millis(20))));
        let db = tries.into_iter().find(Result::is_ok).unwrap_or_else(open)?;
        Ok(Self { db, file: File::open(folder.join("db"))? })
    }

    fn write(&self, batch: sled::Batch) -> Result<(), EngineError> {
        self.db.apply_batch(batch)?;
        self.db.flush()?;
        self.file.sync_data()?;
        Ok(())
    }
}

impl From<sled::Error> for EngineError {
    fn from(error: sled::Error) -> Self {
        Self::Internal(format!("the store failed: {error}"))
    }
}

impl Store {
    pub fn open(
        folder: &Path,
        announce: impl Fn(StateChange) + Send + Sync + 'static,
    ) -> Result<Self, EngineError> {
        let store = Self {
            folder: folder.to_owned(),
            open: RwLock::new(None),
            last_sequence: Mutex::new(0),
            counts: Mutex::new(None),
            announce: Box::new(announce),
        };
        match store.read::<u32>(key::VERSION)? {
            None => store.load([(key::VERSION.to_owned(), FORMAT_VERSION.into())])?,
            Some(version) => check_version(version, &format!("the store in {}", folder.display()))?,
        }
        Ok(Self { last_sequence: Mutex::new(store.latest_event()?), ..store })
    }

    fn latest_event(&self) -> Result<u64, EngineError> {
        match self.scan::<StateChange>(key::ALL_EVENTS, 0..=u64::MAX).next_back() {
            Some(change) => Ok(change?.sequence),
            None => Ok(0),
        }
    }

    fn with_database<T>(
        &self,
        use_it: impl FnOnce(&Database) -> Result<T, EngineError>,
    ) -> Result<T, EngineError> {
        if let Some(database) = &*self.open.read().unwrap_or_else(PoisonError::into_inner) {
            return use_it(database);
        }
        let mut open = self.open.write().unwrap_or_else(PoisonError::into_inner);
        let database = open.take().map_or_else(|| Database::open(&self.folder), Ok)?;
        use_it(open.insert(database))
    }

    fn write(&self, batch: sled::Batch) -> Result<(), EngineError> {
        self.with_database(|database| database.write(batch))
            .inspect_err(|_| *self.open.write().unwrap_or_else(PoisonError::into_inner) = None)
    }

    /// Hands every record to `take`, with no write in between.
    pub fn dump(
        &self,
        mut take: impl FnMut(&str, &[u8]) -> std::io::Result<()>,
    ) -> Result<(), EngineError> {
        let _no_writes = self.last_sequence.lock().unwrap_or_else(PoisonError::into_inner);
        self.with_database(|database| {
            database.db.iter().try_for_each(|entry| {
                let (key, value) = entry?;
                Ok(take(&String::from_utf8_lossy(&key), &value)?)
            })
        })
    }

    /// Writes records as a dump gave them.
    pub fn load(
        &self,
        records: impl IntoIterator<Item = (String, serde_json::Value)>,
    ) -> Result<(), EngineError> {
        let mut batch = sled::Batch::default();
        records.into_iter().for_each(|(key, value)| {
            batch.insert(key.into_bytes(), value.to_string().into_bytes())
        });
        self.write(batch)
    }

    /// The call that had this id, and the attempt that was the latest after it.
    pub fn request(
        &self,
        id: &TaskId,
        request_id: &str,
    ) -> Result<Option<(String, u32)>, EngineError> {
        self.read(&key::request(id, request_id))
    }

    /// Writes a pending task, and whatever `change` then does to it.
    pub fn create(
        &self,
        id: &TaskId,
        details: TaskDetails,
        contract: &Contract,
        change: impl FnOnce(&mut Transaction) -> Result<(), EngineError>,
    ) -> Result<Task, EngineError> {
        let now = SystemTime::now();
        let new = || {
            self.refuse_existing(id)?;
            Ok(Task {
                id: id.clone(),
                state: State::Pending,
                sequence: 0,
                first_sequence: 0,
                created: now,
                updated: now,
                details,
            })
        };
        self.transact(new, |transaction| {
            transaction.enter(State::Pending);
            transaction.task.first_sequence = transaction.last_sequence;
            transaction.put(
                key::numbered(key::BY_AGE, transaction.last_sequence),
                &(transaction.last_sequence, id),
            )?;
            transaction.set_contract(contract)?;
            change(transaction)
        })
    }

    pub fn update(
        &self,
        id: &TaskId,
        change: impl FnOnce(&mut Transaction) -> Result<(), EngineError>,
    ) -> Result<Task, EngineError> {
        self.transact(|| self.task(id), change)
    }

    fn transact(
        &self,
        load: impl FnOnce() -> Result<Task, EngineError>,
        change: impl FnOnce(&mut Transaction) -> Result<(), EngineError>,
    ) -> Result<Task, EngineError> {
        let mut last_sequence = self.last_sequence.lock().unwrap_or_else(PoisonError::into_inner);
        // A write that failed may have reached the disk all the same.
        *last_sequence = self.latest_event()?;
        let mut transaction = Transaction {
            task: load()?,
            batch: sled::Batch::default(),
            last_sequence: *last_sequence,
            changes: Vec::new(),
        };
        let (state_before, is_new) = (transaction.task.state, transaction.task.sequence == 0);
        change(&mut transaction)?;
        let (task, changes) = (transaction.task.clone(), std::mem::take(&mut transaction.changes));
        transaction.put(key::task(&task.id), &task)?;
        let place_among = |state: State| key::numbered(&key::by_state(state), task.first_sequence);
        transaction.batch.remove(place_among(state_before).into_bytes());
        transaction.put(place_among(task.state), &(task.first_sequence, &task.id))?;
        for change in &changes {
            transaction.put(key::numbered(key::ALL_EVENTS, change.sequence), change)?;
            transaction.put(key::numbered(&key::events(&task.id), change.sequence), change)?;
        }
        let unfinished = format!("{}{}", key::UNFINISHED, task.id);
        if task.state.awaits_verdict()
            || task.details.awaits_notice
            || task.details.awaits_baseline_run && !task.state.is_final()
        {
            transaction.put(unfinished, &task.id)?;
        } else {
            transaction.batch.remove(unfinished.into_bytes());
        }
        let counts = self.kept_counts().take();
        self.write(transaction.batch)?;
        *self.kept_counts() = counts.map(|mut counts| {
            counts[task.state as usize] += 1;
            counts[state_before as usize] -= u64::from(!is_new);
            counts
        });
        *last_sequence = transaction.last_sequence;
        for change in changes {
            tracing::info!(task = %change.task_id, attempt = change.attempt, "{}", change.state);
            (self.announce)(change);
        }
        Ok(task)
    }

    fn kept_counts(&self) -> MutexGuard<'_, Option<[u64; State::ALL.len()]>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn counts(&self) -> Result<Vec<(State, u64)>, EngineError> {
        let _no_writes = self.last_sequence.lock().unwrap_or_else(PoisonError::into_inner);
        let mut kept = self.kept_counts();
        let count = |database: &Database, state| {
            database.db.scan_prefix(key::by_state(state)).count() as u64
        };
        let counts = kept.map_or_else(
            || self.with_database(|database| Ok(State::ALL.map(|state| count(database, state)))),
            Ok,
        )?;
        Ok(State::ALL.into_iter().zip(*kept.insert(counts)).collect())
    }

    pub fn refuse_existing(&self, id: &TaskId) -> Result<(), EngineError> {
        match self.read::<Task>(&key::task(id))? {
            Some(task) => Err(EngineError::AlreadyExists(task.id, task.state)),
            None => Ok(()),
        }
    }

    pub fn task(&self, id: &TaskId) -> Result<Task, EngineError> {
        self.read(&key::task(id))?.ok_or_else(|| EngineError::NotFound(id.clone()))
    }

    pub fn contract(&self, id: &TaskId) -> Result<Contract, EngineError> {
        self.read(&key::contract(id))?.ok_or_else(|| EngineError::NotFound(id.clone()))
    }

    pub fn brief(&self, id: &TaskId) -> Result<Option<String>, EngineError> {
        self.read(&key::brief(id))
    }

    pub fn attempts(
        &self,
        id: &TaskId,
        numbers: RangeInclusive<u32>,
    ) -> impl DoubleEndedIterator<Item = Result<AttemptRecord, EngineError>> + use<> {
        self.scan(&key::attempts(id), u64::from(*numbers.start())..=u64::from(*numbers.end()))
    }

    /// The verdicts that `task` had when it was read.
    pub fn judged_attempts(&self, task: &Task) -> Result<Vec<AttemptRecord>, EngineError> {
        let latest = task.details.attempt - u32::from(task.state.awaits_verdict());
        self.attempts(&task.id, 0..=latest).collect()
    }

    pub fn latest_verdict(&self, id: &TaskId) -> Result<Option<AttemptRecord>, EngineError> {
        self.attempts(id, 0..=u32::MAX).next_back().transpose()
    }

    /// Up to `size` tasks, newest first.
    pub fn page(
        &self,
        state: Option<State>,
        size: usize,
        before: Option<u64>,
    ) -> Result<Page, EngineError> {
        let mut tasks = Vec::new();
        for entry in self.ids_by_age(state, before.unwrap_or(u64::MAX)) {
            let (created, id) = entry?;
            let task = self.task(&id)?;
            if state.is_some_and(|state| task.state != state) {
                continue;
            }
            if tasks.len() == size {
                return Ok(Page { tasks, next: Some(created + 1) });
            }
            tasks.push(task);
        }
        Ok(Page { tasks, next: None })
    }

    /// The ids of the tasks that were created before the event `before`, newest first, each with its own event.
    fn ids_by_age(
        &self,
        state: Option<State>,
        before: u64,
    ) -> impl Iterator<Item = Result<(u64, TaskId), EngineError>> + use<> {
        self.scan(
            &state.map_or(key::BY_AGE.to_owned(), key::by_state),
            0..=before.saturating_sub(1),
        )
        .rev()
    }

    pub fn changes_after(
        &self,
        id: Option<&TaskId>,
        sequence: u64,
    ) -> impl DoubleEndedIterator<Item = Result<StateChange, EngineError>> + use<> {
        self.scan(
            &id.map_or(key::ALL_EVENTS.to_owned(), key::events),
            sequence.saturating_add(1)..=u64::MAX,
        )
    }

    /// Every event up to this one is on disk.
    pub fn last_sequence(&self) -> u64 {
        *self.last_sequence.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn unfinished(&self) -> Result<Vec<Task>, EngineError> {
        let ids: Vec<_> = self.with_database(|database| {
            Ok(database.db.scan_prefix(key::UNFINISHED).values().collect())
        })?;
        ids.into_iter().map(|id| self.task(&serde_json::from_slice(&id?)?)).collect()
    }

    fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, EngineError> {
        match self.with_database(|database| Ok(database.db.get(key)?))? {
            Some(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
            None => Ok(None),
        }
    }

    fn scan<T: DeserializeOwned>(
        &self,
        prefix: &str,
        numbers: RangeInclusive<u64>,
    ) -> impl DoubleEndedIterator<Item = Result<T, EngineError>> + use<T> {
        let range = key::numbered(prefix, *numbers.start())..=key::numbered(prefix, *numbers.end());
        let (entries, failure) = match self.with_database(|database| Ok(database.db.range(range))) {
            Ok(entries) => (Some(entries), None),
            Err(error) => (None, Some(Err(error))),
        };
        entries
            .into_iter()
            .flatten()
            .map(|entry| Ok(serde_json::from_slice(&entry?.1)?))
            .chain(failure)
    }
}

pub(crate) fn check_version(version: u32, subject: &str) -> Result<(), EngineError> {
    if version == FORMAT_VERSION {
        return Ok(());
    }
    Err(EngineError::Invalid(format!(
        "{subject} has format {version}, and this gate reads only format {FORMAT_VERSION}. Upgrade gate"
    )))
}

#[cfg(test)]
mod tests;
