//! What the outcome of a call means for its row.

use std::sync::Arc;
use std::time::Duration;

use super::{CallState, PendingWrite, SURELY_LANDED_AFTER, WriteStage};
use crate::conversation::notice::Notice;
use crate::conversation::{Time, Write};
use crate::slack::api::{ApiError, UPLOAD_FAILED};
use crate::slack::outbox::call::{Attempt, CallOutcome, Incident, OutboxCall, Placed};
use crate::slack::parts::PostPart;
use crate::slack::rates::backoff;
use crate::slack::render::PlainStyle;
use crate::slack::wording::Undelivered;
use crate::store::Fallbacks;

/// The time limit of a call. One seems to take longer only if the bot was frozen meanwhile.
const LONGEST_CALL: Duration = Duration::from_secs(15);
/// How often a call is tried that Slack refuses for a reason that the bot does not understand.
const UNKNOWN_REFUSAL_ATTEMPTS: u32 = 3;
/// How often a file is sent while Slack's API answers but its server for files does not, as behind a firewall.
const UPLOAD_ATTEMPTS: u32 = 8;

impl PendingWrite {
    /// Takes the outcome of the call that [`Self::begin`] began.
    pub fn end_call(
        &mut self,
        attempt: &Attempt,
        outcome: Result<CallOutcome, ApiError>,
        now: Time,
    ) -> Option<Incident> {
        self.call_state = CallState::Waiting;
        match outcome {
            Ok(outcome) => self.on_success(attempt, outcome),
            Err(error) => {
                let incident = self.on_failure(attempt, error, now);
                if !self.is_current(attempt) {
                    self.forget_back_off();
                }
                incident
            }
        }
    }

    /// Whether the attempt was for the present row, and not for one that has been replaced meanwhile.
    fn is_current(&self, attempt: &Attempt) -> bool {
        attempt.row.id == self.row.id
    }

    fn on_success(&mut self, attempt: &Attempt, outcome: CallOutcome) -> Option<Incident> {
        let is_current = self.is_current(attempt);
        match (&attempt.call, outcome) {
            (OutboxCall::Save(_), _) => self.needs_saving = false,
            (OutboxCall::Report(_), _) => self.undelivered.clear(),
            (_, CallOutcome::Unrenderable(cause)) if is_current => return Some(self.on_unrenderable(cause)),
            (_, CallOutcome::Unrenderable(_)) => {}
            (OutboxCall::Delete(ts), _) if self.to_delete == Some(*ts) => self.to_delete = None,
            // A newer write may have moved the post meanwhile.
            (OutboxCall::Recheck { .. }, _) if !is_current => {}
            (_, CallOutcome::Surplus(ts)) => self.to_delete = Some(ts),
            (OutboxCall::Recheck { .. }, _) => self.end_rechecks(),
            (_, CallOutcome::NotFound) => self.doubts.may_be_posted = false,
            (_, CallOutcome::Placed(placed)) if placed.in_thread => self.on_placed(attempt, placed),
            (_, CallOutcome::Placed(outside_thread)) => {
                self.to_delete = outside_thread.ts;
                self.doubts.may_be_posted = false;
                self.finish();
                return Some(Incident::RootGone);
            }
            (call, CallOutcome::Done) => {
                match (call, &*attempt.row.write) {
                    (OutboxCall::Delete(_), _) | (_, Write::RemoveReaction { .. }) => self.posted = None,
                    (_, Write::AddReaction { message, .. }) => self.posted = Some(*message),
                    _ => {}
                }
                if is_current {
                    self.finish();
                }
            }
        }
        None
    }

    /// Notes that a part is in its thread, and moves on to the next.
    fn on_placed(&mut self, attempt: &Attempt, placed: Placed) {
        self.doubts.may_be_posted = false;
        self.needs_saving = true;
        self.retries.failures = 0;
        self.retries.refusals = 0;
        let is_first_part = attempt.row.part == 0;
        if is_first_part {
            self.posted = placed.ts;
        }
        // A message that was only found may still show an earlier write.
        let may_be_outdated =
            matches!(attempt.call, OutboxCall::Find) && is_first_part && self.may_replace_earlier_write();
        if self.is_current(attempt) && !may_be_outdated {
            self.row.part += 1;
            self.proven_fallbacks = self.row.fallbacks.clone();
            self.stage = if placed.is_last { WriteStage::Finished } else { WriteStage::Sending };
        }
    }

    fn on_failure(&mut self, attempt: &Attempt, mut error: ApiError, now: Time) -> Option<Incident> {
        let is_save = matches!(attempt.call, OutboxCall::Save(_));
        self.retries.failures += 1;
        if error.is(UPLOAD_FAILED) || (matches!(error, ApiError::Other(_)) && !is_save) {
            self.retries.refusals += 1;
        }
        if error.is(UPLOAD_FAILED) && self.retries.refusals >= UPLOAD_ATTEMPTS {
            // Uploads seem to be blocked, which counts as Slack's refusal of the file.
            error = ApiError::Content(error.to_string());
        }

        let retry_at = now + backoff(self.retries.failures);
        let has_attempts_left = self.retries.refusals < UNKNOWN_REFUSAL_ATTEMPTS && self.row.write.post().is_some();
        match error {
            _ if is_save => self.retries.not_before = Some(retry_at),
            ApiError::Retry { .. } => self.retries.not_before = Some(retry_at),
            ApiError::Other(_) if has_attempts_left => self.retries.not_before = Some(retry_at),
            ApiError::Uncertain(_) => {
                // A call that took long to fail may take as long again to land.
                self.retries.not_before = Some(retry_at + now.since(attempt.began).min(LONGEST_CALL));
                self.on_no_reply(attempt, now);
            }
            refusal => return self.on_refusal(attempt, &refusal),
        }
        None
    }

    /// Notes what a call may have done although it seemed to fail.
    fn on_no_reply(&mut self, attempt: &Attempt, now: Time) {
        match attempt.call {
            OutboxCall::Post => {
                self.doubts.may_be_posted |= attempt.row.part == self.row.part;
                self.doubts.recheck_at = Some(now + SURELY_LANDED_AFTER);
            }
            OutboxCall::Update(_) => self.doubts.update_may_land = true,
            _ => {}
        }
        if let Write::AddReaction { message, .. } = *attempt.row.write {
            self.posted = Some(message);
        }
    }

    /// Goes on without a call that Slack will not take.
    fn on_refusal(&mut self, attempt: &Attempt, error: &ApiError) -> Option<Incident> {
        match (&attempt.call, error) {
            (OutboxCall::Report(_), _) => self.undelivered.clear(),
            // Posting twice is better than never.
            (OutboxCall::Find, _) => self.doubts.may_be_posted = false,
            (OutboxCall::Recheck { .. }, _) => self.end_rechecks(),
            (OutboxCall::Delete(ts), _) if self.to_delete == Some(*ts) => {
                self.to_delete = None;
                self.end_rechecks();
            }
            _ if !self.is_current(attempt) => {}
            (OutboxCall::Decorate, _) => self.finish(),
            // An earlier run may have replaced the message already, and not lived to save that.
            (OutboxCall::Update(_), _) if error.is("message_not_found") => {
                self.posted = None;
                self.doubts.may_be_posted = true;
            }
            (OutboxCall::Update(_), ApiError::PostAfresh(_)) => self.post_afresh(),
            (OutboxCall::Post | OutboxCall::Update(_), _) => return self.try_plainer_form(attempt, error),
            // A message that can't be deleted is edited to say that it is finished.
            (OutboxCall::Delete(_), ApiError::Other(_) | ApiError::PostAfresh(_)) => {
                let post = self.row.write.post().expect("only a post is deleted");
                self.row.write = Arc::new(Write::Show { post, notice: Notice::Finished });
                self.parts = Arc::default();
                self.retries.failures = 0;
                self.retries.refusals = 0;
            }
            _ => return Some(self.park(error.to_string())),
        }
        None
    }

    /// Moves on to the next form that Slack might take, whatever it said of this one. The row is parked after the last.
    fn try_plainer_form(&mut self, attempt: &Attempt, error: &ApiError) -> Option<Incident> {
        let reason = error.to_string();
        let has_blocks = matches!(attempt.part(), Some(PostPart::Message(content)) if !content.blocks.is_empty());
        let is_about_content = matches!(error, ApiError::Content(_) | ApiError::Other(_));
        if let Write::Upload { file, .. } = &*self.row.write {
            self.undelivered.push(Undelivered::File { name: file.name.clone(), reason: reason.clone() });
            return Some(self.park(reason));
        } else if let Some(PostPart::File { .. }) = attempt.part() {
            self.row.fallbacks.upload_refusal = Some(reason);
            self.retries.refusals = 0;
        } else if self.row.fallbacks.plain_from.is_none() {
            self.row.fallbacks.plain_from = Some(self.row.part);
        } else if has_blocks && self.plain_style == PlainStyle::WithButtons {
            self.plain_style = PlainStyle::TextOnly;
        } else if self.is_placeholder() || !is_about_content {
            // The next refresh starts over, and a closed thread can't be told anything.
            return Some(self.park(reason));
        } else if let OutboxCall::Update(_) = attempt.call {
            // A message that takes no edit is deleted, so that its buttons go.
            self.post_afresh();
        } else {
            self.undelivered.push(Undelivered::Refused { reason: reason.clone() });
            return Some(self.park(reason));
        }
        self.parts = Arc::default();
        self.needs_saving = true;
        None
    }

    /// Has a row that can't be rendered sent as a plain file, or parks it if that is no way out.
    fn on_unrenderable(&mut self, cause: String) -> Incident {
        if self.is_placeholder() {
            return self.park(cause);
        }
        if let Write::Upload { file, .. } = &*self.row.write {
            self.undelivered.push(Undelivered::UnrenderableFile { name: file.name.clone(), cause: cause.clone() });
            return self.park(cause);
        }
        if self.row.fallbacks.raw_from.is_some() {
            self.undelivered.push(Undelivered::Unrenderable { cause: cause.clone() });
            return self.park(cause);
        }
        self.row.fallbacks = Fallbacks { raw_from: Some(self.row.part), ..Fallbacks::default() };
        self.row.crashes = 0;
        self.proven_fallbacks = self.row.fallbacks.clone();
        self.plain_style = PlainStyle::WithButtons;
        self.needs_saving = true;
        Incident::Unformatted(cause)
    }

    fn end_rechecks(&mut self) {
        self.doubts.recheck_at = None;
        self.needs_saving = true;
    }

    fn park(&mut self, reason: String) -> Incident {
        self.row.fallbacks = self.proven_fallbacks.clone();
        self.stage = WriteStage::Parked(reason.clone());
        self.needs_saving = true;
        self.retries.refusals = 0;
        Incident::Parked(reason)
    }
}
