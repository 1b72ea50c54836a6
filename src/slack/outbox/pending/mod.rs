//! One row's way into Slack: how far it has come, and which call is next.

mod outcomes;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::call::{Attempt, OutboxCall};
use crate::conversation::notice::{CardOutcome, Notice, ProposalStatus, TurnActivity};
use crate::conversation::{Time, Ts, Write};
use crate::slack::own_posts::SURELY_LANDED_AFTER;
use crate::slack::parts::{PostPart, PostParts};
use crate::slack::rates::{ApiMethod, Priority};
use crate::slack::render::PlainStyle;
use crate::slack::wording::Undelivered;
use crate::store::{DeliveryProgress, Fallbacks, OutboxRow, RowStatus};

/// A reaction that could not be added in this time is no longer worth a call.
const REACTION_EXPIRES_AFTER: Duration = Duration::from_secs(30);
/// A call that was under way when the bot died has usually landed after this long.
const USUALLY_LANDED_AFTER: Duration = Duration::from_secs(3);

/// The latest write about one subject of a thread, until Slack shows it.
#[derive(Debug)]
pub struct PendingWrite {
    pub row: OutboxRow,
    /// The subject of the row's write, which a newer row that replaces it has too.
    pub subject: String,
    /// What the thread is to be told of, once this row has ended.
    pub undelivered: Vec<Undelivered>,
    stage: WriteStage,
    /// The row has come further than the database knows.
    needs_saving: bool,
    call_state: CallState,
    retries: Retries,
    doubts: Doubts,
    /// The post's first message, or the message that may carry the reaction.
    posted: Option<Ts>,
    /// A message of the bot's that must go before anything else happens.
    to_delete: Option<Ts>,
    /// The row's parts in its present form, once an attempt has rendered them.
    parts: Arc<OnceLock<PostParts>>,
    plain_style: PlainStyle,
    /// The fallbacks with which the last part arrived. A parked row goes back to them, since no others have helped.
    proven_fallbacks: Fallbacks,
}

/// Whether a row still has something to send.
#[derive(Debug, PartialEq, Eq)]
enum WriteStage {
    Sending,
    /// Slack has it, or it has turned out to need no call.
    Finished,
    /// Slack refuses it for this reason. The next start tries again.
    Parked(String),
}

/// Where a row's next call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CallState {
    /// The call has not been due yet.
    Waiting,
    /// From this moment on, only the limits on calls have held it back.
    ReadySince(Time),
    InFlight,
}

/// The failures of a row's calls since the last one that placed a part.
#[derive(Debug, Default)]
struct Retries {
    failures: u32,
    /// How many of them were refusals that the bot does not understand, or failed uploads.
    refusals: u32,
    not_before: Option<Time>,
}

/// What calls with no reply may have done, or may still do. Any of these can hold at once.
#[derive(Debug, Default)]
struct Doubts {
    /// The next part may be in Slack already, so it is looked for before it is posted.
    may_be_posted: bool,
    /// An update may still land, and would undo a later one.
    update_may_land: bool,
    /// When to look for a second copy of a part. The row stays until then.
    recheck_at: Option<Time>,
}

impl PendingWrite {
    /// `posted` is where the store has the row's post or reaction.
    pub fn new(row: OutboxRow, posted: Option<Ts>) -> Self {
        Self {
            subject: row.write.subject(),
            undelivered: Vec::new(),
            stage: WriteStage::Sending,
            needs_saving: false,
            call_state: CallState::Waiting,
            retries: Retries::default(),
            doubts: Doubts::default(),
            posted,
            to_delete: None,
            parts: Arc::default(),
            plain_style: PlainStyle::WithButtons,
            proven_fallbacks: row.fallbacks.clone(),
            row,
        }
    }

    /// A row for which any call may have been under way when the bot died.
    pub fn in_doubt(row: OutboxRow, posted: Option<Ts>, now: Time) -> Self {
        let mut pending = Self::new(row, posted);
        // A placeholder's row outlives its delivery only because an earlier refresh may still land.
        let may_have_been_updating = pending.row.part == 0 || pending.is_placeholder();
        pending.doubts = Doubts {
            may_be_posted: pending.row.part > 0 || posted.is_none(),
            update_may_land: posted.is_some() && may_have_been_updating && pending.may_replace_earlier_write(),
            recheck_at: Some(now + SURELY_LANDED_AFTER),
        };
        pending.retries.not_before = Some(now + USUALLY_LANDED_AFTER);
        pending
    }

    /// Takes a newer row about the same subject. What is known of Slack stays.
    pub fn replace(&mut self, row: OutboxRow) {
        self.row = row;
        self.stage = WriteStage::Sending;
        self.parts = Arc::default();
        self.plain_style = PlainStyle::WithButtons;
        self.proven_fallbacks = Fallbacks::default();
        self.undelivered.clear();
        self.doubts.may_be_posted &= self.posted.is_none();
        self.retries.refusals = 0;
        self.forget_back_off();
    }

    /// Spares a receipt or a removal the wait after an earlier write's failures, unless that may still be posted.
    fn forget_back_off(&mut self) {
        if !self.is_placeholder() && !self.doubts.may_be_posted {
            self.retries.failures = 0;
            self.retries.not_before = None;
        }
    }

    // What kind of write it is.

    fn notice(&self) -> Option<&Notice> {
        if let Write::Show { notice, .. } = &*self.row.write { Some(notice) } else { None }
    }

    pub fn is_placeholder(&self) -> bool {
        matches!(self.notice(), Some(Notice::Placeholder(_)))
    }

    pub fn is_receipt(&self) -> bool {
        matches!(self.notice(), Some(Notice::Stopping | Notice::Stopped(_)))
    }

    pub fn is_answer(&self) -> bool {
        matches!(self.notice(), Some(Notice::Answer { .. } | Notice::LongAnswer { .. }))
    }

    pub fn is_upload(&self) -> bool {
        matches!(*self.row.write, Write::Upload { .. })
    }

    /// Whether it closes a card whose ask has gone away. Such a card was neither answered nor left to expire.
    pub fn is_obsolete_card(&self) -> bool {
        let Some(Notice::Card { outcome: Some(outcome), .. }) = self.notice() else { return false };
        matches!(outcome, CardOutcome::Stopped | CardOutcome::TurnEnded | CardOutcome::Restart | CardOutcome::Dropped)
    }

    /// Whether the write is of a kind that can follow another about the same post.
    fn may_replace_earlier_write(&self) -> bool {
        match self.notice() {
            Some(Notice::AlertsSkipped { count, .. }) => *count > 1,
            Some(Notice::Proposal { proposal, .. }) => proposal.status != ProposalStatus::Open,
            Some(Notice::Offer { acceptance, .. }) => acceptance.is_some(),
            Some(
                Notice::Placeholder(_)
                | Notice::Stopping
                | Notice::Stopped(_)
                | Notice::Card { .. }
                | Notice::AnsweredCards(_)
                | Notice::Tasks(_)
                | Notice::Schedules(_)
                | Notice::MessagesNotTaken { .. }
                | Notice::FilesNotTaken { .. },
            ) => true,
            Some(_) => false,
            None => matches!(*self.row.write, Write::Remove(_)),
        }
    }

    // How far it has come.

    /// Whether it still has to put a new message or a file in its thread.
    pub fn has_to_post(&self) -> bool {
        let shows_something = self.notice().is_some() || self.is_upload();
        shows_something && self.stage == WriteStage::Sending && (self.row.part > 0 || self.posted.is_none())
    }

    /// Whether its next part is a file.
    pub fn is_at_file(&self) -> bool {
        match self.parts.get() {
            Some(parts) => matches!(parts.get(self.row.part), Some(PostPart::File { .. })),
            None => self.is_upload(),
        }
    }

    /// Whether nothing is left to do but, perhaps, to look for a second copy.
    pub fn is_settled(&self) -> bool {
        self.stage != WriteStage::Sending
            && !self.needs_saving
            && self.to_delete.is_none()
            && self.undelivered.is_empty()
    }

    /// Whether nothing at all is left to do.
    pub fn is_done(&self) -> bool {
        self.is_settled() && self.doubts.recheck_at.is_none()
    }

    pub fn needs_saving(&self) -> bool {
        self.needs_saving
    }

    pub fn is_in_flight(&self) -> bool {
        self.call_state == CallState::InFlight
    }

    // Its next call.

    /// Finishes a write that needs no call or is no longer worth one, and gives up a message that can't be edited
    /// safely.
    pub fn reconsider(&mut self, now: Time) {
        if self.is_in_flight() || self.stage != WriteStage::Sending {
            return;
        }
        let is_surely_unposted = self.posted.is_none() && !self.doubts.may_be_posted;
        match *self.row.write {
            Write::RemoveReaction { .. } if self.posted.is_none() => self.finish(),
            // Nobody has seen the card, so nobody need see it closed.
            Write::Show { post, .. } if self.is_obsolete_card() && is_surely_unposted => {
                self.row.write = Arc::new(Write::Remove(post));
                self.finish();
            }
            Write::Remove(_) if is_surely_unposted => self.finish(),
            Write::AddReaction { .. } if now.since(self.row.at) > REACTION_EXPIRES_AFTER => self.finish(),
            // No late update can bring a deleted message back, so the final text goes in a new one.
            Write::Show { .. } if self.doubts.update_may_land && !self.is_placeholder() => self.post_afresh(),
            _ => {}
        }
    }

    /// Gives up posting, since the thread's first message is gone and the post would land at the top of the channel.
    pub fn give_up_without_root(&mut self) {
        if self.has_to_post() && !self.doubts.may_be_posted && !self.is_in_flight() {
            self.finish();
        }
        self.undelivered.clear();
    }

    fn finish(&mut self) {
        self.stage = WriteStage::Finished;
        self.needs_saving = true;
    }

    /// Has the post's message deleted, so that a new one takes its place.
    fn post_afresh(&mut self) {
        let posted = self.posted.take();
        self.to_delete = self.to_delete.or(posted);
        self.doubts.update_may_land = false;
    }

    /// The earliest moment for the next call, if it has to wait for one.
    pub fn not_before(&self) -> Option<Time> {
        if self.is_settled() { self.retries.not_before.max(self.doubts.recheck_at) } else { self.retries.not_before }
    }

    /// Notes that only the limits on calls hold the next one back, and gives since when that is so.
    pub fn mark_ready(&mut self, now: Time) -> Time {
        if let CallState::ReadySince(since) = self.call_state {
            return since;
        }
        self.call_state = CallState::ReadySince(now);
        now
    }

    /// How much the next call matters. `closes_many_cards` says that the thread has many obsolete cards to edit.
    pub fn priority(&self, closes_many_cards: bool) -> Priority {
        if self.is_settled() {
            return Priority::Background;
        }
        let is_edit = self.posted.is_some();
        match self.notice() {
            Some(Notice::Placeholder(progress)) => match progress.activity {
                TurnActivity::Working(_) | TurnActivity::Quiet(_) if is_edit => Priority::Background,
                _ => Priority::Timely,
            },
            Some(Notice::Stopping) => Priority::Timely,
            Some(Notice::Tasks(rows)) if !rows.is_empty() => Priority::Timely,
            Some(_) if self.is_obsolete_card() && closes_many_cards => Priority::Background,
            // There can be many of each of these at once, and they must leave room for receipts.
            _ if self.is_obsolete_card() || self.row.fallbacks.upload_refusal.is_some() => Priority::Timely,
            Some(Notice::MessagesNotTaken { .. } | Notice::FilesNotTaken { .. } | Notice::AlertsSkipped { .. })
                if is_edit =>
            {
                Priority::Background
            }
            _ => match *self.row.write {
                Write::Show { .. } | Write::Upload { .. } | Write::Remove(_) => Priority::Urgent,
                Write::Status(_) | Write::RemoveReaction { .. } => Priority::Timely,
                Write::AddReaction { .. } => Priority::Background,
            },
        }
    }

    pub fn next_call(&self) -> OutboxCall {
        if let Some(ts) = self.to_delete {
            return OutboxCall::Delete(ts);
        }
        if self.needs_saving {
            return OutboxCall::Save(self.progress());
        }
        if self.stage != WriteStage::Sending {
            return if self.undelivered.is_empty() {
                OutboxCall::Recheck { first_part: self.posted }
            } else {
                OutboxCall::Report(self.undelivered.clone())
            };
        }
        if self.doubts.may_be_posted {
            return OutboxCall::Find;
        }
        match (&*self.row.write, self.posted) {
            (Write::Remove(_), Some(ts)) => OutboxCall::Delete(ts),
            (Write::Show { .. }, Some(ts)) if self.row.part == 0 => OutboxCall::Update(ts),
            (Write::Show { .. } | Write::Upload { .. }, _) => OutboxCall::Post,
            _ => OutboxCall::Decorate,
        }
    }

    /// How far the row has come, as the database keeps it.
    fn progress(&self) -> DeliveryProgress {
        let status = match &self.stage {
            WriteStage::Finished if self.doubts.recheck_at.is_none() => RowStatus::Finished,
            // A finished row stays stored until its recheck, so that a restart does not skip that.
            WriteStage::Sending | WriteStage::Finished => RowStatus::Pending,
            WriteStage::Parked(reason) => RowStatus::Parked(reason.clone()),
        };
        DeliveryProgress { row: self.row.clone(), posted: self.posted, status }
    }

    /// Begins the call that [`Self::next_call`] gave.
    pub fn begin(&mut self, call: OutboxCall, method: Option<ApiMethod>, now: Time) -> Attempt {
        self.call_state = CallState::InFlight;
        let parts = self.parts.clone();
        Attempt { row: self.row.clone(), call, plain_style: self.plain_style, parts, method, began: now }
    }
}
