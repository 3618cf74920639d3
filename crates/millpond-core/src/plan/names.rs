//! Java's names for internal topics, and the rules for the names that go into them.

use crate::topology::graph::TopicRef;

const MAX_NAME_BYTES: usize = 249;

/// Checks a name that Kafka or the file system will see. `what` says what it names.
pub fn check_name(what: &str, name: &str) -> Result<(), String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.len() <= MAX_NAME_BYTES && name.bytes().all(allowed) && !["", ".", ".."].contains(&name)
    {
        return Ok(());
    }
    Err(format!(
        "{name:?} cannot name {what}: use 1 to {MAX_NAME_BYTES} letters, digits, `.`, `_` and `-`"
    ))
}

pub(super) fn topic(application_id: &str, topic: &TopicRef) -> String {
    match topic {
        TopicRef::User(name) => name.clone(),
        TopicRef::Repartition { .. } | TopicRef::Exact(_) => {
            format!("{application_id}-{}", topic.short_name())
        }
    }
}

pub(super) fn changelog(application_id: &str, store: &str) -> String {
    format!("{application_id}-{store}-changelog")
}

/// What a processor's event clock is committed under. No store can have such a name.
pub(crate) fn punctuation_clock(processor: &str) -> String {
    format!("{processor}/clock")
}
