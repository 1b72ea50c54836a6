//! What one person reads in private about a thread, when it is not the reply to something that they just did.

use super::cards::option_choices;
use super::{Wording, button, line};
use crate::conversation::agent::AskOption;
use crate::conversation::notice::{Advice, Feature, Handoff};
use crate::conversation::{Choice, PostId, ThreadId, Ts};
use crate::slack::button::Action;
use crate::slack::render::Piece::{self, Buttons, Code, Line};

impl Wording {
    pub(super) fn advice(&self, thread: &ThreadId, advice: &Advice) -> Vec<Piece> {
        match advice {
            Advice::AnswerCard { post, summary, options, request } => {
                self.answer_card(thread, *post, summary.as_deref(), options, *request)
            }
            Advice::AwaitsApprover => line(
                "The agent is waiting for an approver to answer its card. It gets your message when it can take one.",
            ),
            Advice::SlashCommand { name, instead } => {
                let command = |name: &str| format!("To run it, write {}.", self.code(&format!("!{name}")));
                let remedy = match instead {
                    Some(Feature::Skills) => command(&format!("skill {name}")),
                    Some(_) => command(name),
                    None => "`!help` lists what you can do from here.".to_owned(),
                };
                let typed = self.code(&format!("/{name}"));
                line(format!("{typed} went to the agent as text, not as its command. {remedy}"))
            }
            Advice::Handoff(handoff) => self.handoff(handoff),
            Advice::HandoffOvertaken => line("New work began before I could hand the session over. Try again later."),
        }
    }

    /// A card's buttons, for someone who has typed words instead. `request` is their message, if it was taken.
    fn answer_card(
        &self,
        thread: &ThreadId,
        post: PostId,
        summary: Option<&str>,
        options: &[AskOption],
        request: Option<Ts>,
    ) -> Vec<Piece> {
        let mut choices = option_choices(options);
        if options.is_empty() {
            choices.push(("Allow", request.map_or(Choice::Allow, Choice::AllowInsteadOf)));
        }
        choices.push(match request {
            Some(ts) => ("Deny and send my message", Choice::DenyAndSend(ts)),
            None => ("Deny", Choice::Deny),
        });
        let buttons = choices.iter().map(|(label, choice)| button(thread, label, Action::Choose(post, *choice)));
        let subject = summary.map_or("its plan".to_owned(), |summary| self.code(summary));
        let mut lead = format!("Typed words don't answer a card, so the agent still waits to hear about {subject}.");
        if request.is_some() && options.is_empty() {
            lead += " This *Allow* takes the place of your message, unless that has gone to the agent already.";
        }
        vec![Line(lead), Buttons(buttons.collect())]
    }

    fn handoff(&self, Handoff { branch, session, command, resumes }: &Handoff) -> Vec<Piece> {
        let branch = branch.as_ref().map(|branch| format!("Branch {} · ", self.code(branch))).unwrap_or_default();
        let how = if *resumes {
            "To go on with it, run this on the bot's machine:"
        } else {
            "I don't know how this agent resumes a session. This opens its folder on the bot's machine:"
        };
        vec![
            Line(format!("I have ended the agent's process.\n{branch}Session {}\n{how}", self.code(session.as_str()))),
            Code(command.clone()),
            Line(
                "Quit it there before anyone writes in this thread again, since that resumes the same session.".into(),
            ),
        ]
    }
}
