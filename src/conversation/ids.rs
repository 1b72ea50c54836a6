//! Names for things and moments.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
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
    /// Slack's id of a channel.
    ChannelId,
    /// Slack's id of a person.
    UserId,
    /// The name of a rule that acts by itself, such as a schedule.
    RuleName,
    /// The agent's own name for a conversation, by which it resumes it.
    SessionId,
    /// One attempt to give the agent a request. A request that is sent again gets a new one.
    PromptId,
    /// One stretch of the agent's work, from busy to idle.
    RunId,
    /// One run of a helper or command. A helper that starts again gets a new one.
    TaskId,
    /// One ask: the agent's need for an approval or an answer.
    AskId,
    /// One call of a tool that gives the agent Slack.
    ToolCallId,
    /// What makes two deliveries of a Stop the same Stop.
    ReceiptKey,
}

impl ChannelId {
    /// Whether it is one person's direct messages with the bot.
    pub fn is_direct(&self) -> bool {
        self.0.starts_with('D')
    }
}

macro_rules! numbered_ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl From<u32> for $name {
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

numbered_ids! {
    /// One turn of a thread.
    TurnId,
    /// One post in a thread. A later post has a higher number.
    PostId,
    /// One Stop in a thread.
    StopId,
    /// One of the agent processes that a thread has had.
    Generation,
    /// One row of a thread's task list.
    TaskRowId,
    /// One job for a thread's repository. These are counted apart from the others, and anew in each run of the bot.
    RepoJobId,
}

impl TurnId {
    /// The turn's placeholder, which has the turn's number.
    pub fn placeholder(self) -> PostId {
        PostId(self.0)
    }

    /// The turn that a post stands for, if the post is a placeholder.
    pub fn of_placeholder(post: PostId) -> Self {
        Self(post.0)
    }
}

impl StopId {
    /// The post for the receipt of a Stop that ends no turn. It has the Stop's number.
    pub fn post(self) -> PostId {
        PostId(self.0)
    }
}

/// Hands out a thread's numbered ids.
///
/// All kinds share one sequence, which starts at 1. That is why a turn or a Stop can lend its number to a post.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct IdCounter(u32);

impl IdCounter {
    pub fn allocate<Id: From<u32>>(&mut self) -> Id {
        self.0 += 1;
        self.0.into()
    }

    /// The id for a new prompt of the request that was made at `request`.
    pub fn allocate_prompt(&mut self, request: Ts) -> PromptId {
        format!("{request}-{}", self.allocate::<u32>()).into()
    }

    /// The number that was handed out last.
    pub fn last(self) -> u32 {
        self.0
    }
}

/// A thread, named by its first message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

/// Text that is not a [`Ts`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a timestamp such as 1797930000.100219")]
pub struct BadTs(String);

impl FromStr for Ts {
    type Err = BadTs;

    fn from_str(text: &str) -> Result<Self, BadTs> {
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, "0"));
        let is_digits = |part: &str, most| (1..=most).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit());
        if !is_digits(seconds, 12) || !is_digits(fraction, 6) {
            return Err(BadTs(text.to_owned()));
        }
        format!("{seconds}{fraction:0<6}").parse().map(Self).map_err(|_| BadTs(text.to_owned()))
    }
}

impl fmt::Display for Ts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}

/// A moment on the bot's clock, in milliseconds since the Unix epoch.
///
/// It can be compared with a [`Ts`] only through a [`ClockOffset`](super::ClockOffset).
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

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Self::from_millisecond(time.0).unwrap_or(if time.0 < 0 { Self::MIN } else { Self::MAX })
    }
}

impl From<Timestamp> for Time {
    fn from(moment: Timestamp) -> Self {
        Self(moment.as_millisecond())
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
