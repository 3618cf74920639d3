//! Java's names for internal topics, and the rules for the names that go into them.

use regex_lite::Regex;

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

/// A pattern names tasks, so it is no longer than a topic's name.
pub(super) fn compile_pattern(pattern: &str) -> Result<Regex, String> {
    if pattern.len() + 2 > MAX_NAME_BYTES {
        return Err(format!("a pattern can have at most {} bytes", MAX_NAME_BYTES - 2));
    }
    Regex::new(pattern)
        .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
        .map_err(|cause| format!("{pattern:?} is not a regular expression: {cause}"))
}

pub(super) fn topic(application_id: &str, topic: &TopicRef) -> String {
    match topic {
        TopicRef::User(_) | TopicRef::Pattern(_) => topic.short_name(),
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
