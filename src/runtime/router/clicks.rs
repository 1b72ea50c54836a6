//! Routes clicks on the bot's buttons.

use tracing::warn;

use super::outcome::EnvelopeOutcome;
use super::{RouteResult, Router};
use crate::config::SHORTEST_RETENTION;
use crate::conversation::notice::Hint;
use crate::conversation::{Choice, Click, Input, PostId, Stop, StopSource, StopTarget, ThreadId};
use crate::runtime::threads::Mail;
use crate::slack::button::{Action, Button, ScheduleButton};
use crate::slack::inbound::ButtonClick;
use crate::slack::private::Recipient;
use crate::slack::{AccessRole, PrivateNotice};
use crate::store;

impl Router {
    pub(super) async fn click(&self, click: &ButtonClick, recipient: &mut Option<Recipient>) -> RouteResult {
        let (thread, action) = match Button::parse(&click.value) {
            Ok(Button::Thread(thread, action)) => (thread, action),
            Ok(Button::Schedule(button)) => return self.press_schedule_button(*button, click).await,
            Ok(Button::Lift(budget)) => {
                if self.access.is_admin(&click.user).await? {
                    self.parts.homes.lift(budget, &click.user).await?;
                }
                return Ok(EnvelopeOutcome::Acknowledge);
            }
            Ok(Button::HomePage(page)) => return Ok(EnvelopeOutcome::ShowHomePage(page)),
            Err(error) => {
                warn!("a button's value can't be understood: {error}");
                return Ok(Hint::OfferGone.into());
            }
        };
        *recipient = Some(Recipient {
            user: click.user.clone(),
            channel: thread.channel.clone(),
            root: if click.ephemeral { None } else { Some(thread.root) },
            response_url: click.response_url.clone(),
        });
        let target = match action {
            Action::StopTurn(turn) => StopTarget::Turn { turn, at: Some(click.at) },
            Action::StopUpTo(ts) => StopTarget::Thread(ts),
            Action::StopTask(row) => StopTarget::Task(row),
            Action::Choose(post, choice) => return self.choose(&thread, click, post, choice).await,
        };
        let stop =
            Stop::new(StopSource::Button, &click.user, click.message_ts.unwrap_or_default(), Some(click.at), target);
        Ok(match self.stop_if_allowed(&thread, &click.user, stop).await? {
            // The list of `/stop` is outside the thread, and can't be edited.
            EnvelopeOutcome::Acknowledge if click.ephemeral => {
                EnvelopeOutcome::Reply(PrivateNotice::StoppingChosen(thread))
            }
            outcome => outcome,
        })
    }

    async fn press_schedule_button(&self, button: ScheduleButton, click: &ButtonClick) -> RouteResult {
        let ScheduleButton { schedule, action, thread, list, filter } = button;
        if !self.access.may_stop_in(&thread.channel, &click.user).await? {
            return Ok(Hint::NotAllowed.into());
        }
        let pressing = self.parts.scheduler.press(&schedule, &thread.channel, action, &click.user, click.at);
        let Ok(reply) = pressing.await else { return Ok(EnvelopeOutcome::Reply(PrivateNotice::AnswerNotSaved)) };
        if !self.is_on_pruned_post(&thread, click)? {
            self.threads.send(&thread, Mail::Input(Input::SchedulesChanged { list, filter }));
        }
        Ok(EnvelopeOutcome::Reply(PrivateNotice::Schedule(reply)))
    }

    /// Delivers a click on a card or an offer.
    async fn choose(&self, thread: &ThreadId, click: &ButtonClick, post: PostId, choice: Choice) -> RouteResult {
        if self.is_on_pruned_post(thread, click)? {
            return Ok(Hint::OfferGone.into());
        }
        let (role, refusal) = match choice {
            Choice::Option { .. } | Choice::Accept | Choice::Confirm | Choice::Cancel => {
                (AccessRole::User, Hint::NotAllowed)
            }
            Choice::Allow
            | Choice::AllowForThread
            | Choice::AllowClass
            | Choice::AllowInsteadOf(_)
            | Choice::AskOption(_)
            | Choice::Deny
            | Choice::DenyAndSend(_) => (AccessRole::Approver, Hint::NotAnApprover),
        };
        if !self.access.allows(&thread.channel, &click.user, role).await? {
            return Ok(refusal.into());
        }
        let _guard = if choice == Choice::Confirm { Some(self.confirming.lock().await) } else { None };
        let click = Click { by: click.user.clone(), at: click.at, post, choice };
        Ok(self.threads.submit(thread, Input::Click(click)).await.into())
    }

    /// Whether a button is on a post that retention has removed. Its id may since have been given to another.
    fn is_on_pruned_post(&self, thread: &ThreadId, click: &ButtonClick) -> store::Result<bool> {
        let Some(ts) = click.message_ts else { return Ok(false) };
        Ok(ts + SHORTEST_RETENTION < click.at && self.store.read().locate(&thread.channel, ts)?.is_none())
    }
}
