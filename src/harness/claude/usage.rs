//! Counts what Claude Code uses.
//!
//! Each message tells at once what its request has read, so that a budget can stop a run that goes on and on. Only the
//! run's result has all of the output, and the cost. Its `total_cost_usd` and `modelUsage` are running totals, and so
//! are not read.

use std::collections::BTreeMap;

use super::wire::{ModelMessage, ResultFrame};
use crate::conversation::agent::{ReportedCost, Tokens, UsageReport};
use crate::harness::recent::Recent;
use crate::harness::translate::{label, microdollars};

/// How many messages are remembered. Each block of one is a frame, and helpers' frames come in between.
const MAX_MESSAGES: usize = 256;
/// How many models are told apart between two results.
const MAX_MODELS: usize = 32;

/// What has been reported ahead of the next result.
#[derive(Default)]
pub struct ClaudeUsage {
    counted_messages: Recent<String, MAX_MESSAGES>,
    /// The tokens that have been reported since the last result, by model.
    reported: BTreeMap<String, Tokens>,
}

impl ClaudeUsage {
    /// The report for a message of the model's, unless it has been counted.
    pub fn of_message(&mut self, message: &ModelMessage) -> Option<UsageReport> {
        let id = label(message.id.as_deref()?);
        let model = label(message.model.as_deref()?);
        let tokens = message.usage.tokens();
        let has_room = self.reported.len() < MAX_MODELS || self.reported.contains_key(&model);
        if tokens.total() == 0 || self.counted_messages.contains(&id) || !has_room {
            return None;
        }
        self.counted_messages.add(id);
        let reported = self.reported.entry(model.clone()).or_default();
        *reported = reported.plus(tokens);
        Some(UsageReport { model: Some(model), tokens, cost: ReportedCost::Pending, is_incomplete: false })
    }

    /// The reports for what a result adds. The last of them names `main_model`.
    pub fn of_result(&mut self, result: &ResultFrame, main_model: Option<&str>) -> Vec<UsageReport> {
        let report = |model: Option<&str>, tokens, cost| UsageReport {
            model: model.map(label),
            tokens,
            cost,
            is_incomplete: false,
        };
        let mut reports = match &result.model_usage_since_last_result {
            Some(models) => Vec::from_iter(models.iter().take(MAX_MODELS).map(|(model, used)| {
                let cost = microdollars(used.cost_usd).map_or(ReportedCost::Unknown, ReportedCost::Amount);
                report(Some(model), used.tokens(), cost)
            })),
            None => vec![report(main_model, result.usage.tokens(), ReportedCost::Unknown)],
        };
        for report in &mut reports {
            if let Some(reported) = report.model.as_ref().and_then(|model| self.reported.get_mut(model)) {
                cancel_out(&mut report.tokens, reported);
            }
        }
        // A result can have another name for a model than its messages had.
        let mut rest = std::mem::take(&mut self.reported).into_values().fold(Tokens::default(), Tokens::plus);
        reports.iter_mut().for_each(|report| cancel_out(&mut report.tokens, &mut rest));
        if main_model.is_some() && reports.last().and_then(|last| last.model.as_deref()) != main_model {
            reports.push(report(main_model, Tokens::default(), ReportedCost::Unknown));
        }
        reports
    }
}

/// Subtracts from both counts the tokens that they have in common.
fn cancel_out(one: &mut Tokens, other: &mut Tokens) {
    (*one, *other) = (one.minus(*other), other.minus(*one));
}
