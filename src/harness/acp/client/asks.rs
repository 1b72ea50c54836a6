//! The agent's asks: which ones we answer ourselves, and which go to a person.

use super::AcpClient;
use super::between_runs::BetweenRuns;
use crate::config::Permissions;
use crate::conversation::AskId;
use crate::conversation::agent::{Ask, Event, Reply};
use crate::harness::acp::permission::{PermissionRequest, cancelled};
use crate::harness::acp::tool_call::CallApproval;
use crate::harness::acp::wire::PermissionParams;
use crate::harness::machine::{MachineEffect, Out};
use crate::harness::rpc::RpcRequestId;
use crate::harness::translate::label;

/// What is kept of an open ask.
pub struct AcpAsk {
    request_id: RpcRequestId,
    call_id: String,
    request: PermissionRequest,
    /// What to call the helper that asks, if one does.
    helper: Option<String>,
}

impl AcpAsk {
    fn for_thread(&self, id: AskId) -> Ask {
        Ask {
            id,
            helper: self.helper.clone(),
            reason: self.request.reason.clone(),
            subject: self.request.subject.clone(),
            files: self.request.writes.clone(),
            class: self.request.class.clone(),
            options: self.request.choices(),
        }
    }
}

impl AcpClient {
    pub(super) fn on_permission_request(&mut self, request_id: RpcRequestId, params: PermissionParams, out: &mut Out) {
        let title = self.session.title.clone();
        if self.run.is_none() && matches!(self.between_runs, BetweenRuns::Reported(_)) {
            self.warn_once(
                format!("{title} asked for approval between turns, which was denied. Tell it to go on."),
                out,
            );
        }
        let takes_asks = self.stop.is_none() && self.final_check.is_none() && !self.asks.is_full();
        let run = match &mut self.run {
            Some(run) if takes_asks => run,
            _ => return self.rpc.reply(request_id, cancelled()),
        };

        let is_from_helper = self.session.is_other(params.session_id.as_deref());
        let mut stated = params.tool_call;
        let call_id = label(&stated.tool_call_id);
        match run.call(&call_id) {
            Some(call) => {
                call.remember(&stated);
                call.fill_in(&mut stated);
            }
            None if is_from_helper => {}
            // The ask is the first news of this call, so what came before it is not the last message.
            None => run.report_unfinished_passage(out),
        }
        let request = PermissionRequest::new(&stated, &params.options);
        if !request.can_be_allowed() {
            let warning = format!("{title} asked for an approval that it could not give once, so it was denied.");
            out.emit(Event::Warning(warning));
            return self.rpc.reply(request_id, request.answer(&Reply::Deny).result);
        }
        let approval = run.call(&call_id).map(|call| &call.approval);
        let is_repeat = matches!(approval, Some(CallApproval::Allowed(subject)) if *subject == request.subject);
        let is_permitted = is_repeat || request.is_own_tool() || self.session.permissions == Permissions::Full;
        if is_permitted && !request.needs_person() {
            return self.rpc.reply(request_id, request.answer(&Reply::Allow).result);
        }

        if let Some(call) = run.call(&call_id) {
            call.approval = CallApproval::Blocked;
        }
        self.asks_so_far += 1;
        let id = format!("{}/{}", run.id, self.asks_so_far).into();
        let helper = if is_from_helper { Some("a helper".to_owned()) } else { None };
        self.open_ask(id, AcpAsk { request_id, call_id, request, helper }, out);
    }

    /// Shows an ask, unless it is an edit that `permissions` may allow once its paths have been checked.
    fn open_ask(&mut self, id: AskId, ask: AcpAsk, out: &mut Out) {
        if self.session.permissions == Permissions::Edits
            && !ask.request.needs_person()
            && let Some(paths) = ask.request.paths_to_edits_in(&self.session.folder)
        {
            out.push(MachineEffect::CheckSymlinks(id.clone(), paths));
            self.asks.open_hidden(id, ask);
        } else {
            self.asks.open(ask.for_thread(id), ask, out);
        }
    }

    pub(super) fn on_symlinks_checked(&mut self, id: AskId, found_any: bool, out: &mut Out) {
        if !found_any {
            self.on_reply(&id, &Reply::Allow);
        } else if let Some(ask) = self.asks.hidden(&id) {
            self.asks.show(ask.for_thread(id), out);
        }
    }

    pub(super) fn on_reply(&mut self, id: &AskId, reply: &Reply) {
        let Some(ask) = self.asks.take(id) else { return };
        let answer = ask.request.answer(reply);
        self.rpc.reply(ask.request_id, answer.result);
        if let Some(call) = self.run.as_mut().and_then(|run| run.call(&ask.call_id)) {
            call.approval =
                if answer.allows { CallApproval::Allowed(ask.request.subject) } else { CallApproval::Blocked };
        }
    }

    /// Closes and answers every ask. Gemini CLI does not end a cancelled prompt while one is unanswered.
    pub(super) fn cancel_asks(&mut self, out: &mut Out) {
        for ask in self.asks.close(|_| true, out) {
            self.rpc.reply(ask.request_id, cancelled());
        }
    }
}
