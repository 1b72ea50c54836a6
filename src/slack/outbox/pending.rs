//! One row's way into Slack: its next call, and what each outcome means for it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::scheduler::{Attempt, CallOutcome, Incident, OutboxCall};
use crate::conversation::notice::{CardOutcome, Notice, TurnActivity};
use crate::conversation::{Time, Ts, Write};
use crate::slack::api::{ApiError, UPLOAD_FAILED};
use crate::slack::parts::{PostPart, PostParts};
use crate::slack::rates::{Priority, backoff};
use crate::slack::wording::Undelivered;
use crate::store::{DeliveryProgress, Fallbacks, OutboxRow};

/// A reaction that could not be added in this time is no longer worth a call.
const MARK_PATIENCE: Duration = Duration::from_secs(30);
/// A call that was under way when the bot died has usually landed after this long, and surely after that long.
const IN_FLIGHT: Duration = Duration::from_secs(3);
const RECHECK_AFTER: Duration = Duration::from_secs(30);
/// The time limit of a call. One seems to take longer only if the bot was frozen meanwhile.
const LONGEST_CALL: Duration = Duration::from_secs(15);
/// How often a refusal that we don't understand is tried.
const ATTEMPTS: u32 = 3;
/// How often a file is sent while Slack's API answers but its host for files does not, as behind a firewall.
const UPLOAD_ATTEMPTS: u32 = 8;

#[derive(Debug)]
pub struct PendingWrite {
    pub row: OutboxRow,
    /// That of the row's write.
    pub subject: String,
    pub parts: Arc<OnceLock<PostParts>>,
    /// The form in which its last part arrived. A row that is parked goes back to it, since no other has helped.
    proven_form: Fallbacks,
    /// What the thread is to be told of, once this row has ended.
    pub undelivered: Vec<Undelivered>,
    /// Since when only the rate limits have held back its next call.
    pub ready_since: Option<Time>,
    /// Where its first message is, or the message that may carry its reaction.
    posted: Option<Ts>,
    /// A message of ours that must go before anything else happens.
    to_delete: Option<Ts>,
    /// The next part may be in Slack already.
    pub in_doubt: bool,
    /// An update may still land, and would undo a later one.
    overtakable: bool,
    /// When to look for a second copy. The row stays until then.
    pub recheck: Option<Time>,
    pub bare: bool,
    end: Option<Result<(), String>>,
    pub unsaved: bool,
    pub flying: bool,
    /// Its thread has many cards to close.
    pub is_one_of_many: bool,
    failures: u32,
    /// Those of the failures that we don't understand.
    refusals: u32,
    pub not_before: Time,
}

impl PendingWrite {
    pub fn new(row: OutboxRow, posted: Option<Ts>) -> Self {
        Self {
            subject: row.write.subject(),
            parts: Arc::default(),
            proven_form: row.form.clone(),
            undelivered: Vec::new(),
            ready_since: None,
            row,
            posted,
            to_delete: None,
            in_doubt: false,
            overtakable: false,
            recheck: None,
            bare: false,
            end: None,
            unsaved: false,
            flying: false,
            is_one_of_many: false,
            failures: 0,
            refusals: 0,
            not_before: Time::default(),
        }
    }

    /// Any call for it may have been under way when the bot died.
    pub fn left_behind(row: OutboxRow, posted: Option<Ts>, now: Time) -> Self {
        let item = Self::new(row, posted);
        // A placeholder's row outlives its delivery only because an earlier refresh may still land.
        let unsure = item.row.part == 0 || item.is_progress();
        let overtakable = posted.is_some() && unsure && can_replace(&item.row.write);
        let (recheck, not_before) = (Some(now + RECHECK_AFTER), now + IN_FLIGHT);
        let in_doubt = item.row.part > 0 || posted.is_none();
        Self { in_doubt, overtakable, recheck, not_before, ..item }
    }

    pub fn replace(&mut self, row: OutboxRow) {
        (self.row, self.end, self.bare) = (row, None, false);
        self.parts = Arc::default();
        self.proven_form = Fallbacks::default();
        self.undelivered.clear();
        self.in_doubt &= self.posted.is_none();
        self.refusals = 0;
        self.forget_back_off();
    }

    /// A receipt or a removal does not sit out the failures of an earlier write, unless that may still be posted.
    fn forget_back_off(&mut self) {
        if !self.is_progress() && !self.in_doubt {
            (self.failures, self.not_before) = (0, Time::default());
        }
    }

    pub fn is_settled(&self) -> bool {
        self.end.is_some() && !self.unsaved && self.to_delete.is_none() && self.undelivered.is_empty()
    }

    pub fn is_progress(&self) -> bool {
        matches!(*self.row.write, Write::Show { notice: Notice::Placeholder(_), .. })
    }

    /// Whether its next call only moves a placeholder on, or adds to a notice of refusals.
    pub fn is_refresh(&self) -> bool {
        self.priority() == Priority::Background && matches!(self.next_call(), OutboxCall::Update(_))
    }

    pub fn is_receipt(&self) -> bool {
        matches!(*self.row.write, Write::Show { notice: Notice::Stopping | Notice::Stopped(_), .. })
    }

    pub fn is_answer(&self) -> bool {
        matches!(*self.row.write, Write::Show { notice: Notice::Answer { .. } | Notice::LongAnswer { .. }, .. })
    }

    /// Whether its next part is a file.
    pub fn is_at_file(&self) -> bool {
        match self.parts.get() {
            Some(parts) => matches!(parts.get(self.row.part), Some(PostPart::File { .. })),
            None => matches!(*self.row.write, Write::Upload { .. }),
        }
    }

    /// Whether it is a card that was closed with nobody's decision, and not for lack of one.
    pub fn is_obsolete_card(&self) -> bool {
        matches!(
            *self.row.write,
            Write::Show {
                notice: Notice::Card {
                    outcome: Some(
                        CardOutcome::Stopped | CardOutcome::TurnEnded | CardOutcome::Restart | CardOutcome::Dropped
                    ),
                    ..
                },
                ..
            }
        )
    }

    pub fn has_to_post(&self) -> bool {
        let shows = matches!(*self.row.write, Write::Show { .. } | Write::Upload { .. });
        shows && self.end.is_none() && (self.row.part > 0 || self.posted.is_none())
    }

    pub fn priority(&self) -> Priority {
        match &*self.row.write {
            _ if self.is_settled() => Priority::Background,
            Write::Show { notice: Notice::Placeholder(progress), .. } => match progress.activity {
                TurnActivity::Working(_) | TurnActivity::Quiet(_) if self.posted.is_some() => Priority::Background,
                _ => Priority::Timely,
            },
            Write::Show { notice: Notice::Stopping, .. } | Write::Status(_) | Write::RemoveReaction { .. } => {
                Priority::Timely
            }
            Write::Show { notice: Notice::Tasks(rows), .. } if !rows.is_empty() => Priority::Timely,
            _ if self.is_obsolete_card() && self.is_one_of_many => Priority::Background,
            // There can be many of each of these at once, and they must leave room for receipts.
            _ if self.is_obsolete_card() || self.row.form.upload_refusal.is_some() => Priority::Timely,
            Write::Show { notice: Notice::MessagesNotTaken { .. } | Notice::FilesNotTaken { .. }, .. }
                if self.posted.is_some() =>
            {
                Priority::Background
            }
            Write::AddReaction { .. } => Priority::Background,
            Write::Show { .. } | Write::Upload { .. } | Write::Remove(_) => Priority::Urgent,
        }
    }

    /// Settles what needs no call, or is no longer worth one.
    pub fn give_way(&mut self, now: Time) {
        if self.flying || self.end.is_some() {
            return;
        }
        match *self.row.write {
            Write::RemoveReaction { .. } if self.posted.is_none() => self.finish(),
            // Nobody has seen it ask, so nobody need see it closed.
            Write::Show { post, .. } if self.is_obsolete_card() && self.posted.is_none() && !self.in_doubt => {
                self.row.write = Arc::new(Write::Remove(post));
                self.finish();
            }
            Write::Remove(_) if self.posted.is_none() && !self.in_doubt => self.finish(),
            Write::AddReaction { .. } if now.since(self.row.at) > MARK_PATIENCE => self.finish(),
            // Nothing can bring a deleted message back, so the last word goes in a new one.
            Write::Show { .. } if self.overtakable && !self.is_progress() => self.start_afresh(),
            _ => {}
        }
    }

    pub fn finish(&mut self) {
        (self.end, self.unsaved) = (Some(Ok(())), true);
    }

    fn start_afresh(&mut self) {
        self.to_delete = self.to_delete.or(self.posted.take());
        self.overtakable = false;
    }

    pub fn next_call(&self) -> OutboxCall {
        match (self.to_delete, &*self.row.write, self.posted) {
            (Some(ts), ..) => OutboxCall::Delete(ts),
            _ if self.unsaved => {
                let end = self.end.clone().filter(|end| end.is_err() || self.recheck.is_none());
                OutboxCall::Save(DeliveryProgress { row: self.row.clone(), posted: self.posted, end })
            }
            _ if self.end.is_some() && !self.undelivered.is_empty() => OutboxCall::Report(self.undelivered.clone()),
            _ if self.end.is_some() => OutboxCall::Recheck(self.posted),
            _ if self.in_doubt => OutboxCall::Find,
            (_, Write::Remove(_), Some(ts)) => OutboxCall::Delete(ts),
            (_, Write::Show { .. }, Some(ts)) if self.row.part == 0 => OutboxCall::Update(ts),
            (_, Write::Show { .. } | Write::Upload { .. }, _) => OutboxCall::Post,
            _ => OutboxCall::Decorate,
        }
    }

    pub fn succeed(&mut self, attempt: &Attempt, outcome: CallOutcome) -> Option<Incident> {
        let current = attempt.row.id == self.row.id;
        match (&attempt.call, outcome) {
            (OutboxCall::Save(_), _) => self.unsaved = false,
            (OutboxCall::Report(_), _) => self.undelivered.clear(),
            (_, CallOutcome::Unrenderable(cause)) if current => return self.give_up_rendering(cause),
            (_, CallOutcome::Unrenderable(_)) => {}
            (OutboxCall::Delete(ts), _) if self.to_delete == Some(*ts) => self.to_delete = None,
            // A newer write may have moved the post meanwhile.
            (OutboxCall::Recheck(_), _) if !current => {}
            (_, CallOutcome::Surplus(ts)) => self.to_delete = Some(ts),
            (OutboxCall::Recheck(_), _) => (self.recheck, self.unsaved) = (None, true),
            (_, CallOutcome::NotFound) => self.in_doubt = false,
            (_, CallOutcome::Placed(placed)) if !placed.in_thread => {
                (self.to_delete, self.in_doubt) = (placed.ts, false);
                self.finish();
                return Some(Incident::RootGone);
            }
            (call, CallOutcome::Placed(placed)) => {
                (self.in_doubt, self.unsaved, self.failures, self.refusals) = (false, true, 0, 0);
                if attempt.row.part == 0 {
                    self.posted = placed.ts;
                }
                // What was found may show an earlier write, if the notice is of a kind that has several.
                let may_be_outdated =
                    matches!(call, OutboxCall::Find) && attempt.row.part == 0 && can_replace(&self.row.write);
                if current && !may_be_outdated {
                    self.row.part += 1;
                    self.proven_form = self.row.form.clone();
                    self.end = placed.is_last.then_some(Ok(()));
                }
            }
            (call, CallOutcome::Done) => {
                match (call, &*attempt.row.write) {
                    (OutboxCall::Delete(_), _) | (_, Write::RemoveReaction { .. }) => self.posted = None,
                    (_, Write::AddReaction { message: ts, .. }) => self.posted = Some(*ts),
                    _ => {}
                }
                if current {
                    self.finish();
                }
            }
        }
        None
    }

    pub fn fail(&mut self, attempt: &Attempt, failure: ApiError, now: Time) -> Option<Incident> {
        self.failures += 1;
        let is_unknown = matches!(failure, ApiError::Other(_)) && !matches!(attempt.call, OutboxCall::Save(_));
        self.refusals += u32::from(is_unknown || failure.is(UPLOAD_FAILED));
        let uploads_are_blocked = failure.is(UPLOAD_FAILED) && self.refusals >= UPLOAD_ATTEMPTS;
        let failure = if uploads_are_blocked { ApiError::Content(failure.to_string()) } else { failure };
        let wait = backoff(self.failures);
        match (&attempt.call, &failure) {
            (OutboxCall::Save(_), _) | (_, ApiError::Retry { .. }) => self.not_before = now + wait,
            (call, ApiError::Uncertain(_)) => {
                // A call that took long to fail may take as long again to land.
                self.not_before = now + wait + now.since(attempt.began).min(LONGEST_CALL);
                self.in_doubt |= matches!(call, OutboxCall::Post) && attempt.row.part == self.row.part;
                if let OutboxCall::Post = call {
                    self.recheck = Some(now + RECHECK_AFTER);
                }
                self.overtakable |= matches!(call, OutboxCall::Update(_));
                if let Write::AddReaction { message: ts, .. } = *attempt.row.write {
                    self.posted = Some(ts);
                }
            }
            (_, ApiError::Other(_)) if self.refusals < ATTEMPTS && self.row.write.post().is_some() => {
                self.not_before = now + wait;
            }
            (OutboxCall::Report(_), _) => self.undelivered.clear(),
            // Twice is better than never.
            (OutboxCall::Find, _) => self.in_doubt = false,
            (OutboxCall::Recheck(_), _) => (self.recheck, self.unsaved) = (None, true),
            (OutboxCall::Delete(ts), _) if self.to_delete == Some(*ts) => {
                (self.to_delete, self.recheck, self.unsaved) = (None, None, true);
            }
            _ if attempt.row.id != self.row.id => {}
            (OutboxCall::Decorate, _) => self.finish(),
            // An earlier run may have replaced it already, and not lived to say so.
            (OutboxCall::Update(_), _) if failure.is("message_not_found") => {
                (self.posted, self.in_doubt) = (None, true)
            }
            (OutboxCall::Update(_), ApiError::PostAfresh(_)) => self.start_afresh(),
            (OutboxCall::Post | OutboxCall::Update(_), _) => return self.try_plainer(attempt, &failure),
            (OutboxCall::Delete(_), ApiError::Other(_) | ApiError::PostAfresh(_)) => {
                let post = self.row.write.post().expect("only a post is deleted");
                self.row.write = Arc::new(Write::Show { post, notice: Notice::Finished });
                self.parts = Arc::default();
                (self.failures, self.refusals) = (0, 0);
            }
            _ => return self.park(failure.to_string()),
        }
        if attempt.row.id != self.row.id {
            self.forget_back_off();
        }
        None
    }

    /// Moves on to the next form that Slack might take, whatever it said of this one. The row is parked after the last.
    fn try_plainer(&mut self, attempt: &Attempt, failure: &ApiError) -> Option<Incident> {
        let reason = failure.to_string();
        let has_buttons_left = matches!(attempt.part(), Some(PostPart::Message(content)) if !content.blocks.is_empty());
        let is_about_content = matches!(failure, ApiError::Content(_) | ApiError::Other(_));
        match (&*self.row.write, attempt.part()) {
            (Write::Upload { file, .. }, _) => {
                self.undelivered.push(Undelivered::File { name: file.name.clone(), reason: reason.clone() });
                return self.park(reason);
            }
            (_, Some(PostPart::File { .. })) => {
                self.row.form.upload_refusal = Some(reason);
                self.refusals = 0;
            }
            _ if self.row.form.plain_from.is_none() => self.row.form.plain_from = Some(self.row.part),
            _ if has_buttons_left && !self.bare => self.bare = true,
            // The next refresh starts over, and a closed thread can't be told anything.
            _ if self.is_progress() || !is_about_content => return self.park(reason),
            // A message that takes no edit is deleted, so that its buttons go.
            _ if matches!(attempt.call, OutboxCall::Update(_)) => self.start_afresh(),
            _ => {
                self.undelivered.push(Undelivered::Refused { reason: reason.clone() });
                return self.park(reason);
            }
        }
        self.parts = Arc::default();
        self.unsaved = true;
        None
    }

    fn give_up_rendering(&mut self, cause: String) -> Option<Incident> {
        if self.is_progress() {
            return self.park(cause);
        }
        if let Write::Upload { file, .. } = &*self.row.write {
            self.undelivered.push(Undelivered::UnrenderableFile { name: file.name.clone(), cause: cause.clone() });
            return self.park(cause);
        }
        if self.row.form.raw_from.is_some() {
            self.undelivered.push(Undelivered::Unrenderable { cause: cause.clone() });
            return self.park(cause);
        }
        self.row.form = Fallbacks { raw_from: Some(self.row.part), ..Fallbacks::default() };
        self.row.crashes = 0;
        self.proven_form = self.row.form.clone();
        self.bare = false;
        self.unsaved = true;
        Some(Incident::Unformatted(cause))
    }

    fn park(&mut self, reason: String) -> Option<Incident> {
        self.row.form = self.proven_form.clone();
        self.end = Some(Err(reason.clone()));
        self.unsaved = true;
        self.refusals = 0;
        Some(Incident::Parked(reason))
    }
}

fn can_replace(write: &Write) -> bool {
    match write {
        Write::Show { notice: Notice::Offer { acceptance: taken, .. }, .. } => taken.is_some(),
        Write::Show {
            notice:
                Notice::Placeholder(_) | Notice::Stopping | Notice::Stopped(_) | Notice::Card { .. } | Notice::Tasks(_),
            ..
        } => true,
        Write::Show { notice: Notice::MessagesNotTaken { .. } | Notice::FilesNotTaken { .. }, .. } => true,
        write => matches!(write, Write::Remove(_)),
    }
}
