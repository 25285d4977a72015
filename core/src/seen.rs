//! What was read of the cluster, or why it could not be.

/// Why something could not be looked at, as a clause: `may not list nodes`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unread(pub String);

impl Unread {
    /// With a subject, where the clause has none.
    pub fn as_sentence(&self) -> String {
        if self.0.starts_with("may not") { format!("this account {self}") } else { self.0.clone() }
    }
}

impl From<&Unread> for Unread {
    fn from(unread: &Unread) -> Self {
        unread.clone()
    }
}

pub type Seen<T> = Result<T, Unread>;
