//! The stand-in with no port, task or clock of its own, for the simulation. Whoever drives it sets its time, makes the
//! calls and delivers the envelopes.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::workspace::DrivenClock;
use super::{Options, SlackWorkspace, StandIn, http};
use crate::conversation::Ts;

impl StandIn {
    /// A stand-in whose clock starts at `now`.
    pub fn in_process(options: Options, now: Ts) -> Self {
        let mut workspace = SlackWorkspace::new(options, SocketAddr::from((Ipv4Addr::LOCALHOST, 1)));
        workspace.driven_clock = Some(DrivenClock { ts: now, instant: Instant::now() });
        Self::new(workspace)
    }

    /// The Web API, as a service to call directly.
    pub fn routes(&self) -> axum::Router {
        http::routes(self.clone())
    }

    /// Moves the stand-in's clock forward.
    pub fn advance_to(&self, now: Ts) {
        if let Some(DrivenClock { ts, instant }) = &mut self.lock().driven_clock {
            *instant += Duration::from_micros((now.0 - ts.0).cast_unsigned());
            *ts = now;
        }
    }

    /// The latest timestamp that Slack has given out, or a later one.
    pub fn latest_ts(&self) -> Ts {
        self.lock().now()
    }

    /// The frames of the envelopes that were raised since the last call. They have no `envelope_id` yet.
    pub fn take_frames(&self) -> Vec<Value> {
        let unsent = std::mem::take(&mut self.lock().unsent);
        unsent.iter().map(|envelope| envelope.frame(0)).collect()
    }
}
