//! Where a reader is in a run, in a form that any process can continue from.

use std::{fmt, str::FromStr};

use crate::domain::RunId;

/// The answer text that the reader holds is described by its length and digest, not by which attempt wrote it,
/// so a cursor needs no agreement between processes: either the present text continues it, or it is reset.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cursor {
    pub run: RunId,
    /// How many stored events have been read.
    pub(in crate::engine) events: usize,
    pub(super) text: Digest,
}

impl Cursor {
    pub fn start_of(run: RunId) -> Self {
        Self { run, events: 0, text: Digest::EMPTY }
    }
}

/// FNV-1a, because it can be continued from its own result.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Digest {
    pub bytes: usize,
    hash: u64,
}

impl Digest {
    pub const EMPTY: Self = Self { bytes: 0, hash: 0xcbf2_9ce4_8422_2325 };

    pub fn then(self, text: &str) -> Self {
        let hash = text.bytes().fold(self.hash, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Self { bytes: self.bytes + text.len(), hash }
    }

    /// What follows the digested text in `text`, if that is how `text` starts.
    pub fn rest_of(self, text: &str) -> Option<&str> {
        text.split_at_checked(self.bytes).filter(|(start, _)| Self::EMPTY.then(start) == self).map(|(_, rest)| rest)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{:x}", self.run.simple(), self.events, self.text.bytes, self.text.hash)
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("That is not the id of one of this run's events. Send the last `id:` that you received, unchanged.")]
pub struct BadCursor;

impl FromStr for Cursor {
    type Err = BadCursor;

    fn from_str(text: &str) -> Result<Self, BadCursor> {
        let read = || {
            let [run, events, bytes, hash] = text.splitn(4, '.').collect::<Vec<_>>()[..] else { return None };
            let text = Digest { bytes: bytes.parse().ok()?, hash: u64::from_str_radix(hash, 16).ok()? };
            Some(Self { run: run.parse().ok()?, events: events.parse().ok()?, text })
        };
        read().ok_or(BadCursor)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_cursor_survives_the_trip_and_finds_the_rest(run: u128, events: usize, sent in ".*", rest in ".*") {
            let cursor = Cursor { run: RunId::from_u128(run), events, text: Digest::EMPTY.then(&sent) };
            let (whole, other) = (format!("{sent}{rest}"), format!("\n{sent}"));
            prop_assert_eq!(cursor.to_string().parse(), Ok(cursor));
            prop_assert_eq!(cursor.text.rest_of(&whole), Some(&*rest));
            prop_assert_eq!(cursor.text.rest_of(&other).is_some(), sent.is_empty());
        }

        #[test]
        fn other_text_is_no_cursor(text in "[0-9a-f.é-]{0,31}") {
            prop_assert_eq!(text.parse::<Cursor>(), Err(BadCursor));
        }
    }
}
