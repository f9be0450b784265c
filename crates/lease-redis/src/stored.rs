//! A record in the hash is `STAMP RUN TEXT`: a random stamp, and the run id of the server that took
//! the write. A restarted or promoted server has a new run id, and may hold an old state.

use soloist_lease::{Entry, Holder, Key, LeaseRecord, Version};

pub(crate) fn encode(stamp: &str, run: &str, text: &str) -> String {
    format!("{stamp} {run} {text}")
}

/// With the reader's run id in it, an old state that comes back does not pass for an unchanged one.
pub(crate) fn version(stamp: &str, run: &str) -> Version {
    Version::new(format!("{stamp} {run}"))
}

pub(crate) fn stamp_of(version: &Version) -> &str {
    version.as_str().split(' ').next().unwrap_or_default()
}

pub(crate) fn decode(key: &Key, content: &[u8], run: &str) -> Entry {
    let content = String::from_utf8_lossy(content);
    let mut parts = content.splitn(3, ' ');
    let [stamp, written_in, text] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let is_from_another_run = !run.is_empty() && !written_in.is_empty() && written_in != run;
    let text = match LeaseRecord::decode(text) {
        // Somebody may have taken it since, in a write that was lost.
        Ok(mut record) if key.is_lease() && is_from_another_run && record.holder.is_none() => {
            record.holder = Some(Holder::unknown());
            record.encode()
        }
        _ => text.to_owned(),
    };
    Entry::new(version(stamp, run), text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_a_release_is_believed_only_in_the_run_that_saw_it() {
        let read = |run| decode(&Key::lease(), include_bytes!("../fixtures/field-v1.txt"), run);
        let holder = |run| LeaseRecord::decode(&read(run).value).unwrap().holder;
        assert_eq!(
            [holder("run1"), holder(""), holder("run2")],
            [None, None, Some(Holder::unknown())]
        );
        assert_ne!(read("run1").version, read("run2").version);
        assert_eq!(stamp_of(&read("run2").version), "5d41402abc4b2a76");
    }
}
