//! A thread's saved state, as format 1 stored it. A [`Value`] is the same in both formats.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::notices::{V1Actor, V1Card, V1Goal, V1OfferReason, V1Receipt, V1TaskRow};

/// All that a thread had saved. Format 2 reads a state whose parts are still in it, and gives them rows at its next
/// commit.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct V1State {
    last_serial: u32,
    opening: Option<V1Opening>,
    muted: bool,
    agent: Option<String>,
    model: Option<String>,
    session: V1Session,
    goal: Option<V1Goal>,
    /// It is 0 if there has been no request.
    newest: i64,
    cut_off: Option<V1CutOff>,
    queue: Vec<V1Entry>,
    turn: Option<V1Turn>,
    digest: V1Digest,
    stops: Vec<V1Stop>,
    cards: Vec<V1OpenCard>,
    allowed: Vec<V1Grant>,
    board: Option<V1TaskList>,
    errands: Vec<V1Fetch>,
    asides: Vec<V1Remark>,
    offers: Vec<V1Offer>,
    last_request: Option<V1Request>,
}

impl V1State {
    /// `root` is the timestamp of the thread's first message.
    pub fn into_format_2(self, root: i64) -> Value {
        json!({
            "ids": self.last_serial,
            "opening": self.opening,
            "muted": self.muted,
            "agent": self.agent,
            "model": self.model,
            "session": self.session,
            "goal": self.goal,
            "newest_request": unless_zero(self.newest),
            "cut_off": self.cut_off,
            "queue": Value::from_iter(self.queue.into_iter().map(|entry| entry.into_format_2(root))),
            "turn": self.turn.map(|turn| turn.into_format_2(root)),
            "digest": {"answers": self.digest.answers, "last_posted": unless_zero(self.digest.posted)},
            "stops": self.stops,
            "cards": self.cards,
            "grants": self.allowed,
            "task_list": self.board,
            "fetches": {"pending": self.errands, "failures": []},
            "remarks": {"waiting": self.asides, "overflowed": false},
            "offers": self.offers,
            "last_request": self.last_request,
        })
    }
}

fn unless_zero(moment: i64) -> Option<i64> {
    if moment == 0 { None } else { Some(moment) }
}

/// Whether a request's timestamp is that of a pause which a Stop still owed. Format 1 dated that just before the root.
fn is_owed_pause(ts: i64, root: i64) -> bool {
    ts == root.saturating_sub(1)
}

/// A request without an outcome.
#[derive(Deserialize)]
struct V1Entry {
    ts: i64,
    source: V1Source,
    user: V1Actor,
    request: V1Request,
    delivery: V1Delivery,
    own_turn: bool,
    stopped: bool,
    marked: bool,
    drops: u8,
}

impl V1Entry {
    fn into_format_2(self, root: i64) -> Value {
        let source = match self.source {
            V1Source::Message(revised) => json!({"message": {"ts": self.ts, "revised": revised}}),
            V1Source::Button if is_owed_pause(self.ts, root) => json!("owed_pause"),
            V1Source::Button => json!({"button": {"at": self.ts}}),
        };
        json!({
            "source": source,
            "requester": self.user,
            "request": self.request,
            "delivery": self.delivery,
            "needs_own_turn": self.own_turn,
            "stopped": self.stopped,
            "has_waiting_reaction": self.marked,
            "drops": self.drops,
        })
    }
}

/// Where a request came from.
#[derive(Deserialize)]
enum V1Source {
    /// A message, as it was at that moment.
    Message(i64),
    Button,
}

/// The turn that is under way.
#[derive(Deserialize)]
struct V1Turn {
    id: u32,
    since: i64,
    began: i64,
    asker: V1Actor,
    phase: V1Phase,
    has_placeholder: bool,
    wondered: bool,
}

impl V1Turn {
    fn into_format_2(self, root: i64) -> Value {
        let oldest_request =
            if is_owed_pause(self.since, root) { json!("owed_pause") } else { json!({"at": self.since}) };
        json!({
            "id": self.id,
            "oldest_request": oldest_request,
            "began": self.began,
            "requester": self.asker,
            "authority": self.asker,
            "phase": self.phase,
            "has_placeholder": self.has_placeholder,
            "has_responded": self.wondered,
        })
    }
}

/// A goal's answers that wait to be posted together.
#[derive(Default, Deserialize)]
struct V1Digest {
    answers: Vec<String>,
    /// It is 0 if none have been posted.
    posted: i64,
}

/// The message that called the bot into the thread.
#[derive(Deserialize, Serialize)]
struct V1Opening {
    by: V1Actor,
    ts: i64,
    #[serde(rename(deserialize = "backstory_due"))]
    earlier_messages_due: bool,
}

/// The agent's session.
#[derive(Default, Deserialize, Serialize)]
struct V1Session {
    id: Option<String>,
    used: bool,
    briefed: bool,
}

/// The moment up to which work has been stopped.
#[derive(Deserialize, Serialize)]
struct V1CutOff {
    ts: i64,
    by: V1Actor,
}

/// What a request asks for.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1Request {
    Prompt { author: V1Actor, body: Value, framing: V1Framing },
    Goal(V1GoalCommand),
}

/// How a request is put to the agent.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1Framing {
    Plain,
    #[serde(rename(deserialize = "GoOn"))]
    Resumed,
}

/// A `!goal` command.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1GoalCommand {
    Set { objective: String, token_budget: Option<u64> },
    Read,
    Pause,
    Resume,
    Clear,
}

/// How far a request has come.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1Delivery {
    Late,
    Waiting,
    Composing(String),
    Sent(String),
    Received(String),
    InDoubt {
        #[serde(rename(deserialize = "id"))]
        prompt: String,
        received: bool,
        loss: V1Loss,
    },
}

/// How the agent's process was lost.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1Loss {
    Exit,
    Stop,
    Restart,
}

/// Where a turn stands.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1Phase {
    Starting,
    Running(String),
    #[serde(rename(deserialize = "Between"))]
    BetweenRuns,
    Recovering,
    Stopping,
}

/// A Stop that is under way or waits.
#[derive(Deserialize, Serialize)]
struct V1Stop {
    id: u32,
    #[serde(rename(deserialize = "extent"))]
    resolved: V1ResolvedStop,
    stage: V1StopStage,
    post: Option<u32>,
    receipt: V1Receipt,
}

/// What a Stop ends.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1ResolvedStop {
    Turn { run: Option<String>, spare: Vec<String> },
    Background { spare: Vec<String> },
    Tasks(Vec<String>),
}

/// How far a Stop has come.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1StopStage {
    Waiting,
    Ordered(i64),
    EndingAgent,
}

/// A card without an answer.
#[derive(Deserialize, Serialize)]
struct V1OpenCard {
    post: u32,
    ask: String,
    card: V1Card,
    #[serde(rename(deserialize = "shown"))]
    shown_at: Option<i64>,
}

/// Something that is allowed for the thread.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1Grant {
    Command(String),
    Edit(Vec<String>),
    Tool { name: String, input: String },
}

/// The post that lists the tasks.
#[derive(Deserialize, Serialize)]
struct V1TaskList {
    post: u32,
    rows: Vec<V1TaskRow>,
    #[serde(rename(deserialize = "complete"))]
    lists_all: bool,
}

/// A fetch that is under way.
#[derive(Deserialize, Serialize)]
struct V1Fetch {
    post: u32,
    request: V1FetchRequest,
}

/// What is fetched from the working folder.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1FetchRequest {
    File(String),
    Diff,
}

/// Context for the next prompt.
#[derive(Deserialize, Serialize)]
struct V1Remark {
    ts: i64,
    author: V1Author,
    body: Value,
    #[serde(rename(deserialize = "carrier"))]
    carried_by: Option<String>,
}

/// Who wrote a remark.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
enum V1Author {
    Person(String),
    App(String),
}

/// An offer that is open.
#[derive(Deserialize, Serialize)]
struct V1Offer {
    post: u32,
    #[serde(rename(deserialize = "occasion"))]
    reason: V1OfferReason,
    request: Option<V1Request>,
}
