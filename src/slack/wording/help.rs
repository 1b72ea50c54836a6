//! `!help`: the commands that a thread's agent has, the common ones first.

use crate::conversation::notice::Feature::{
    self, Compact, Effort, Goals, Models, Plans, PullRequests, Repos, Screen, Skills, Steps,
};
use crate::slack::markdown::escape;

const LEAD: &str = "*Mention me* with what you want done. Whoever started the thread needs no mention after that.
*To stop:* press Stop, react with 🛑, or reply `stop`.";

/// The words for a command, and what the agent needs for it.
type Entry = (&'static str, Option<Feature>);

/// Each line's heading and commands.
const LINES: &[(&str, &[Entry])] = &[
    (
        "See",
        &[
            ("`!status` what the thread is doing", None),
            ("`!diff` its changes", None),
            ("`!log` the last turn's steps", Some(Steps)),
            ("`!get <path>` a file", None),
            ("`!tasks` background work", None),
            ("`!usage` tokens, cost and budgets", None),
            ("`!screen` the terminal", Some(Screen)),
        ],
    ),
    (
        "Ask",
        &[
            ("`!plan <task>` a plan to allow first", Some(Plans)),
            ("`!retry` the last message again", None),
            ("`!queue <text>` in a turn of its own", None),
            ("`!allow turn` no more cards in this turn", None),
            ("`!skill <name> <text>` one of its `!skills`", Some(Skills)),
        ],
    ),
    (
        "Code",
        &[
            ("`!pr` open or update the pull request", Some(PullRequests)),
            ("`!pr unwatch` stop following it", Some(PullRequests)),
            ("`!repo <name>` other code, also `name@branch` or `name#123`", Some(Repos)),
        ],
    ),
    (
        "Goals",
        &[
            ("`!goal <objective>` work until it is met", Some(Goals)),
            ("`!goal`, `!goal pause`, `!goal resume`, `!goal clear`", Some(Goals)),
        ],
    ),
    ("Later", &[("`!schedule <when> <what>` once or regularly", None), ("`!schedules` this channel's", None)]),
    (
        "Session",
        &[
            ("`!new` a fresh one", None),
            ("`!compact` shorten it", Some(Compact)),
            ("`!model <name>`", Some(Models)),
            ("`!effort <level>`", Some(Effort)),
            ("`!agent <name>`", None),
            ("`!handoff` go on at your own terminal", None),
        ],
    ),
    (
        "Talk",
        &[("`!aside <text>` context, not an instruction", None), ("`!mute`, `!unmute` answer mentions only", None)],
    ),
];

pub(super) fn help(features: &[Feature]) -> String {
    let line = |(heading, entries): &(&str, &[Entry])| {
        let usable = entries.iter().filter(|(_, needed)| needed.is_none_or(|needed| features.contains(&needed)));
        let words = Vec::from_iter(usable.map(|(words, _)| *words));
        (!words.is_empty()).then(|| format!("\n*{heading}:* {}", words.join(" · ")))
    };
    escape(&format!("{LEAD}{}", String::from_iter(LINES.iter().filter_map(line))))
}
