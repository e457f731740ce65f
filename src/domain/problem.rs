//! Errors that are written for a person, and the library's error type.

use std::fmt::{self, Debug, Display, Formatter};

/// What a call of the library fails with.
pub struct Error(anyhow::Error);

/// What an [`Error`] asks of the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting is wrong.
    Usage,
    /// It cannot be done as things stand, such as to apply a change over a conflict, or to open a
    /// run that another process holds.
    Refused,
    /// The run was interrupted or cancelled meanwhile.
    Interrupted,
    /// The disk, the database or a program failed.
    System,
}

impl Error {
    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        match cause::<Problem>(&self.0) {
            Some(problem) if problem.usage => ErrorKind::Usage,
            Some(_) => ErrorKind::Refused,
            None if cause::<Halt>(&self.0).is_some() => ErrorKind::Interrupted,
            None => ErrorKind::System,
        }
    }

    /// What a person can do next.
    pub fn hint(&self) -> Option<&str> {
        Some(&cause::<Problem>(&self.0)?.hint)
    }
}

#[doc(hidden)]
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self(error)
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{:#}", self.0)
    }
}

impl Debug for Error {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.0, out)
    }
}

impl std::error::Error for Error {}

/// The `T` behind an error. Unlike `downcast_ref`, it also looks inside an [`Error`], which our own
/// front ends get from the library's calls as any caller does.
pub(crate) fn cause<T>(error: &anyhow::Error) -> Option<&T>
where
    T: Display + Debug + Send + Sync + 'static,
{
    match error.downcast_ref::<T>() {
        Some(found) => Some(found),
        None => cause(&error.downcast_ref::<Error>()?.0),
    }
}

/// An error and its next step on one line, for a place that has room for no more.
pub(crate) fn with_hint(error: &anyhow::Error) -> String {
    match cause::<Problem>(error) {
        Some(problem) => format!("{error:#}; {}", problem.hint),
        None => format!("{error:#}"),
    }
}

/// An error that we foresaw: its cause, and what to do next.
#[derive(Debug)]
pub(crate) struct Problem {
    pub message: String,
    pub hint: String,
    /// The command line or the settings are wrong, as opposed to the world.
    pub usage: bool,
    /// The same command would go ahead with `--force`.
    pub can_force: bool,
}

impl Problem {
    fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: hint.into(),
            usage: false,
            can_force: false,
        }
    }

    pub fn failure(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
        Self::new(message, hint).into()
    }

    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
        let mut problem = Self::new(message, hint);
        problem.usage = true;
        problem.into()
    }

    pub fn forceable(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
        let mut problem = Self::new(message, hint);
        problem.can_force = true;
        problem.into()
    }
}

impl Display for Problem {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// How a person stops a run. As an error, it unwinds the work in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Halt {
    /// The run can be resumed.
    Interrupt,
    /// The run ends for good.
    Cancel,
}

impl Display for Halt {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Halt {}

/// The candidate that is closest to a mistyped name, if any is close.
pub(crate) fn nearest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    const LIKENESS_MIN: f64 = 0.75;
    let mut best = None;
    let mut best_likeness = LIKENESS_MIN;
    for candidate in candidates {
        let likeness = strsim::jaro_winkler(name, candidate);
        if likeness > LIKENESS_MIN && likeness >= best_likeness {
            best = Some(candidate);
            best_likeness = likeness;
        }
    }
    best
}

/// The error of a move of files that failed before it changed any.
#[derive(Debug)]
pub(crate) struct Untouched(pub anyhow::Error);

impl Display for Untouched {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{:#}", self.0)
    }
}

impl std::error::Error for Untouched {}
