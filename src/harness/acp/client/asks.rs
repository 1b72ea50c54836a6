//! Requests for approval: which ones we answer ourselves, and which go to a person.

use serde_json::Value;

use super::Client;
use super::unprompted::Unprompted;
use crate::config::Permissions;
use crate::conversation::AskId;
use crate::conversation::agent::{Ask, Event, Reply};
use crate::harness::acp::permission::{Request, cancelled};
use crate::harness::machine::consent::OPEN_LIMIT;
use crate::harness::machine::{Effect, Out, Ticket, label};
use crate::harness::rpc::RequestId;

const NONE_IS_A_LINK: &str = r#"for path do [ ! -L "$path" ] || exit 1; done"#;

pub struct OpenAsk {
    id: AskId,
    request_id: RequestId,
    call_id: String,
    request: Request,
    from_helper: bool,
    /// The thread has been told of it.
    shown: bool,
}

impl OpenAsk {
    fn show(&mut self, out: &mut Out) {
        self.shown = true;
        out.emit(Event::Asked(Ask {
            id: self.id.clone(),
            helper: self.from_helper.then(|| "a helper".to_owned()),
            reason: self.request.reason.clone(),
            subject: self.request.subject.clone(),
            files: self.request.writes.clone(),
        }));
    }
}

impl Client {
    pub(super) fn asked(&mut self, request_id: RequestId, params: &Value, out: &mut Out) {
        let from_helper = self.is_foreign(params);
        if self.turn.is_none() && matches!(self.unprompted, Unprompted::Welcome { .. }) {
            let title = &self.agent.title;
            self.warn_once(
                format!("{title} asked for approval between turns, which was denied. Tell it to go on."),
                out,
            );
        }
        let welcome = self.stopping.is_none() && self.epilogue.is_none() && self.asks.len() < OPEN_LIMIT;
        let Some(turn) = self.turn.as_mut().filter(|_| welcome) else { return self.rpc.reply(request_id, cancelled()) };
        let call_id = label(params["toolCall"]["toolCallId"].as_str().unwrap_or_default());
        if turn.call(&call_id).is_none() && !from_helper {
            // The request is the first news of this call, so what came before it is not the last message.
            turn.pass_text_on(false, out);
        }
        let request = Request::read(params, turn.call(&call_id).map(|call| call.fields.clone()).unwrap_or_default());
        if !request.can_be_allowed() {
            let title = &self.agent.title;
            out.emit(Event::Warning(format!(
                "{title} asked for an approval that it could not give once, so it was denied."
            )));
            return self.rpc.reply(request_id, request.answer(false));
        }
        let again = turn.call(&call_id).is_some_and(|call| call.allowed.as_ref() == Some(&request.subject));
        if again || self.agent.permissions == Permissions::Full {
            return self.rpc.reply(request_id, request.answer(true));
        }
        if let Some(call) = turn.call(&call_id) {
            call.asking = true;
        }
        self.asks_so_far += 1;
        let id = format!("{}/{}", turn.id, self.asks_so_far).into();
        let mut ask = OpenAsk { id, request_id, call_id, request, from_helper, shown: false };
        match ask.request.edits_within(&self.agent.folder).filter(|_| self.agent.permissions == Permissions::Edits) {
            Some(way) => out.push(Effect::Check(Ticket::Ask(ask.id.clone()), NONE_IS_A_LINK, way)),
            None => ask.show(out),
        }
        self.asks.push(ask);
    }

    pub(super) fn links_checked(&mut self, id: &AskId, plain: bool, out: &mut Out) {
        if plain {
            self.reply(id, &Reply::Allow);
        } else if let Some(ask) = self.asks.iter_mut().find(|ask| ask.id == *id) {
            ask.show(out);
        }
    }

    pub(super) fn reply(&mut self, id: &AskId, reply: &Reply) {
        let Some(ask) = self.asks.extract_if(.., |ask| ask.id == *id).next() else { return };
        let allow = matches!(reply, Reply::Allow | Reply::AllowForThread);
        if let Some(call) = self.turn.as_mut().and_then(|turn| turn.call(&ask.call_id)) {
            call.asking = !allow;
            call.allowed = allow.then(|| ask.request.subject.clone());
        }
        self.rpc.reply(ask.request_id, ask.request.answer(allow));
    }

    /// Gemini CLI does not end a cancelled prompt while one of its requests is unanswered.
    pub(super) fn close_asks(&mut self, out: &mut Out) {
        for ask in std::mem::take(&mut self.asks) {
            self.rpc.reply(ask.request_id, cancelled());
            if ask.shown {
                out.emit(Event::AskClosed(ask.id));
            }
        }
    }
}
