//! Change hints from inotify.

use std::io;
use std::path::{Path, PathBuf};

use futures::{StreamExt, future};
use inotify::{Inotify, WatchMask};
use soloist_lease::Changes;

/// Every swap ends in a rename into place, and every delete in an unlink.
const SWAPS: WatchMask = WatchMask::MOVED_TO.union(WatchMask::DELETE);

pub(crate) fn changes(group: &Path, record: PathBuf) -> io::Result<Changes> {
    let events = Inotify::init()?.into_event_stream([0; 4096])?;
    let mut watches = events.watches();
    watches.add(group, SWAPS)?;
    // The record's folder comes and goes with the record. The group's watch tells when it is back.
    let mut follow_record = move || drop(watches.add(&record, SWAPS));
    follow_record();
    Ok(events
        .take_while(|event| future::ready(event.is_ok()))
        .map(move |_| follow_record())
        .boxed())
}
