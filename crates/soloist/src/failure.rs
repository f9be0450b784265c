use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

/// What to tell the user, and the code to exit with.
pub(crate) struct Failure {
    message: String,
    code: u8,
}

impl Failure {
    /// Bad usage or config.
    pub(crate) fn usage(cause: impl Display) -> Self {
        Self { message: format!("error: {cause}"), code: 2 }
    }

    pub(crate) fn report(self) -> ExitCode {
        let _ = writeln!(std::io::stderr(), "{}", self.message);
        ExitCode::from(self.code)
    }
}

impl From<soloist_manifest::Refusal> for Failure {
    fn from(refusal: soloist_manifest::Refusal) -> Self {
        // Each line starts with its position, for editors to follow.
        Self { message: refusal.to_string(), code: 2 }
    }
}

impl From<soloist_agent::Error> for Failure {
    fn from(error: soloist_agent::Error) -> Self {
        const EX_TEMPFAIL: u8 = 75;
        match error {
            soloist_agent::Error::Manifest(refusal) => refusal.into(),
            soloist_agent::Error::Manager(_) | soloist_agent::Error::UnsuitableStore(_) => {
                Self::usage(error)
            }
            soloist_agent::Error::Held(_) => Self { message: error.to_string(), code: EX_TEMPFAIL },
            _ => Self { code: 1, ..Self::usage(error) },
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self { code: 1, ..Self::usage(error) }
    }
}
