//! Ways to make the Web API misbehave.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{SlackWorkspace, StandIn, WebApiCall};

/// How a call goes wrong.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// An HTTP status such as 503. The call has no effect.
    Status(u16),
    /// A 429 with this many seconds in `Retry-After`.
    RateLimited(u64),
    /// `ok: false` with this error. The call has no effect.
    Error(&'static str),
    /// The call takes effect, and then its connection breaks.
    ReplyLost,
    /// The call takes effect only once the fault is lifted, even if its caller has gone by then.
    Held,
    /// `ok: true` and nothing else. The call has no effect.
    NoEffect,
    /// The call is carried out as if it lacked this argument.
    Ignores(&'static str),
    /// The call takes effect, and no event tells of it.
    NoEvents,
}

/// Which calls a fault strikes: by default, the next one to a method.
#[derive(Clone, Debug)]
pub struct CallFilter {
    method: String,
    containing: String,
    times: usize,
}

impl CallFilter {
    /// The next call to this method.
    pub fn to(method: &str) -> Self {
        Self { method: method.into(), containing: String::new(), times: 1 }
    }

    /// Strikes only the calls with this text in an argument.
    pub fn containing(self, text: &str) -> Self {
        Self { containing: text.into(), ..self }
    }

    /// Strikes this many calls.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Every such call, until the fault is lifted.
    pub fn until_lifted(self) -> Self {
        self.times(usize::MAX)
    }

    fn matches(&self, call: &WebApiCall) -> bool {
        call.method == self.method
            && (self.containing.is_empty() || call.arguments.values().any(|value| value.contains(&self.containing)))
    }
}

/// A fault, and the calls that it strikes.
pub(super) struct InjectedFault {
    calls: CallFilter,
    fault: Fault,
    injected: Injected,
}

/// A fault that is in place.
#[derive(Clone)]
pub struct Injected {
    strikes: Arc<watch::Sender<usize>>,
    pub(super) lifted: CancellationToken,
}

impl Injected {
    /// Waits until it has struck a call.
    pub async fn struck(&self) {
        self.strikes.subscribe().wait_for(|strikes| *strikes > 0).await.expect("this holds the sender");
    }

    /// Ends the fault. The calls that it holds go ahead.
    pub fn lift(&self) {
        self.lifted.cancel();
    }
}

impl StandIn {
    /// Makes these calls go wrong. Of two faults that match a call, the earlier strikes.
    pub fn inject(&self, calls: CallFilter, fault: Fault) -> Injected {
        let injected = Injected { strikes: Arc::new(watch::Sender::new(0)), lifted: CancellationToken::new() };
        self.change(|workspace| workspace.faults.push(InjectedFault { calls, fault, injected: injected.clone() }));
        injected
    }
}

impl SlackWorkspace {
    /// The fault that strikes this call, if any. The strike is counted.
    pub(super) fn strike(&self, call: &WebApiCall) -> Option<(Fault, Injected)> {
        let found = self.faults.iter().find(|InjectedFault { calls, injected, .. }| {
            !injected.lifted.is_cancelled() && *injected.strikes.borrow() < calls.times && calls.matches(call)
        })?;
        found.injected.strikes.send_modify(|strikes| *strikes += 1);
        Some((found.fault, found.injected.clone()))
    }
}
