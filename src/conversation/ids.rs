//! Names for things and moments.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

macro_rules! text_ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

text_ids! {
    ChannelId,
    UserId,
    /// The agent's own name for a conversation, by which it resumes it.
    SessionId,
    /// One attempt to give the agent a message. A message that is sent again gets a new one.
    PromptId,
    /// One stretch of the agent's work, from busy to idle.
    RunId,
    /// One run of a helper or command. A helper that starts again gets a new one.
    TaskId,
    /// One request for an approval or an answer.
    AskId,
    /// What makes two deliveries of a Stop the same Stop.
    ReceiptKey,
}

impl ChannelId {
    /// Whether it is one person's direct messages with the bot.
    pub fn is_direct(&self) -> bool {
        self.0.starts_with('D')
    }
}

/// Numbers a thread's turns, cards, Stops and agent processes. A thread never uses one twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Serial(pub u32);

pub use self::{Serial as Generation, Serial as PostId, Serial as StopId};

impl fmt::Display for Serial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A thread, named by its first message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadId {
    pub channel: ChannelId,
    pub root: Ts,
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.channel, self.root)
    }
}

impl FromStr for ThreadId {
    type Err = BadTs;

    /// Reads the id as it is displayed.
    fn from_str(text: &str) -> Result<Self, BadTs> {
        let (channel, root) = text.split_once('-').ok_or_else(|| BadTs(text.to_owned()))?;
        Ok(Self { channel: channel.into(), root: root.parse()? })
    }
}

/// A moment on Slack's clock, in microseconds. It also names a message within its channel.
///
/// What people did is ordered by this, never by when it arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ts(pub i64);

impl Ts {
    /// The moment `span` before this one, or the epoch.
    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span).saturating_mul(1000)).max(0))
    }
}

impl Add<Duration> for Ts {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span).saturating_mul(1000)))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a timestamp such as 1797930000.100219")]
pub struct BadTs(String);

impl FromStr for Ts {
    type Err = BadTs;

    fn from_str(text: &str) -> Result<Self, BadTs> {
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, "0"));
        let digits = |part: &str, most| (1..=most).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit());
        let micros = (digits(seconds, 12) && digits(fraction, 6)).then(|| format!("{seconds}{fraction:0<6}"));
        micros.and_then(|micros| micros.parse().ok()).map(Self).ok_or_else(|| BadTs(text.to_owned()))
    }
}

impl fmt::Display for Ts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}

/// A moment on the bot's clock, in milliseconds since the Unix epoch.
///
/// It can be compared with a [`Ts`] only through an [`ClockOffset`](super::ClockOffset).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(pub i64);

impl Time {
    /// How long ago `earlier` was, or zero if it is still to come.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// The moment `span` before this one.
    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_reads_back_as_it_was_written() {
        assert_eq!("1797930000.000219".parse::<Ts>().unwrap().to_string(), "1797930000.000219");
        assert_eq!("12.5".parse::<Ts>().unwrap(), Ts(12_500_000));
    }

    #[test]
    fn other_text_is_not_a_timestamp() {
        for text in ["", ".", "1.", "-1.0", "1e9", "1.1234567", "99999999999999999999.1"] {
            assert!(text.parse::<Ts>().is_err(), "{text}");
        }
    }
}
