//! What is asked of the agent, and where that came from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::conversation::agent::{GoalCommand, Task};
use crate::conversation::prompt::{self, Framing};
use crate::conversation::{Actor, Body, PostId, Ts};

/// Names a request within its thread. Requests are served in the order of their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RequestId {
    /// See [`RequestSource::OwedPause`]. It comes before every other request.
    #[serde(rename = "owed_pause")]
    OwedPause,
    /// The request that was made at this moment.
    #[serde(rename = "at")]
    At(Ts),
}

impl RequestId {
    pub fn ts(self) -> Option<Ts> {
        match self {
            Self::OwedPause => None,
            Self::At(ts) => Some(ts),
        }
    }

    /// Whether the request comes no later than that moment.
    pub fn is_no_later_than(self, ts: Ts) -> bool {
        self <= Self::At(ts)
    }
}

/// What made a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RequestSource {
    /// A message, in the version that was written at `revised`.
    #[serde(rename = "message")]
    Message {
        #[serde(rename = "ts")]
        ts: Ts,
        #[serde(rename = "revised")]
        revised: Ts,
    },
    /// A press of an offer's button.
    #[serde(rename = "button")]
    Button {
        #[serde(rename = "at")]
        at: Ts,
    },
    /// The bot asks for this on the way to a pull request.
    #[serde(rename = "repo")]
    Repo {
        #[serde(rename = "at")]
        at: Ts,
    },
    /// An app's message, for which a trigger has fired.
    #[serde(rename = "alert")]
    Alert {
        #[serde(rename = "ts")]
        ts: Ts,
    },
    /// The message with which a schedule has opened the thread.
    #[serde(rename = "schedule")]
    Schedule {
        #[serde(rename = "ts")]
        ts: Ts,
    },
    /// The one-off whose card is in this post, and which was confirmed at that moment.
    #[serde(rename = "one_off")]
    OneOff {
        #[serde(rename = "at")]
        at: Ts,
        #[serde(rename = "post")]
        post: PostId,
    },
    /// A restart cut off a Stop before it had paused the goal, so the bot asks for the pause itself.
    #[serde(rename = "owed_pause")]
    OwedPause,
}

impl RequestSource {
    /// The source of a request that comes of what was asked for at that moment.
    ///
    /// It dates from just after, so that every Stop since then covers it, however late that arrives.
    pub fn following_from(asked: Ts) -> Self {
        Self::Repo { at: Ts(asked.0 + 1) }
    }
}

/// What the agent is asked to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    #[serde(rename = "prompt")]
    Prompt {
        #[serde(rename = "author")]
        author: Actor,
        /// The body is shared, since the whole state is copied and compared for each input.
        #[serde(rename = "body")]
        body: Arc<Body>,
        #[serde(rename = "framing")]
        framing: Framing,
    },
    #[serde(rename = "goal")]
    Goal(GoalCommand),
    #[serde(rename = "lookup")]
    Lookup(CatalogLookup),
}

/// A command that the thread carries out itself, once the agent has listed what there is to choose from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CatalogLookup {
    #[serde(rename = "skills")]
    Skills,
    #[serde(rename = "models")]
    Models,
    #[serde(rename = "model")]
    Model(String),
    /// Without a level, it only shows the levels.
    #[serde(rename = "effort")]
    Effort(Option<String>),
}

impl Request {
    pub fn prompt(author: Actor, body: Body) -> Self {
        Self::framed(author, body, Framing::Plain)
    }

    pub fn framed(author: Actor, body: Body, framing: Framing) -> Self {
        Self::Prompt { author, body: Arc::new(body), framing }
    }

    /// The request to start again the tasks that an outage has ended.
    pub fn restart_tasks(author: Actor, tasks: &[Task]) -> Self {
        let text = Vec::from_iter(tasks.iter().map(|task| task.title.as_str())).join("\n");
        Self::framed(author, Body { text, ..Body::default() }, Framing::TasksCutOff)
    }

    pub fn body(&self) -> Option<&Body> {
        match self {
            Self::Prompt { body, .. } => Some(body),
            Self::Goal(_) | Self::Lookup(_) => None,
        }
    }

    pub fn is_goal_command(&self) -> bool {
        matches!(self, Self::Goal(_))
    }

    pub fn is_lookup(&self) -> bool {
        matches!(self, Self::Lookup(_))
    }

    pub fn is_framed_as(&self, wanted: Framing) -> bool {
        matches!(self, Self::Prompt { framing, .. } if *framing == wanted)
    }

    /// Whether the request sets the agent to work. A Stop covers only those that do.
    pub fn starts_work(&self) -> bool {
        !matches!(self, Self::Goal(GoalCommand::Read | GoalCommand::Pause | GoalCommand::Clear) | Self::Lookup(_))
    }

    /// Whether the agent had begun on the request, and was interrupted.
    pub fn is_resumed(&self) -> bool {
        self.is_framed_as(Framing::Resumed) || self.is_framed_as(Framing::ResumedPlan)
    }

    pub fn asks_for_plan(&self) -> bool {
        self.is_framed_as(Framing::Plan) || self.is_framed_as(Framing::ResumedPlan)
    }

    /// The same request, for an agent that had begun on it.
    pub fn resumed(mut self) -> Self {
        if let Self::Prompt { framing, .. } = &mut self {
            *framing = match *framing {
                Framing::Plain | Framing::Unattended | Framing::Resumed => Framing::Resumed,
                Framing::Plan | Framing::ResumedPlan => Framing::ResumedPlan,
                // The agent's own commands can't be reworded, and the bot's requests are right as they stand.
                Framing::Compact | Framing::Skill | Framing::TasksCutOff | Framing::Commit | Framing::Fix => *framing,
            };
        }
        self
    }

    /// One request that stands for all of these: the first, with the words and files of the later prompts.
    pub fn joined<'a>(mut requests: impl Iterator<Item = &'a Self>) -> Option<Self> {
        let mut joined = requests.next()?.clone();
        if let Self::Prompt { author, body, .. } = &mut joined {
            for request in requests {
                if let Self::Prompt { author: next_author, body: next_body, .. } = request {
                    prompt::append_message(Arc::make_mut(body), author, next_body, next_author);
                }
            }
        }
        Some(joined)
    }
}
