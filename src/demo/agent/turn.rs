//! One turn of the scripted agent.

use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use serde_json::{Value, json};

use super::script::{self, ScriptAction};
use super::{ClientFrames, INTERNAL_ERROR, Journal, JournalItem, RpcReply, parse, rpc_error, send};
use crate::demo::project::{FAULTY_LINE, MENDED_LINE, SETTINGS_FILE};

/// The items of the long job, each with its seconds. They add up to over a minute, so that the placeholder counts one.
const LONG_JOB: [(&str, u32); 4] =
    [("Read the failing test", 6), ("Look for the cause", 14), ("Try a fix", 20), ("Run the test suite", 35)];
/// The items of a triage, each with its seconds.
const TRIAGE_JOB: [(&str, u32); 3] = [("Read the alert", 3), ("Look at the settings", 3), ("Write a fix", 1)];
const RISKY_COMMAND: &str = "git push --force-with-lease origin fix-flaky-test";
const FAILURE: &str = "stream disconnected before completion (a scripted failure)";
const FIRST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

/// Why a turn ends ahead of its script.
enum EarlyEnd {
    /// The client has cancelled it, or has gone.
    Cancelled,
    /// The script says to fail.
    Failed,
    /// The agent can't go on, and exits.
    Broken(io::Error),
}

impl From<io::Error> for EarlyEnd {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

/// Plays one turn, and gives the reply to its prompt.
pub(super) fn play(client: &mut ClientFrames, journal: &mut Journal, prompt: &str) -> io::Result<RpcReply> {
    journal.record(JournalItem::Prompt(prompt.into()))?;
    match (ScriptedTurn { client, journal, ignores_cancel: false }).follow(prompt) {
        Ok(()) => Ok(Ok(json!({"stopReason": "end_turn"}))),
        Err(EarlyEnd::Cancelled) => Ok(Ok(json!({"stopReason": "cancelled"}))),
        Err(EarlyEnd::Failed) => Ok(Err(rpc_error(INTERNAL_ERROR, FAILURE))),
        Err(EarlyEnd::Broken(error)) => Err(error),
    }
}

/// A turn that is under way.
struct ScriptedTurn<'a> {
    client: &'a mut ClientFrames,
    journal: &'a mut Journal,
    ignores_cancel: bool,
}

impl ScriptedTurn<'_> {
    /// Carries out the prompt's actions, and sends the answer.
    fn follow(&mut self, prompt: &str) -> Result<(), EarlyEnd> {
        let mut answer = format!(
            "I am the **scripted agent**, with no model behind me. This is message {} of our session. Ask me for:\n\n\
             - a `long` job, to watch and to stop\n- an `approval`\n- a turn that will `fail`",
            self.journal.prompts
        );
        for action in script::read(prompt) {
            match action {
                ScriptAction::Work => answer = self.work()?,
                ScriptAction::Triage => answer = self.triage()?,
                ScriptAction::Ask => answer = self.ask()?,
                ScriptAction::IgnoreCancel => self.ignores_cancel = true,
                ScriptAction::Await(path) => self.wait_until(|| path.try_exists())?,
                ScriptAction::Say(text) => answer = text,
                ScriptAction::Recite(path) => answer = std::fs::read_to_string(path)?,
                ScriptAction::Spend(tokens) => self.update(json!({
                    "sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": ""},
                    "_meta": {"usage": {"totalTokens": tokens}},
                }))?,
                ScriptAction::Echo => answer = prompt.into(),
                ScriptAction::Fail => return Err(EarlyEnd::Failed),
                ScriptAction::Silence => return Ok(()),
                ScriptAction::Crash => return Err(io::Error::other("crashing, as the script says").into()),
            }
        }
        Ok(self.update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": answer}}))?)
    }

    /// Runs the long job, and gives its answer.
    fn work(&mut self) -> Result<String, EarlyEnd> {
        self.run_checklist(&LONG_JOB)?;
        Ok(format!(
            "The long job is done. Each of its {} steps was a real `sleep`, and nothing changed.",
            LONG_JOB.len()
        ))
    }

    /// Mends the demo's project, and gives an answer that says how that went.
    fn triage(&mut self) -> Result<String, EarlyEnd> {
        self.run_checklist(&TRIAGE_JOB)?;
        let file = std::path::absolute(SETTINGS_FILE)?;
        let old = std::fs::read_to_string(&file).unwrap_or_default();
        if !old.contains(FAULTY_LINE) {
            return Ok(format!("I only follow a script, and this folder has no `{SETTINGS_FILE}` for me to mend."));
        }
        let new = old.replace(FAULTY_LINE, MENDED_LINE);
        let content = json!([{"type": "diff", "path": file, "oldText": old, "newText": new}]);
        if !self.is_allowed(json!({"title": format!("Edit {SETTINGS_FILE}"), "kind": "edit", "content": content}))? {
            return Ok("Denied, so the timeout stays at one second.".into());
        }
        std::fs::write(file, new)?;
        Ok("**Cause:** checkout waits one second for a provider that takes up to ten.\n\n\
            I have raised the timeout to 30 seconds. `!diff` shows the change."
            .into())
    }

    /// Shows a checklist, and sleeps for the seconds of each of its items.
    fn run_checklist(&mut self, items: &[(&str, u32)]) -> Result<(), EarlyEnd> {
        for (current, &(title, seconds)) in items.iter().enumerate() {
            let entries = items.iter().enumerate().map(|(index, (title, _))| {
                let status = match index.cmp(&current) {
                    std::cmp::Ordering::Less => "completed",
                    std::cmp::Ordering::Equal => "in_progress",
                    std::cmp::Ordering::Greater => "pending",
                };
                json!({"content": title, "priority": "medium", "status": status})
            });
            self.update(json!({"sessionUpdate": "plan", "entries": entries.collect::<Value>()}))?;
            let id = format!("call-{}-{current}", self.journal.prompts);
            self.update(json!({
                "sessionUpdate": "tool_call", "toolCallId": id, "title": title, "kind": "execute",
                "status": "in_progress", "rawInput": {"command": format!("sleep {seconds}")},
            }))?;
            self.sleep(seconds)?;
            self.update(json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed"}))?;
        }
        Ok(())
    }

    /// Runs a real `sleep`, which a cancel ends.
    fn sleep(&mut self, seconds: u32) -> Result<(), EarlyEnd> {
        let mut child = Command::new("sleep").arg(seconds.to_string()).stdin(Stdio::null()).spawn()?;
        let recorded = self.journal.record(JournalItem::Command(child.id())).map_err(EarlyEnd::from);
        let waited = recorded.and_then(|()| self.wait_until(|| Ok(child.try_wait()?.is_some())));
        child.kill()?;
        child.wait()?;
        waited
    }

    /// Asks for an approval, and gives an answer that says how it was decided.
    fn ask(&mut self) -> Result<String, EarlyEnd> {
        let call = json!({"title": RISKY_COMMAND, "kind": "execute", "rawInput": {"command": RISKY_COMMAND}});
        Ok(if self.is_allowed(call)? {
            "Allowed. A real agent would push now; I only follow a script.".into()
        } else {
            "Denied, so I did not push.".into()
        })
    }

    /// Asks whether it may make this call of a tool.
    fn is_allowed(&mut self, mut call: Value) -> Result<bool, EarlyEnd> {
        let id = format!("ask-{}", self.journal.prompts);
        call["toolCallId"] = id.as_str().into();
        call["status"] = "pending".into();
        let option = |kind: &str| json!({"optionId": kind, "name": kind, "kind": kind});
        send(json!({"id": id, "method": "session/request_permission", "params": {
            "sessionId": self.journal.session, "toolCall": call,
            "options": [option("allow_once"), option("allow_always"), option("reject_once")],
        }}))?;
        loop {
            if let Some(response) = self.listen(Duration::MAX)?.filter(|response| response["id"] == *id) {
                return Ok(matches!(
                    response["result"]["outcome"]["optionId"].as_str(),
                    Some("allow_once" | "allow_always")
                ));
            }
        }
    }

    /// Waits until `done` says so or the turn is cancelled. It polls ever more slowly, since a thousand agents may
    /// wait.
    fn wait_until(&mut self, mut done: impl FnMut() -> io::Result<bool>) -> Result<(), EarlyEnd> {
        let mut pause = FIRST_POLL;
        while !done()? {
            self.listen(pause)?;
            pause = SLOWEST_POLL.min(pause + pause / 4);
        }
        Ok(())
    }

    /// Takes in at most one frame, and gives it if it is a response.
    fn listen(&mut self, timeout: Duration) -> Result<Option<Value>, EarlyEnd> {
        let frame = match self.client.lines.recv_timeout(timeout) {
            Ok(line) => parse(line)?,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => return Err(EarlyEnd::Cancelled),
        };
        match frame["method"].as_str() {
            None => return Ok(Some(frame)),
            Some("session/cancel") => {
                self.journal.record(JournalItem::Cancel)?;
                if !self.ignores_cancel {
                    return Err(EarlyEnd::Cancelled);
                }
            }
            Some(_) => self.client.postponed.push_back(frame),
        }
        Ok(None)
    }

    /// Sends a `session/update`.
    fn update(&self, update: Value) -> io::Result<()> {
        send(json!({"method": "session/update", "params": {"sessionId": self.journal.session, "update": update}}))
    }
}
