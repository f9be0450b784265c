//! A bounded queue with a thread that empties it into something that may block.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;

const MIB: usize = 1024 * 1024;
/// What one source, and all together, may have queued.
const SOURCE_LIMIT: usize = 8 * MIB;
const SHARED_LIMIT: usize = 16 * MIB;
/// Beyond that there is room for sources with little queued, so that floods cost them nothing.
const QUIET_SOURCE: usize = MIB / 8;
const HARD_LIMIT: usize = 24 * MIB;
/// The memory that an item takes besides its bytes.
const ITEM_COST: usize = 192;
/// A reader that takes nothing for this long has stalled.
const STALL: Duration = Duration::from_millis(200);

pub(crate) struct Outlet {
    place: &'static str,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The first item stays until it has been written.
    items: VecDeque<Item>,
    size: usize,
    sources: BTreeMap<String, Source>,
    closed: bool,
}

#[derive(Clone)]
struct Item {
    source: String,
    lines: Bytes,
    dropped_before: u64,
}

#[derive(Default)]
struct Source {
    size: usize,
    dropped: u64,
    /// Drops that the output itself does not mention yet.
    unmarked: u64,
}

#[derive(PartialEq)]
pub(crate) enum Offer {
    Queued,
    FirstDrop,
    Dropped,
}

impl Offer {
    pub(crate) fn is_first_drop(&self) -> bool {
        *self == Self::FirstDrop
    }
}

impl Outlet {
    pub(crate) fn start(
        place: &'static str,
        write: impl FnMut(&str, &[u8]) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let writer = shared.clone();
        std::thread::Builder::new()
            .name(place.to_owned())
            .spawn(move || writer.keep_writing(place, write))?;
        Ok(Self { place, shared })
    }

    pub(crate) fn place(&self) -> &'static str {
        self.place
    }

    pub(crate) fn offer(&self, name: &str, lines: Bytes) -> Offer {
        let mut queue = self.shared.lock();
        let total = queue.size + cost(&lines);
        let source = queue.sources.entry(name.to_owned()).or_default();
        let limit = if source.size < QUIET_SOURCE { HARD_LIMIT } else { SHARED_LIMIT };
        if total > limit || source.size + cost(&lines) > SOURCE_LIMIT {
            return source.drop_lines(&lines);
        }
        source.size += cost(&lines);
        let dropped_before = std::mem::take(&mut source.unmarked);
        queue.size = total;
        queue.items.push_back(Item { source: name.to_owned(), lines, dropped_before });
        self.shared.changed.notify_all();
        Offer::Queued
    }

    pub(crate) fn dropped(&self, name: &str) -> u64 {
        self.shared.lock().sources.get(name).map_or(0, |source| source.dropped)
    }

    /// Waits for the queue to empty, within reason, and gives the lines that each source has lost.
    pub(crate) fn finish(&self) -> BTreeMap<String, u64> {
        let began = Instant::now();
        let mut queue = self.shared.lock();
        let mut stalled = false;
        while !queue.items.is_empty() && !stalled && began.elapsed() < Duration::from_secs(1) {
            let (woken, wait) = self
                .shared
                .changed
                .wait_timeout(queue, STALL)
                .unwrap_or_else(PoisonError::into_inner);
            (queue, stalled) = (woken, wait.timed_out());
        }
        let mut lost: BTreeMap<_, _> =
            queue.sources.iter().map(|(name, source)| (name.clone(), source.dropped)).collect();
        queue
            .items
            .iter()
            .for_each(|item| *lost.entry(item.source.clone()).or_default() += count(&item.lines));
        lost.retain(|_, lines| *lines > 0);
        lost
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next(&self) -> Option<Item> {
        let queue =
            self.changed.wait_while(self.lock(), |queue| queue.items.is_empty() && !queue.closed);
        queue.unwrap_or_else(PoisonError::into_inner).items.front().cloned()
    }

    fn keep_writing(&self, place: &str, mut write: impl FnMut(&str, &[u8]) -> io::Result<()>) {
        let mut was_failing = false;
        while let Some(Item { source: name, lines, dropped_before }) = self.next() {
            if dropped_before > 0 {
                let _ = write(
                    &name,
                    format!("[soloist dropped {dropped_before} lines here]\n").as_bytes(),
                );
            }
            let outcome = write(&name, &lines);
            if let Some(error) = outcome.as_ref().err().filter(|_| !was_failing) {
                tracing::warn!("cannot write to {place}, so lines are being dropped: {error}");
            }
            was_failing = outcome.is_err();

            let mut queue = self.lock();
            queue.items.pop_front();
            queue.size -= cost(&lines);
            let source = queue.sources.entry(name.clone()).or_default();
            source.size -= cost(&lines);
            if was_failing {
                source.unmarked += dropped_before;
                source.drop_lines(&lines);
            } else if source.size == 0 && source.dropped == 0 {
                queue.sources.remove(&name);
            }
            self.changed.notify_all();
        }
    }
}

impl Source {
    fn drop_lines(&mut self, lines: &[u8]) -> Offer {
        let (first, lines) = (self.dropped == 0, count(lines));
        self.dropped += lines;
        self.unmarked += lines;
        if first { Offer::FirstDrop } else { Offer::Dropped }
    }
}

fn cost(lines: &[u8]) -> usize {
    lines.len() + ITEM_COST
}

fn count(lines: &[u8]) -> u64 {
    lines.split_inclusive(|byte| *byte == b'\n').count() as u64
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_flood_behind_a_stalled_reader_is_counted_and_marked_and_costs_others_nothing() {
        let (written, reader) = mpsc::sync_channel(0);
        let write = move |name: &str, lines: &[u8]| {
            written.send((name.to_owned(), lines.to_vec())).map_err(io::Error::other)
        };
        let outlet = Outlet::start("test", write).unwrap();
        let line = Bytes::from(vec![b'x'; MIB]);
        for name in ["a", "b", "c"].repeat(10) {
            outlet.offer(name, line.clone());
        }
        assert!(outlet.offer("quiet", "hello\n".into()) == Offer::Queued);
        assert_eq!((outlet.dropped("a"), outlet.dropped("quiet")), (5, 0));
        assert_eq!(outlet.finish()["a"], 10);

        assert_eq!(reader.iter().position(|(name, _)| name == "quiet"), Some(15));
        outlet.offer("a", "back\n".into());
        assert_eq!(reader.recv().unwrap().1, b"[soloist dropped 5 lines here]\n");
    }
}
