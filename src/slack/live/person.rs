//! The assumptions that take a person: a press of Stop, a reaction and the slash command.

use std::time::Duration;

use super::{LiveCheck, LiveReport, Outcome, require, samples};
use crate::conversation::{ThreadId, Ts};
use crate::slack::button::Button;
use crate::slack::inbound::{ButtonClick, Inbound};
use crate::slack::rates::ApiMethod;
use crate::slack::socket::Ack;

/// How long a person has for each step.
const PERSON_WAIT: Duration = Duration::from_mins(2);

impl LiveCheck<'_> {
    pub(super) async fn try_with_person(&mut self, thread: &ThreadId, placeholder: Ts) {
        let click = self.try_button(thread, placeholder).await;
        if let Some(click) = self.note("a press of Stop names its button, its message and its time", click) {
            let outcome = self.try_private_replies(thread, &click).await;
            self.note("a person can be answered privately", outcome);
        }
        let outcome = self.try_stop_reaction(placeholder).await;
        self.note("a person's reaction is taken for a Stop", outcome);
        let outcome = self.try_command().await;
        self.note("the slash command reaches this app", outcome);
    }

    async fn try_button(&mut self, thread: &ThreadId, placeholder: Ts) -> Outcome<ButtonClick> {
        let link = self.slack.permalink(thread, placeholder).unwrap_or_default();
        let instruction = format!("In the check's thread, press Stop under \"Working on it…\". {link}");
        let is_press = |event: &Inbound| matches!(event, Inbound::Click(it) if it.message_ts == Some(placeholder));
        let (event, ack) = self.ask(instruction, is_press).await?;
        ack.send();
        let Inbound::Click(click) = event else { unreachable!("a click was asked for") };
        let is_same = Button::parse(&click.value).is_ok_and(|button| button == samples::stop_button(thread));
        require(is_same, "the button's value has changed")?;
        require(click.thread_ts == Some(thread.root), "it does not name the thread")?;
        self.check_time(click.at)?;
        Ok(click)
    }

    async fn try_private_replies(&self, thread: &ThreadId, click: &ButtonClick) -> Outcome {
        let (api, content) = (&self.slack.api, samples::private_reply(self.slack));
        let post = || api.post_ephemeral(&self.channel, Some(thread.root), &click.user, &content);
        self.call("chat.postEphemeral", ApiMethod::Ephemeral, post).await?;
        let url = click.response_url.as_ref().ok_or("the press has no response_url")?;
        api.respond(url, Some(thread.root), &content).await.map_err(|error| format!("response_url: {error}"))
    }

    async fn try_stop_reaction(&mut self, placeholder: Ts) -> Outcome {
        let (bot, config) = (&self.slack.identity.user, self.config);
        let names = Vec::from_iter(config.stop_reactions.iter().chain(&config.placeholder_reactions));
        let Some(first) = names.first() else { return Ok(()) };
        let is_theirs =
            |event: &Inbound| matches!(event, Inbound::Reaction(it) if it.ts == placeholder && it.user != *bot);
        let (event, ack) = self.ask(format!("React to that message with :{first}:."), is_theirs).await?;
        ack.send();
        let Inbound::Reaction(reaction) = event else { unreachable!("a reaction was asked for") };
        require(names.contains(&&reaction.name), &format!("Slack calls it {:?}", reaction.name))?;
        self.check_time(reaction.at)
    }

    async fn try_command(&mut self) -> Outcome {
        let (name, channel) = (&self.config.stop_command, self.channel.clone());
        let is_here = |event: &Inbound| matches!(event, Inbound::Command(it) if it.channel == channel);
        let (event, ack) = self.ask(format!("In the channel, and not in the thread, send {name}."), is_here).await?;
        ack.send_with(&samples::private_reply(self.slack));
        let Inbound::Command(command) = event else { unreachable!("a command was asked for") };
        require(command.name.eq_ignore_ascii_case(name), &format!("Slack calls it {:?}", command.name))
    }

    /// Checks that a Stop's time can be compared with those of messages, without which it could not spare newer work.
    fn check_time(&self, at: Ts) -> Outcome {
        let placeholder = self.replies.first().map_or(self.began, |(_, ts)| *ts);
        let is_plausible = placeholder < at && at < self.slack.clock().now() + PERSON_WAIT;
        require(is_plausible, &format!("its time is {at}, and that of its message {placeholder}"))
    }

    async fn ask(&mut self, instruction: String, is_wanted: impl Fn(&Inbound) -> bool) -> Outcome<(Inbound, Ack)> {
        let listener = self.listener.as_mut().ok_or("no socket is open")?;
        (self.report)(LiveReport::Instruction(instruction));
        listener.take(PERSON_WAIT, is_wanted).await
    }
}
