//! Stops that name no thread: `/stop`, and `stop` said to the bot at the top of a channel.

use futures_util::future::join_all;

use super::outcome::EnvelopeOutcome;
use crate::clock::now;
use crate::conversation::notice::Hint;
use crate::conversation::{
    Actor, ChannelId, Input, SlashStopScope, SlashStopTargets, Stop, StopSource, StopTarget, ThreadId, Ts, UserId,
    choose_targets,
};
use crate::runtime::access::AccessControl;
use crate::runtime::settings::CurrentSettings;
use crate::runtime::threads::{Reception, Threads};
use crate::slack::inbound::{SlashCommand, StopArgument};
use crate::slack::{AccessRole, LookupError, PrivateNotice};
use crate::store::{self, Change, Store};

/// Finds the threads that such a Stop means, and gives it to each.
#[derive(Clone)]
pub struct ChannelStopper {
    store: Store,
    threads: Threads,
    access: AccessControl,
    settings: CurrentSettings,
}

impl ChannelStopper {
    pub fn new(store: Store, threads: Threads, access: AccessControl, settings: CurrentSettings) -> Self {
        Self { store, threads, access, settings }
    }

    /// Carries out `/stop`, if its sender has access.
    pub async fn slash_command(&self, command: &SlashCommand) -> Result<EnvelopeOutcome, LookupError> {
        let SlashCommand { user, channel, trigger_id, .. } = command;
        let argument = command.stop_argument();
        let target_channel = if let StopArgument::Link(thread) = &argument { &thread.channel } else { channel };
        if !self.access.allows(target_channel, user, AccessRole::User).await? {
            return Ok(Hint::NotAllowed.into());
        }
        let stop = Stop {
            key: format!("command:{trigger_id}").into(),
            by: Actor::Person(user.clone()),
            source: StopSource::SlashCommand,
            target: StopTarget::Newest,
        };
        if self.has_receipt(&stop)? {
            return Ok(Hint::AlreadyStopped.into());
        }
        let usage = |name: &str| EnvelopeOutcome::Reply(PrivateNotice::StopUsage { command: name.to_owned() });
        let stop_command = self.settings.get().config.slack.stop_command.clone();
        if !command.name.eq_ignore_ascii_case(&stop_command) {
            return Ok(usage(&stop_command));
        }
        Ok(match argument {
            StopArgument::Link(link) => {
                let thread = self.store.read().linked_thread(&link)?;
                if self.threads.is_known(&thread)? {
                    self.stop_each(&[thread], &stop).await
                } else {
                    self.save_receipt_only(channel, stop, PrivateNotice::Hint(Hint::NothingToStop)).await
                }
            }
            StopArgument::Nothing => self.stop_running(channel, user, SlashStopScope::One, stop).await,
            StopArgument::All => self.stop_running(channel, user, SlashStopScope::All, stop).await,
            StopArgument::Unknown => usage(&command.name),
        })
    }

    /// Carries out the `stop` that someone with access typed at `ts`. It covers nothing that was sent after it.
    pub async fn typed(&self, channel: &ChannelId, user: &UserId, ts: Ts) -> Result<EnvelopeOutcome, LookupError> {
        let stop = Stop::typed(user, ts);
        if self.has_receipt(&stop)? {
            return Ok(EnvelopeOutcome::Acknowledge);
        }
        Ok(self.stop_running(channel, user, SlashStopScope::One, stop).await)
    }

    fn has_receipt(&self, stop: &Stop) -> store::Result<bool> {
        Ok(self.store.read().first_receipt(&stop.key)?.is_some())
    }

    /// Stops the person's running threads in the channel, or asks which one they mean.
    async fn stop_running(
        &self,
        channel: &ChannelId,
        user: &UserId,
        scope: SlashStopScope,
        stop: Stop,
    ) -> EnvelopeOutcome {
        let began_after_stop = |thread: &ThreadId| matches!(stop.target, StopTarget::Thread(ts) if ts < thread.root);
        let running = self.threads.running(|thread| thread.channel == *channel && !began_after_stop(thread)).await;
        let notice = match choose_targets(user, scope, running) {
            SlashStopTargets::Nothing => PrivateNotice::NothingRunsHere,
            SlashStopTargets::Threads(threads) => return self.stop_each(&threads, &stop).await,
            SlashStopTargets::Ambiguous(threads) => PrivateNotice::ChooseThread { threads, now: now() },
        };
        self.save_receipt_only(channel, stop, notice).await
    }

    async fn stop_each(&self, threads: &[ThreadId], stop: &Stop) -> EnvelopeOutcome {
        let submit = |thread| self.threads.submit(thread, Input::Stop(stop.clone()));
        let mut receptions = join_all(threads.iter().map(submit)).await;
        // A Stop that was not saved matters more than anything else that there is to say.
        if let Some(index) = receptions.iter().rposition(|reception| matches!(reception, Reception::Unsaved { .. })) {
            return receptions.swap_remove(index).into();
        }
        let stopped = receptions.iter().filter(|reception| matches!(reception, Reception::Saved(None))).count();
        match receptions.pop() {
            Some(last) if stopped == 0 => last.into(),
            _ => EnvelopeOutcome::Reply(PrivateNotice::Stopping { threads: stopped }),
        }
    }

    /// Saves the receipt of a Stop that has no target, so that a repeat of it never finds one.
    async fn save_receipt_only(&self, channel: &ChannelId, stop: Stop, notice: PrivateNotice) -> EnvelopeOutcome {
        match self.store.commit(Change::IdleStop(channel.clone(), stop, now())).await {
            Ok(_) => EnvelopeOutcome::Reply(notice),
            Err(_) => EnvelopeOutcome::Reply(PrivateNotice::StopNotSaved { agent_title: None }),
        }
    }
}
