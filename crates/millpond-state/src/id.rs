//! The name of one partition of a store.

use std::fmt;

use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 249;

/// One partition of a named store.
///
/// ```
/// # use millpond_state::StoreId;
/// assert_eq!(StoreId::new("counts", 3).to_string(), "counts/3");
/// assert!(StoreId::new("../counts", 3).validate().is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StoreId {
    /// From 1 to 249 of `A-Z a-z 0-9 . _ -`, and neither `.` nor `..`.
    pub name: String,
    /// The partition's number.
    pub partition: i32,
}

impl StoreId {
    /// Names a store partition. The name is checked when the store is opened or wiped.
    pub fn new(name: impl Into<String>, partition: i32) -> Self {
        Self { name: name.into(), partition }
    }

    /// Refuses a name that is not safe as one component of a path.
    pub fn validate(&self) -> Result<()> {
        let name = self.name.as_str();
        let is_valid = (1..=MAX_NAME_BYTES).contains(&name.len())
            && !matches!(name, "." | "..")
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if is_valid { Ok(()) } else { Err(Error::InvalidName { name: name.to_owned() }) }
    }
}

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.partition)
    }
}
