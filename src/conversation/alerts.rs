//! Which alerts a trigger fires for. All spans are measured by Slack's timestamps, so a late alert is judged as it would
//! have been on time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fingerprint::fingerprint;
use super::{Body, Quote, QuoteKind, RuleName, Ts, UserId};
use crate::config::TriggerConfig;

const HOUR: Duration = Duration::from_hours(1);
/// How long one notice covers the alerts of a trigger whose owner has no access.
const OWNER_NOTICE_LASTS: Duration = Duration::from_hours(24);

/// An app's message that a trigger has matched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alert {
    pub trigger: RuleName,
    pub ts: Ts,
    pub title: TitleKey,
}

/// Tells an alert's title from others, without keeping its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TitleKey(pub i64);

/// An alert that its trigger has fired for.
#[derive(Clone, Copy, Debug)]
pub struct Firing {
    pub root: Ts,
    pub ts: Ts,
    pub title: TitleKey,
}

/// Why an alert starts no turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SkipReason {
    /// It has the title of this alert, which has fired.
    #[serde(rename = "same_title")]
    SameTitle {
        #[serde(rename = "root")]
        root: Ts,
        #[serde(rename = "ts")]
        ts: Ts,
    },
    /// The trigger has fired this many times within an hour.
    #[serde(rename = "hourly_limit")]
    HourlyLimit(usize),
    #[serde(rename = "owner_lost_access")]
    OwnerLostAccess(UserId),
}

/// The one post that counts the alerts which are skipped for one reason. It is in the thread of the first of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkipCount {
    pub reason: SkipReason,
    pub root: Ts,
    pub first: Ts,
    pub count: u32,
}

impl TitleKey {
    pub fn of(title: &str) -> Self {
        let words = Vec::from_iter(title.split_whitespace()).join(" ").to_lowercase();
        Self(fingerprint(words.as_bytes()).cast_signed())
    }
}

impl Alert {
    /// How far from the alert, on either side, the firings lie that [`Self::skip_reason`] has to be given.
    pub fn reach(trigger: &TriggerConfig) -> Duration {
        trigger.cooldown.max(HOUR)
    }

    /// Why the trigger's limits keep it from firing, if they do. `firings` are oldest first.
    pub fn skip_reason(&self, trigger: &TriggerConfig, firings: &[Firing]) -> Option<SkipReason> {
        let is_repeated = |firing: &&Firing| firing.title == self.title && apart(firing.ts, self.ts) < trigger.cooldown;
        if let Some(&Firing { root, ts, .. }) = firings.iter().find(is_repeated) {
            return Some(SkipReason::SameTitle { root, ts });
        }
        let fills_hour = |run: &[Firing]| apart(run[0].ts.min(self.ts), run[run.len() - 1].ts.max(self.ts)) < HOUR;
        firings.windows(trigger.per_hour).any(fills_hour).then_some(SkipReason::HourlyLimit(trigger.per_hour))
    }

    /// Counts the alert, which is in the thread at `root`, as skipped. `latest` is the trigger's count for that reason.
    pub fn count_skip(&self, root: Ts, reason: SkipReason, latest: Option<SkipCount>) -> SkipCount {
        let lasts = match reason {
            SkipReason::SameTitle { .. } => Duration::MAX,
            SkipReason::HourlyLimit(_) => HOUR,
            SkipReason::OwnerLostAccess(_) => OWNER_NOTICE_LASTS,
        };
        match latest {
            Some(latest) if apart(latest.first, self.ts) < lasts => {
                SkipCount { count: latest.count.saturating_add(1), ..latest }
            }
            _ => SkipCount { reason, root, first: self.ts, count: 1 },
        }
    }
}

impl SkipReason {
    /// The word for it in the metrics, which never changes.
    pub fn name(&self) -> &'static str {
        match self {
            Self::SameTitle { .. } => "same_title",
            Self::HourlyLimit(_) => "hourly_limit",
            Self::OwnerLostAccess(_) => "owner_lost_access",
        }
    }
}

/// The request that a trigger makes of an alert. Its words are the config's, and all of the alert's are quoted.
pub fn request_body(prompt: &str, app: String, link: Option<String>, mut alert: Body) -> Body {
    let text = std::mem::replace(&mut alert.text, prompt.to_owned());
    alert.quotes.insert(0, Quote { kind: QuoteKind::Alert, author: Some(app), link, text, files: Vec::new() });
    alert
}

fn apart(one: Ts, other: Ts) -> Duration {
    Duration::from_micros(one.0.abs_diff(other.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Permissions, RuleConfig};

    fn minute(minute: i64) -> Ts {
        Ts(minute * 60_000_000)
    }

    /// The minutes of those alerts that fire, in this order, with a cooldown of 15 minutes and three firings an hour.
    fn fired(alerts: &[(i64, &str)]) -> Vec<i64> {
        let rule = RuleConfig {
            name: "triage".into(),
            channel: "C1".into(),
            owner: "ana".into(),
            prompt: "Look.".into(),
            permissions: Permissions::Ask,
        };
        let trigger =
            TriggerConfig { rule, from: Vec::new(), pattern: None, cooldown: Duration::from_mins(15), per_hour: 3 };
        let (mut firings, mut fired) = (Vec::new(), Vec::new());
        for &(at, title) in alerts {
            let alert = Alert { trigger: "triage".into(), ts: minute(at), title: TitleKey::of(title) };
            if alert.skip_reason(&trigger, &firings).is_none() {
                firings.push(Firing { root: alert.ts, ts: alert.ts, title: alert.title });
                firings.sort_by_key(|firing| firing.ts);
                fired.push(at);
            }
        }
        fired
    }

    #[test]
    fn a_title_fires_once_in_its_cooldown_which_a_skipped_alert_does_not_prolong() {
        assert_eq!(fired(&[(0, "Disk full"), (1, "Site down"), (14, " DISK  full"), (15, "Disk full")]), [0, 1, 15]);
    }

    #[test]
    fn no_hour_has_more_firings_than_the_limit_though_alerts_come_late() {
        assert_eq!(fired(&[(0, "a"), (10, "b"), (20, "c"), (59, "d"), (60, "e")]), [0, 10, 20, 60]);
        assert_eq!(fired(&[(70, "a"), (80, "b"), (90, "c"), (40, "d"), (30, "e")]), [70, 80, 90, 30]);
    }

    #[test]
    fn skips_are_counted_in_one_post_for_as_long_as_their_reason_lasts() {
        let skip = |at, latest| {
            let alert = Alert { trigger: "triage".into(), ts: minute(at), title: TitleKey(0) };
            alert.count_skip(alert.ts, SkipReason::HourlyLimit(3), latest)
        };
        let second = skip(59, Some(skip(0, None)));
        assert_eq!((second.root, second.count), (minute(0), 2));
        let third = skip(60, Some(second));
        assert_eq!((third.root, third.count), (minute(60), 1));
    }
}
