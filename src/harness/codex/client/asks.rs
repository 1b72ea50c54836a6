//! Codex's requests for an approval or an answer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::port::Port;
use super::work::Work;
use crate::conversation::agent::{Ask, AskSubject, Event, Question, Reply};
use crate::conversation::{AskId, RunId, SessionId};
use crate::harness::codex::wire::{Change, ChangeKind, Item, News, Notification};
use crate::harness::machine::items;
use crate::harness::rpc::RequestId;

#[derive(Default)]
pub struct Asks {
    open: Vec<Open>,
    /// A request to change files has no diff. That came before it, in the item with the same id.
    patches: BTreeMap<(SessionId, String), Patch>,
}

struct Patch {
    diff: String,
    files: Vec<PathBuf>,
}

struct Open {
    id: AskId,
    request: RequestId,
    thread: SessionId,
    turn: Option<RunId>,
    form: Form,
}

/// The shape of the reply that a request wants.
enum Form {
    Decision,
    /// With the permissions that were asked for.
    Grant(Value),
    Action,
    /// With the id of each question.
    Answers(Vec<String>),
}

impl Asks {
    pub fn hear(&mut self, port: &mut Port, Notification { thread, news, .. }: &Notification) {
        match news {
            News::ItemStarted { item: Item::FileChange { id, changes } }
            | News::PatchUpdated { item_id: id, changes } => {
                let diff = changes.iter().map(unified_diff).collect();
                let files = changes.iter().flat_map(touched).collect();
                self.patches.insert((thread.clone(), id.clone()), Patch { diff, files });
            }
            News::ItemCompleted { item: Item::FileChange { id, .. } } => {
                self.patches.remove(&(thread.clone(), id.clone()));
            }
            News::TurnCompleted { .. } => self.patches.retain(|(owner, _), _| owner != thread),
            News::Resolved { request_id } => drop(self.close(port, |open| open.request.0 == *request_id)),
            _ => {}
        }
    }

    pub fn open(
        &mut self,
        port: &mut Port,
        work: &Work,
        folder: &Path,
        request: RequestId,
        method: &str,
        params: &Value,
    ) {
        if self.open.iter().any(|open| open.request == request) {
            return;
        }
        let thread = text(&params["threadId"]).map_or_else(|| port.main.clone(), SessionId::from);
        let item = text(&params["itemId"]).unwrap_or_default();
        let patch = self.patches.get(&(thread.clone(), item.clone()));
        // Leave to write under a whole folder is more than a change to these files.
        let files =
            patch.filter(|_| params["grantRoot"].is_null()).map(|patch| patch.files.clone()).unwrap_or_default();
        let (form, subject) = match method {
            "item/commandExecution/requestApproval" => (Form::Decision, command(params)),
            "item/fileChange/requestApproval" => {
                (Form::Decision, patch.map(|patch| AskSubject::Diff(patch.diff.clone())))
            }
            "item/permissions/requestApproval" => {
                (Form::Grant(params["permissions"].clone()), Some(tool("more permissions", &params["permissions"])))
            }
            "mcpServer/elicitation/request" => (Form::Action, confirmation(params)),
            "item/tool/requestUserInput" => questions(params),
            _ => {
                port.rpc.refuse(request, method);
                return warn(port, method);
            }
        };
        let Some(subject) = subject else {
            port.rpc.reply(request, form.reply(Reply::Deny));
            return warn(port, method);
        };
        let id = AskId::from(format!("{item}#{}", request.0));
        let helper = (thread != port.main).then(|| work.name(&thread));
        port.emit(Event::Asked(Ask { id: id.clone(), helper, reason: reason(params, folder), subject, files }));
        self.open.push(Open { id, request, thread, turn: text(&params["turnId"]).map(RunId::from), form });
    }

    pub fn reply(&mut self, port: &mut Port, id: &AskId, reply: Reply) {
        if let Some(open) = self.open.extract_if(.., |open| open.id == *id).next() {
            port.rpc.reply(open.request, open.form.reply(reply));
        }
    }

    /// Unlike a denial, this does not let the turn go on.
    pub fn cancel(&mut self, port: &mut Port, stopped: impl Fn(&SessionId) -> bool) {
        for open in self.close(port, |open| stopped(&open.thread)) {
            let reply = match open.form {
                Form::Decision => json!({"decision": "cancel"}),
                Form::Action => json!({"action": "cancel"}),
                form => form.reply(Reply::Deny),
            };
            port.rpc.reply(open.request, reply);
        }
    }

    /// Codex may say only later that a request ended with its turn. Cancelling it now could end the next turn.
    pub fn close_ended(&mut self, port: &mut Port, work: &Work) {
        for open in self.close(port, |open| open.turn.as_ref().is_some_and(|turn| work.has_ended(&open.thread, turn))) {
            port.rpc.reply(open.request, open.form.reply(Reply::Deny));
        }
    }

    fn close(&mut self, port: &mut Port, which: impl Fn(&Open) -> bool) -> Vec<Open> {
        let closed = self.open.extract_if(.., |open| which(open));
        closed.inspect(|open| port.emit(Event::AskClosed(open.id.clone()))).collect()
    }
}

impl Form {
    fn reply(self, reply: Reply) -> Value {
        match (self, reply) {
            (Self::Decision, Reply::Allow) => json!({"decision": "accept"}),
            (Self::Decision, Reply::AllowForThread) => json!({"decision": "acceptForSession"}),
            (Self::Decision, _) => json!({"decision": "decline"}),
            (Self::Grant(asked), Reply::Allow) => json!({"permissions": asked, "scope": "turn"}),
            (Self::Grant(asked), Reply::AllowForThread) => json!({"permissions": asked, "scope": "session"}),
            (Self::Grant(_), _) => json!({"permissions": {}, "scope": "turn"}),
            (Self::Action, Reply::Allow) => json!({"action": "accept", "content": {}}),
            (Self::Action, Reply::AllowForThread) => {
                json!({"action": "accept", "content": {}, "_meta": {"persist": "session"}})
            }
            (Self::Action, _) => json!({"action": "decline"}),
            (Self::Answers(ids), Reply::Answers(answers)) => {
                let answers = ids.into_iter().zip(answers).map(|(id, answer)| (id, json!({"answers": [answer]})));
                json!({"answers": answers.collect::<Value>()})
            }
            (Self::Answers(_), _) => json!({"answers": {}}),
        }
    }
}

fn warn(port: &mut Port, method: &str) {
    port.emit(Event::Warning(format!(
        "Codex made a request that cannot be answered from Slack, so it was declined: {method}"
    )));
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn tool(name: &str, input: &Value) -> AskSubject {
    AskSubject::Tool { name: name.to_owned(), input: format!("{input:#}") }
}

fn command(params: &Value) -> Option<AskSubject> {
    let network = &params["networkApprovalContext"];
    text(&params["command"])
        .map(AskSubject::Command)
        .or_else(|| network.is_object().then(|| tool("network access", network)))
}

/// Codex's explanation, then whatever else an approval would grant.
fn reason(params: &Value, folder: &Path) -> Option<String> {
    let permissions = &params["additionalPermissions"];
    let parts = [
        text(&params["reason"]).or_else(|| text(&params["message"])),
        text(&params["cwd"]).filter(|cwd| Path::new(cwd) != folder).map(|cwd| format!("It runs in {cwd}.")),
        text(&params["networkApprovalContext"]["host"]).map(|host| format!("It connects to {host}.")),
        text(&params["grantRoot"]).map(|root| format!("It also asks to write anywhere under {root}.")),
        permissions.is_object().then(|| format!("It also asks for {permissions}.")),
    ];
    parts.into_iter().flatten().reduce(|all, part| format!("{all}\n{part}"))
}

/// A form with no fields is how Codex asks whether an MCP tool may run.
fn confirmation(params: &Value) -> Option<AskSubject> {
    let fields = params["requestedSchema"].as_object()?.get("properties").and_then(Value::as_object);
    let input = params["_meta"].get("tool_params").unwrap_or(&params["message"]);
    let server = params["serverName"].as_str().unwrap_or("MCP");
    // The request's message names the tool too, but a closed card no longer shows that.
    let name = match text(&params["_meta"]["tool_name"]).or_else(|| text(&params["_meta"]["tool_title"])) {
        Some(name) => format!("{server}: {name}"),
        None => server.to_owned(),
    };
    fields.is_none_or(|fields| fields.is_empty()).then(|| tool(&name, input))
}

/// A secret is never asked for in Slack.
fn questions(params: &Value) -> (Form, Option<AskSubject>) {
    let asked = items(&params["questions"]);
    let question = |asked: &Value| {
        let options = items(&asked["options"]).iter().filter_map(|option| text(&option["label"]));
        let question = Question { text: text(&asked["question"])?, options: options.collect() };
        (asked["isSecret"] != true).then_some((text(&asked["id"])?, question))
    };
    let (ids, questions): (Vec<_>, Vec<_>) = asked.iter().map(question).collect::<Option<_>>().unwrap_or_default();
    (Form::Answers(ids), (!questions.is_empty()).then_some(AskSubject::Questions(questions)))
}

fn touched(Change { path, kind, .. }: &Change) -> impl Iterator<Item = PathBuf> {
    let moved = if let ChangeKind::Update { move_path } = kind { move_path.as_ref() } else { None };
    std::iter::once(path).chain(moved).map(PathBuf::from)
}

fn unified_diff(Change { path, kind, diff }: &Change) -> String {
    let marked = |sign: char| diff.split_inclusive('\n').map(|line| format!("{sign}{line}")).collect::<String>();
    let (old, new, body) = match kind {
        ChangeKind::Add => ("/dev/null", path.as_str(), marked('+')),
        ChangeKind::Delete => (path.as_str(), "/dev/null", marked('-')),
        ChangeKind::Update { move_path: Some(moved) } => (path.as_str(), moved.as_str(), diff.clone()),
        ChangeKind::Update { .. } | ChangeKind::Other => (path.as_str(), path.as_str(), diff.clone()),
    };
    let end = if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
    format!("--- {old}\n+++ {new}\n{body}{end}")
}
