//! Which kinds of event the agents have sent. A new kind does not compile until it is listed here, and a test then
//! fails until some seed's agent sends it.

use super::Checker;
use crate::conversation::agent::Event;

macro_rules! event_kinds {
    ($($kind:ident)*) => {
        pub const EVENT_KINDS: &[&str] = &[$(stringify!($kind)),*];

        fn kind(event: &Event) -> &'static str {
            match event {
                $(Event::$kind { .. } => stringify!($kind),)*
            }
        }
    };
}

event_kinds! {
    Stage Session Ready RunStarted Received Dropped Refused Progress Step Retrying InterimMessage Passage Picture
    AskedWithoutBlocking Asked AskClosed Usage Idle Busy RunEnded GoalAnswer GoalChanged GoalPause Tasks StopDone Screen
    ModelDeclined Warning PassagesFromHistory Checklist StepFinished PlanProposed ToolCalled Catalog
}

impl Checker {
    pub fn saw_event(&mut self, event: &Event) {
        self.event_kinds.insert(kind(event));
        self.saw_usage(event);
    }
}
