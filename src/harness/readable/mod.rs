//! Makes what any harness reports fit for people, who cannot open the agent's files and do not read JSON.

mod links;
mod paths;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::{BoxFuture, join};
use tokio::sync::mpsc;

use super::errors::{explain_failure, without_json};
use super::{CheckUp, Harness, Launch, Link};
use crate::conversation::agent::{
    Abilities, AgentExit, Ask, AskSubject, Event, FinishedStep, PromptFate, RunEnd, StepKind,
};
use crate::process::Site;

/// The most bytes of Markdown that are parsed on the async OS thread.
const MAX_INLINE_BYTES: usize = 8 << 10;
/// How many of a run's pictures are remembered, so that a link to one does not upload it again.
const MAX_PICTURES: usize = 64;

/// A harness whose events pass through an [`EventEditor`].
pub struct Readable(pub Arc<dyn Harness>);

impl Harness for Readable {
    fn title(&self) -> &str {
        self.0.title()
    }

    fn abilities(&self) -> Abilities {
        self.0.abilities()
    }

    fn variables(&self) -> &'static [&'static str] {
        self.0.variables()
    }

    fn resume_command(&self) -> Option<&'static str> {
        self.0.resume_command()
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let mut editor = EventEditor { folder: launch.site.folder().to_owned(), pictures: Vec::new() };
        let Link { instructions, events: thread } = link;
        let (events, mut unedited) = mpsc::channel(1);
        let running = self.0.run(launch, Link { instructions, events });
        let forwarding = async move {
            while let Some(mut event) = unedited.recv().await {
                editor.edit(&mut event).await;
                if thread.send(event).await.is_err() {
                    return;
                }
            }
        };
        Box::pin(async move {
            match join(running, forwarding).await {
                (AgentExit::Failed(cause), ()) => AgentExit::Failed(without_json(&cause)),
                (exit, ()) => exit,
            }
        })
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        self.0.check_up(site)
    }
}

/// Rewrites the links, paths and errors in one agent's events.
struct EventEditor {
    folder: PathBuf,
    /// The pictures that the open run has produced, which are uploaded already.
    pictures: Vec<PathBuf>,
}

impl EventEditor {
    async fn edit(&mut self, event: &mut Event) {
        match event {
            Event::RunStarted(_) => self.pictures.clear(),
            Event::Picture(path) if self.pictures.len() < MAX_PICTURES => self.pictures.push(path.clone()),
            Event::InterimMessage(text)
            | Event::PlanProposed(text)
            | Event::Asked(Ask { subject: AskSubject::Plan(text), .. }) => self.edit_markdown(text).await,
            Event::Passage(passage) => self.edit_markdown(&mut passage.text).await,
            Event::PassagesFromHistory(passages) => {
                for passage in passages {
                    self.edit_markdown(&mut passage.text).await;
                }
            }
            Event::Idle(end) | Event::RunEnded(_, end) => self.edit_end(end).await,
            Event::Ready { fates } => {
                for (_, fate) in fates {
                    if let PromptFate::Ran(_, end) = fate {
                        self.edit_end(end).await;
                    }
                }
            }
            Event::Retrying(cause) | Event::Refused(_, cause) => *cause = without_json(cause),
            Event::Step(step) => paths::shorten_step(step, &self.folder),
            Event::StepFinished(FinishedStep { kind: StepKind::Edit, title, .. }) => {
                if let Some(relative) = paths::inside(title.as_ref(), &self.folder) {
                    *title = relative;
                }
            }
            Event::StepFinished(FinishedStep { kind: StepKind::Tool, title, .. }) => {
                paths::shorten_step(title, &self.folder)
            }
            Event::Asked(ask) => paths::shorten_ask(ask, &self.folder),
            _ => {}
        }
    }

    async fn edit_end(&self, end: &mut RunEnd) {
        match end {
            RunEnd::Answered(text) => self.edit_markdown(text).await,
            _ => *end = explain_failure(std::mem::replace(end, RunEnd::Silent)),
        }
    }

    async fn edit_markdown(&self, text: &mut String) {
        if text.len() <= MAX_INLINE_BYTES {
            *text = links::rewrite(text, &self.folder, &self.pictures);
            return;
        }
        let large = std::mem::take(text);
        let folder = self.folder.clone();
        let pictures = self.pictures.clone();
        *text = super::off_thread(move || links::rewrite(&large, &folder, &pictures)).await;
    }
}
