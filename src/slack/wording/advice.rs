//! What one person reads in private about a thread, when it is not the reply to something that they just did.

use super::cards::option_choices;
use super::{Wording, button};
use crate::conversation::notice::{Advice, Feature, Handoff};
use crate::conversation::{Choice, ThreadId};
use crate::slack::button::Action;
use crate::slack::render::Piece::{self, Buttons, Code, Line};

impl Wording {
    pub(super) fn advice(&self, thread: &ThreadId, advice: &Advice) -> Vec<Piece> {
        vec![Line(match advice {
            Advice::AnswerCard { post, summary, options, request } => {
                let mut choices = option_choices(options);
                if options.is_empty() {
                    choices.push(("Allow", request.map_or(Choice::Allow, Choice::AllowInsteadOf)));
                }
                choices.push(
                    request.map_or(("Deny", Choice::Deny), |ts| ("Deny and send my message", Choice::DenyAndSend(ts))),
                );
                let buttons =
                    choices.iter().map(|(label, choice)| button(thread, label, Action::Choose(*post, *choice)));
                let subject = summary.as_ref().map_or("its plan".to_owned(), |summary| self.code(summary));
                let mut lead =
                    format!("Typed words don't answer a card, so the agent still waits to hear about {subject}.");
                if request.is_some() && options.is_empty() {
                    lead += " This *Allow* takes the place of your message, unless that has gone to the agent already.";
                }
                return vec![Line(lead), Buttons(buttons.collect())];
            }
            Advice::AwaitsApprover => {
                "The agent is waiting for an approver to answer its card. It gets your message when it can take one."
                    .into()
            }
            Advice::SlashCommand { name, instead } => {
                let command = |name: &str| format!("To run it, write {}.", self.code(&format!("!{name}")));
                let remedy = match instead {
                    Some(Feature::Skills) => command(&format!("skill {name}")),
                    Some(_) => command(name),
                    None => "`!help` lists what you can do from here.".to_owned(),
                };
                format!("{} went to the agent as text, not as its command. {remedy}", self.code(&format!("/{name}")))
            }
            Advice::Handoff(handoff) => return self.handoff(handoff),
            Advice::HandoffOvertaken => "New work began before I could hand the session over. Try again later.".into(),
        })]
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
