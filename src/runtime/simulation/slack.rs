//! What Slack shows, and how its calls go wrong.

use std::time::Duration;

use super::Sabotage;
use super::world::{Happening, World};
use crate::conversation::notice::Notice;
use crate::conversation::{Serial, ThreadId, Ts, Write};
use crate::slack::api::Failure;
use crate::slack::outbox::plan::{Call, Flight, Landing, Placed, surplus};

#[derive(Default)]
pub struct Workspace {
    /// What stands there now.
    pub posts: Vec<Post>,
    /// All that ever did.
    pub shown: Vec<(ThreadId, Serial, Notice)>,
}

#[derive(Debug)]
pub struct Post {
    pub thread: ThreadId,
    pub id: Serial,
    pub part: u32,
    pub notice: Notice,
    ts: Ts,
}

/// Some answers take two messages.
pub fn parts(id: Serial, notice: &Notice) -> u32 {
    if matches!(notice, Notice::Answer(..)) { 1 + id.0 % 2 } else { 1 }
}

impl World {
    pub fn call_slack(&mut self, flight: Flight) {
        let is_write = matches!(flight.call, Call::Post | Call::Update(_));
        let failure = match self.strikes(15).then(|| self.rng.u8(..5)) {
            None => return self.after(1..200, Happening::Reach(flight, Some(self.runs))),
            Some(0) => Failure::Retry { reason: "ratelimited".into(), after: Some(Duration::from_secs(3)) },
            Some(1) if is_write && flight.row.form.plain_from.is_none() => Failure::Content("invalid_blocks".into()),
            Some(2) => Failure::Uncertain("HTTP 500".into()),
            // The reply is lost, or the call times out and lands a little later still.
            Some(fault) => {
                let (lands, fails) = if fault == 3 { (15_000..25_000, 15_000..15_001) } else { (1..100, 100..200) };
                self.after(lands, Happening::Reach(flight.clone(), None));
                let failure = Failure::Uncertain("no reply".into());
                return self.after(fails, Happening::Land(self.runs, flight, Err(failure)));
            }
        };
        self.after(1..200, Happening::Land(self.runs, flight, Err(failure)));
    }

    /// `run` is the one that waits for the reply, if any does.
    pub fn reach_slack(&mut self, flight: Flight, run: Option<u32>) {
        let outcome = self.carry_out(&flight);
        if let Some(run) = run {
            self.after(1..200, Happening::Land(run, flight, outcome));
        }
    }

    fn carry_out(&mut self, Flight { row, call, .. }: &Flight) -> Result<Landing, Failure> {
        let (ts, id, posts) = (self.stamp(), row.write.post().unwrap_or_default(), &mut self.slack.posts);
        let notice = if let Write::Show(_, notice) = &*row.write { Some(notice.clone()) } else { None };
        let is_last = notice.as_ref().is_none_or(|notice| row.part + 1 >= parts(id, notice));
        let placed = |ts| Ok(Landing::Placed(Placed { ts: Some(ts), in_thread: true, is_last }));
        let looks = self.sabotage != Some(Sabotage::NeverLookUp);
        match (call, notice) {
            (Call::Find, _) => {
                let found = posts.iter().find(|post| (&post.thread, post.id, post.part) == (&row.thread, id, row.part));
                found.filter(|_| looks).map_or(Ok(Landing::NotFound), |post| placed(post.ts))
            }
            (Call::Recheck(first), _) => {
                let found = posts.iter().filter(|post| (&post.thread, post.id) == (&row.thread, id));
                let surplus = surplus(&row.write, *first, &Vec::from_iter(found.map(|post| (post.part, post.ts))));
                Ok(surplus.filter(|_| looks).map_or(Landing::NotFound, Landing::Surplus))
            }
            (Call::Post, Some(notice)) if row.part < parts(id, &notice) => {
                self.slack.shown.push((row.thread.clone(), id, notice.clone()));
                posts.push(Post { thread: row.thread.clone(), id, part: row.part, notice, ts });
                placed(ts)
            }
            (Call::Update(ts), Some(notice)) => {
                let gone = || Failure::PostAfresh("message_not_found".into());
                posts.iter_mut().find(|post| post.ts == *ts).ok_or_else(gone)?.notice = notice.clone();
                self.slack.shown.push((row.thread.clone(), id, notice));
                placed(*ts)
            }
            (Call::Delete(ts), _) => {
                posts.retain(|post| post.ts != *ts);
                Ok(Landing::Done)
            }
            _ => Ok(Landing::Done),
        }
    }
}
