//! Settings' values as text. Each error completes the phrase "must be".

use std::path::PathBuf;
use std::time::Duration;

use millpond_batch::Compression;
use millpond_core::ErrorPolicy;

use super::{Guarantee, OffsetReset};

pub(super) trait Parse: Sized {
    fn parse(text: &str) -> Result<Self, String>;
}

impl Parse for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Parse for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl Parse for usize {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "a whole number, with no unit".to_owned())
    }
}

impl Parse for i16 {
    fn parse(text: &str) -> Result<Self, String> {
        let count = text.parse().ok().filter(|&count| count == -1 || count > 0);
        count.ok_or_else(|| "a positive number, or -1 for the cluster's default".to_owned())
    }
}

impl Parse for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        let millis = text.parse().map_err(|_| "a whole number of milliseconds".to_owned())?;
        Ok(Self::from_millis(millis))
    }
}

impl Parse for Guarantee {
    fn parse(text: &str) -> Result<Self, String> {
        let choices = [
            ("exactly_once_v2", Self::ExactlyOnce),
            ("exactly_once", Self::ExactlyOnce),
            ("at_least_once", Self::AtLeastOnce),
        ];
        one_of(text, &choices)
    }
}

impl Parse for OffsetReset {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(
            text,
            &[("earliest", Self::Earliest), ("latest", Self::Latest), ("none", Self::None)],
        )
    }
}

impl Parse for ErrorPolicy {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("stop", Self::Stop), ("skip", Self::Skip)])
    }
}

impl Parse for Compression {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &Self::ALL.map(|kind| (kind.name(), kind)))
    }
}

fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen =
        choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text.replace('-', "_")));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("one of {}", names.join(", "))
    })
}
