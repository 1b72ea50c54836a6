//! Sends a prompt, and ends its run when the prompt returns.

use serde_json::json;

use super::between_runs::BetweenRuns;
use super::{AcpClient, AcpPurpose};
use crate::conversation::agent::{AgentCommand, Event, RunEnd, Tokens};
use crate::harness::acp::failure::{failed_run, is_vague};
use crate::harness::acp::message::StreamedMessage;
use crate::harness::acp::run::AcpRun;
use crate::harness::acp::session::AcpSession;
use crate::harness::acp::wire::PromptResponse;
use crate::harness::json;
use crate::harness::machine::{MachineEffect, Out, PreparedPrompt};
use crate::harness::rpc::RpcResult;
use crate::harness::translate::escape_command;

/// The characters that run a command at the start of a prompt, in one agent or another.
const COMMAND_PREFIXES: [char; 3] = ['/', '$', '!'];

/// One more look after a prompt has returned, which may find a better end for the run.
pub enum FinalCheck {
    /// Stderr is being read for a cause. This holds the end, which states none.
    Stderr(RunEnd),
    /// The history is being replayed for the answer. This holds the answer as it was streamed.
    ///
    /// When opencode retries, it streams the new answer after the fragment of the old, as one message. Its history has
    /// only the new one.
    History(String),
}

impl AcpClient {
    pub(super) fn send_prompt(&mut self, mut prompt: PreparedPrompt, out: &mut Out) {
        let AcpSession { catalog, title, is_opencode, .. } = &self.session;
        prompt.text = match &prompt.mode.command {
            None => escape_command(prompt.text, &COMMAND_PREFIXES),
            Some(command) => match catalog.prompt_for(command, &prompt.text, title, *is_opencode) {
                Ok(text) => text,
                Err(refusal) => return out.emit(Event::Refused(prompt.id, refusal)),
            },
        };
        // The session is reported no earlier: one that never had a prompt may not be saved, and would seem lost.
        if self.first_prompt_at.is_none() {
            self.first_prompt_at = Some(out.now());
            if let Some(session) = &self.session.id {
                out.emit(Event::Session(session.clone()));
            }
        }
        self.between_runs.flush(out);
        self.between_runs = BetweenRuns::Reported(StreamedMessage::default());
        let mut blocks = Vec::new();
        for image in std::mem::take(&mut prompt.images) {
            if self.session.takes_images {
                blocks.push(json!({"type": "image", "mimeType": image.file.media_type, "data": image.content_token}));
            } else {
                let title = &self.session.title;
                out.emit(Event::Warning(format!("{title} takes no images, so it got only the path of one.")));
                prompt.mention_image(&image.file.path);
            }
        }
        blocks.insert(0, json!({"type": "text", "text": prompt.text}));
        self.rpc.call("session/prompt", json!({"sessionId": self.session.id, "prompt": blocks}), AcpPurpose::Prompt);

        // Nothing acknowledges a prompt, so one that was sent must count as received.
        let mut run = AcpRun::new(prompt.id.as_str().into());
        run.is_compaction = prompt.mode.command == Some(AgentCommand::Compact);
        out.emit(Event::RunStarted(run.id.clone()));
        out.emit(Event::Received(prompt.id));
        self.run = Some(run);
    }

    pub(super) fn on_prompt_returned(&mut self, reply: RpcResult, out: &mut Out) {
        let response: PromptResponse = reply.as_ref().map(json::read).unwrap_or_default();
        self.cancel_asks(out);
        let has_counted_tokens = self.run.as_ref().is_some_and(|run| run.has_counted_tokens);
        let tokens = if has_counted_tokens { Tokens::default() } else { response.usage.tokens() };
        self.report_usage(response.model_used(), tokens, out);
        // A cancelled prompt can return as an error, or as if it had ended by itself.
        if self.stop.is_some() {
            return self.end_run(RunEnd::Interrupted, out);
        }
        let Some(run) = &mut self.run else { return };
        let end = match &reply {
            Ok(_) => run.end(response.stop_reason, &self.session.title, out),
            Err(error) => failed_run(&self.session.title, error),
        };
        if !matches!(end, RunEnd::Answered(_)) {
            run.report_unfinished_passage(out);
        }
        match end {
            RunEnd::Silent if run.is_compaction => self.end_run(end, out),
            // opencode streams its summary like an answer.
            RunEnd::Answered(_) if run.is_compaction && self.session.is_opencode => self.end_run(RunEnd::Silent, out),
            RunEnd::Answered(streamed) if run.message.has_paused && self.session.is_opencode => {
                self.final_check = Some(FinalCheck::History(streamed));
                self.rpc.call("session/load", self.session.load_params(), AcpPurpose::Replay);
            }
            RunEnd::Failed(ref error) if !is_vague(error) => self.end_run(end, out),
            RunEnd::Failed(_) | RunEnd::FailedToBegin(_) | RunEnd::Silent => {
                self.final_check = Some(FinalCheck::Stderr(end));
                out.push(MachineEffect::ReadStderr);
            }
            RunEnd::Answered(_) | RunEnd::Overflowed(_) | RunEnd::Interrupted => self.end_run(end, out),
        }
    }

    /// Ends the run with the answer from the history or, if that was not replayed whole, with the streamed one.
    pub(super) fn on_replay_done(&mut self, reply: &RpcResult, out: &mut Out) {
        let Some(FinalCheck::History(streamed)) = self.final_check.take() else { return };
        let replayed = match &mut self.run {
            Some(run) if reply.is_ok() => run.message.take_text(),
            _ => None,
        };
        self.end_run(RunEnd::Answered(replayed.unwrap_or(streamed)), out);
    }

    pub(super) fn on_stderr(&mut self, stderr: String, out: &mut Out) {
        let Some(FinalCheck::Stderr(end)) = self.final_check.take() else { return };
        let end = match end {
            end if stderr.is_empty() => end,
            RunEnd::Failed(error) => RunEnd::Failed(format!("{error}\n{stderr}")),
            _ => RunEnd::Failed(stderr),
        };
        self.end_run(end, out);
    }

    fn end_run(&mut self, end: RunEnd, out: &mut Out) {
        if let Some(run) = self.run.take() {
            out.emit(Event::RunEnded(run.id, end));
        }
    }
}
