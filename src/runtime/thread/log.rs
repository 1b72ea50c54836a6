//! What the bot's log says of a thread's history.

use tracing::info;

use crate::conversation::HistoryRecord;

/// Logs a committed record, if it is of interest to an operator.
pub fn log_record(record: &HistoryRecord) {
    match record {
        HistoryRecord::TurnBegan { turn, requester: user } => info!(%turn, %user, "turn began"),
        HistoryRecord::TurnEnded { turn, outcome } => info!(%turn, ?outcome, "turn ended"),
        HistoryRecord::StopSaved { id: stop, stop: saved, coverage: target } => {
            let turn = target.turn.map(|turn| turn.0);
            let user = saved.by.name_unless_system();
            info!(%stop, turn, user, way = ?saved.source, withdrawn = target.withdrawn.len(), "Stop saved");
        }
        HistoryRecord::StopSettled { id: stop, receipt } => {
            info!(%stop, confirmed = !receipt.unconfirmed, "Stop settled")
        }
        HistoryRecord::StopRefused(stop) => info!(user = %stop.by, way = ?stop.source, "Stop refused"),
        HistoryRecord::CardOpened { post: card, .. } => info!(%card, "card opened"),
        HistoryRecord::CardClosed { post: card, .. } => info!(%card, "card closed"),
        HistoryRecord::AlertSeen { alert, skip } => {
            info!(trigger = %alert.trigger, skipped = skip.as_ref().map(|skip| skip.reason.name()), "alert seen")
        }
        HistoryRecord::BudgetWarned(budget) => info!(budget = budget.name, "budget nearly spent"),
        HistoryRecord::ScheduleMade(schedule) => info!(schedule = %schedule.spec().rule.name, "schedule made"),
        HistoryRecord::Charged { .. }
        | HistoryRecord::RootPosted(_)
        | HistoryRecord::Message { .. }
        | HistoryRecord::MessageMoved { .. }
        | HistoryRecord::MessageEdited { .. }
        | HistoryRecord::StepFinished { .. } => {}
    }
}
