use std::time::Duration;

/// One line of the witness's log.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    /// `start`, `overlap`, `signal` or `exit`.
    pub what: String,
    /// The fencing token that it was given.
    pub token: u64,
    /// The id of the agent that ran it.
    pub leader: String,
    /// Its process id, as it sees it.
    pub pid: i32,
    /// When, since boot.
    pub at: Duration,
}

impl Sighting {
    /// The line to log.
    pub fn line(&self) -> String {
        format!(
            "{} {} {} {} {}\n",
            self.what,
            self.token,
            self.leader,
            self.pid,
            self.at.as_nanos()
        )
    }

    pub(crate) fn parse(line: &str) -> Option<Self> {
        let mut words = line.strip_suffix('\n')?.split(' ');
        Some(Self {
            what: words.next()?.to_owned(),
            token: words.next()?.parse().ok()?,
            leader: words.next()?.to_owned(),
            pid: words.next()?.parse().ok()?,
            at: Duration::from_nanos(words.next()?.parse().ok()?),
        })
    }
}
