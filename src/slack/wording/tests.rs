//! What each notice reads like, and that no text can break out of one.

use std::time::Duration;

use serde_json::{Value, json};

use super::{AdminView, Home, PrivateNotice, Wording};
use crate::config::Period;
use crate::conversation::agent::*;
use crate::conversation::alerts::SkipReason;
use crate::conversation::notice::*;
use crate::conversation::repo::*;
use crate::conversation::schedule::when::Timing;
use crate::conversation::schedule::{PauseCause, ScheduleNews, ScheduleSpec};
use crate::conversation::spending::{Amount, BudgetHolder, BudgetKey, BudgetStanding, BudgetTerm, PeriodTotals};
use crate::conversation::{
    Actor, PostId, TaskRowId, ThreadId, ThreadOverview, Time, Ts, TurnId, TurnOverview, WorkState,
};
use crate::redact::Redactor;
use crate::slack::api::PostContent;
use crate::slack::parts::PostPart;
use crate::slack::parts::tests::{Refused, divide};
use crate::slack::render;

const SECRET: &str = "hunter2-hunter2";
const MINUTES: Duration = Duration::from_mins(4);

fn words() -> Wording {
    Wording { redactor: Redactor::new(&[SECRET.into()]), workspace: "https://team.slack.example".parse().ok() }
}

fn thread() -> ThreadId {
    ThreadId { channel: "C1".into(), root: Ts(1) }
}

fn parts(notice: &Notice, name: &str, refused: Refused) -> Vec<PostPart> {
    let words = words();
    divide(words.notice(&thread(), PostId(1), notice, &vec![name.to_owned(); 20]), &words, refused)
}

/// Its first message, with each button's label after it.
fn reads(notice: Notice) -> String {
    let PostPart::Message(content) = parts(&notice, "Ana", Refused::Nothing).remove(0) else {
        panic!("a file came first")
    };
    let blocks = json!(content.blocks);
    let buttons = objects(&blocks).into_iter().filter(|it| it["type"] == "button");
    buttons.fold(content.text, |text, button| format!("{text} [{}]", button["text"]["text"].as_str().unwrap()))
}

fn objects(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(objects).collect(),
        Value::Object(fields) => fields.values().flat_map(objects).chain([value]).collect(),
        _ => Vec::new(),
    }
}

fn ana() -> Actor {
    Actor::Person("UANA".into())
}

fn card(subject: AskSubject) -> Card {
    Card {
        requester: ana(),
        approvers: Vec::new(),
        helper: None,
        reason: None,
        subject,
        files: Vec::new(),
        class: None,
        options: Vec::new(),
        answers: Vec::new(),
    }
}

#[test]
fn the_fixed_words_of_a_turn() {
    let placeholder = |minutes, activity| {
        reads(Notice::Placeholder(TurnProgress { minutes, activity, narration: None, checklist: None }))
    };
    assert_eq!(placeholder(0, TurnActivity::Working(None)), "Working on it… [Stop]");
    assert_eq!(
        placeholder(4, TurnActivity::Working(Some("cargo test".into()))),
        "Working on it… (4m)\ncargo test [Stop]"
    );
    assert_eq!(placeholder(0, TurnActivity::WaitingForPerson), "Waiting for an approval or an answer… [Stop]");
    assert_eq!(
        reads(Notice::Card { card: card(AskSubject::Command("make".into())), outcome: None }),
        "<@UANA> The agent asks to run:\n```\nmake\n``` [Allow] [Allow for this thread] [Deny]"
    );
    let offer = |reason| reads(Notice::Offer { reason, acceptance: None });
    assert_eq!(
        offer(OfferReason::Failure(TurnFailure::Error("out of\ncredit".into()))),
        "The turn ended without an answer:\n> out of\n> credit [Retry]"
    );
    assert_eq!(offer(OfferReason::Restart { unconfirmed: false }), "Interrupted by a restart. [Continue]");
}

#[test]
fn a_placeholder_shows_the_checklist_the_step_and_the_narration() {
    let statuses = [("Read", ItemStatus::Done), ("Mend\n○ Fake", ItemStatus::UnderWay), ("Test", ItemStatus::Pending)];
    let items = statuses.map(|(text, status)| ChecklistItem { text: text.into(), status }).into();
    let progress = TurnProgress {
        minutes: 4,
        activity: TurnActivity::Working(Some("cargo test".into())),
        narration: Some("The parser is at fault.".into()),
        checklist: Some(ShownChecklist { done: 4, total: 10, skipped: 3, items }),
    };
    assert_eq!(
        reads(Notice::Placeholder(progress)),
        "Working on it… (4m)\n> 4 of 10 done\n> … 3 above\n> ✓ Read\n> → Mend ↵ ○ Fake\n> ○ Test\n> … 4 more\n\
         cargo test\nThe parser is at fault. [Stop]"
    );
}

#[test]
fn a_card_names_who_may_answer_and_each_grant_whole() {
    let open = |card| reads(Notice::Card { card, outcome: None });
    let command = || card(AskSubject::Command("cargo test -q".into()));
    let for_approvers = Card { approvers: vec!["UBEN".into(), "SOPS".into()], ..command() };
    assert!(open(for_approvers).starts_with("<@UBEN> <!subteam^SOPS> The agent asks"));

    let with_prefix = |prefix: &str| open(Card { class: Some(AskClass::CommandPrefix(prefix.into())), ..command() });
    assert!(with_prefix("cargo test").ends_with("[Allow for this thread] [Allow any “cargo test …” here] [Deny]"));
    assert!(with_prefix(&"x".repeat(70)).ends_with("[Allow for this thread] [Deny]"));

    let options = ["Overwrite", "Keep both"].map(|label| AskOption { label: label.into(), allows: true }).into();
    assert!(open(Card { options, ..command() }).ends_with("``` [Overwrite] [Keep both] [Deny]"));
}

#[test]
fn help_has_only_the_commands_that_the_agent_has() {
    let (bare, able) = (reads(Notice::Commands(Vec::new())), reads(Notice::Commands(vec![Feature::Plans])));
    assert!(bare.contains("!status") && !bare.contains("!plan") && !bare.contains("Goals"), "{bare}");
    assert!(able.contains("!plan") && !able.contains("!compact"), "{able}");
}

#[test]
fn the_fixed_words_of_a_stop() {
    let stopped = Receipt { after: Some(MINUTES), ..Receipt::new(StopCause::OrderedBy(ana())) };
    let report = StopReport { commands: 2, helpers: 1, ..StopReport::default() };
    assert_eq!(reads(Notice::Stopping), "Stopping…");
    assert_eq!(
        reads(Notice::Stopped(Receipt { report, pause: Some(PauseOutcome::Paused), withdrawn: 3, ..stopped.clone() })),
        "Stopped by Ana after 4m. 2 commands and 1 helper ended, goal paused, 3 messages withdrawn."
    );
    let unconfirmed = Receipt { unconfirmed: true, remedy: Some(StopRemedy::AgentEnded), ..stopped.clone() };
    assert!(reads(Notice::Stopped(unconfirmed)).contains("Cancellation was not confirmed. I ended the agent"));
    let report = StopReport { remains: RemainingTasks::StillRunning, ..StopReport::default() };
    assert!(reads(Notice::Stopped(Receipt { report, ..stopped })).contains("The background task wasn't stopped."));
    let refusal = render::message(
        &words().private(&PrivateNotice::StopNotSaved { agent_title: Some("Codex".into()) }),
        &Redactor::default(),
    );
    assert_eq!(refusal.text, "Couldn't stop Codex. Try again.");
}

#[test]
fn each_kind_of_actor_has_its_words() {
    let stopped = |by| reads(Notice::Stopped(Receipt::new(StopCause::OrderedBy(by))));
    let rule = || crate::conversation::tests::rule("budget");
    assert_eq!(stopped(ana()), "Stopped by Ana.");
    assert_eq!(stopped(rule()), "Stopped by the rule `budget`.");
    assert_eq!(stopped(Actor::System), "Stopped by the bot.");

    let withdrawn = |stopped_by| reads(Notice::SentBeforeStop { message: Ts(2), stopped_by });
    assert!(withdrawn(ana()).ends_with("was sent before Ana's Stop, so it is withdrawn."));
    assert!(withdrawn(rule()).ends_with("was sent before a Stop by the rule `budget`, so it is withdrawn."));
    assert!(withdrawn(Actor::System).ends_with("was sent before a Stop, so it is withdrawn."));

    let card = Card { requester: rule(), ..card(AskSubject::Command("make".into())) };
    assert!(reads(Notice::Card { card, outcome: None }).starts_with("<@ben> The agent asks to run:"));
}

#[test]
fn a_command_is_shown_exactly_or_attached_whole() {
    let asking = |command: &str| Notice::Card { card: card(AskSubject::Command(command.into())), outcome: None };
    assert!(reads(asking("ls\u{202e}\r")).contains(r"ls\u{202e}\r"));
    let long = "echo ".repeat(1000);
    let parts = parts(&asking(&long), "", Refused::Nothing);
    assert!(
        matches!(&parts[..], [PostPart::Message(_), PostPart::File { document, .. }] if document.bytes == long.as_bytes())
    );
}

/// Every notice that carries someone else's text, with this as that text.
fn notices(text: &str) -> Vec<Notice> {
    let text = || text.to_owned();
    let question = Question { text: text(), options: vec![text(); 22] };
    let task = Task { id: "t".into(), kind: TaskKind::Helper, title: text() };
    let goal = Goal { objective: text(), status: GoalStatus::Blocked, tokens_used: u64::MAX, token_budget: Some(1) };
    let footer = Footer { usage: Usage { model: Some(text()), tokens: Some(1), cost: Some(1) }, ..Footer::default() };
    let items = vec![ChecklistItem { text: text(), status: ItemStatus::Done }; 12];
    let step = FinishedStep { kind: StepKind::Command, title: text(), outcome: StepOutcome::Failed };
    let class = AskClass::CommandPrefix(text());
    let outcome = CardOutcome::ClassAllowed { by: "UANA".into(), class: class.clone() };
    let pause = Some(PauseOutcome::Failed(text()));
    let remedy = Some(StopRemedy::AgentUnreachable(text()));
    let turn = Some(RunningTurnStatus { age: MINUTES, activity: TurnActivity::Retrying(text()) });
    let agent = text();
    let model = Some(text());
    let waiting = 1;
    let tasks = 1;
    let draining = true;
    let agent_running = true;
    let muted = true;
    let status = ThreadStatus {
        turn,
        waiting,
        draining,
        tasks,
        goal: Some(goal.clone()),
        agent,
        agent_running,
        effort: model.clone(),
        model,
        planning: true,
        muted,
        repo: Some(Box::new(RepoStatus {
            address: text(),
            branch: Some(text()),
            base: Some(text()),
            work: Some(Inspection::Failed(text())),
            pull_request: Some(pull_request_status(&text())),
        })),
    };
    let mut notices = vec![
        Notice::Placeholder(TurnProgress {
            minutes: 1,
            activity: TurnActivity::Working(Some(text())),
            narration: Some(text()),
            checklist: Some(ShownChecklist { done: 20, total: 40, skipped: 17, items }),
        }),
        Notice::Answer { text: format!("Answer: {}", text()), footer: Some(footer) },
        Notice::Stopped(Receipt {
            task: Some(task.clone()),
            pause,
            remedy,
            unconfirmed: true,
            ..Receipt::new(StopCause::OrderedBy(ana()))
        }),
        Notice::SentBeforeStop { message: Ts(2), stopped_by: ana() },
        Notice::SentBeforeStop { message: Ts(2), stopped_by: crate::conversation::tests::rule(&text()) },
        Notice::BackgroundLost(Some(text())),
        Notice::Tasks(vec![TaskRow { id: TaskRowId(2), task, stopping: false }; 51]),
        Notice::Goal(Some(goal)),
        Notice::Diff(DiffOutcome::Changed { summary: format!("1 file {}", text()), patch: Some(text()) }),
        Notice::Status(status),
        Notice::Setting(SettingChange::Model(Some(text()))),
        Notice::Help,
        Notice::AnsweredCards(vec![AnsweredCard { summary: text(), outcome }; 10]),
        Notice::TurnAllowed("UANA".into()),
        Notice::Log(StepLog { steps: vec![step; 3], earlier: 1 }),
        Notice::Skills { skills: vec![Skill { name: text(), description: text() }; 3], more: 1 },
        Notice::Choices { setting: ListedSetting::Model, refused: Some(text()), choices: vec![text(); 3] },
    ];
    notices.extend(repo_notices(&text()).into_iter().map(Notice::Repo));
    notices.extend(unattended_notices(&text()));
    let quoting = [Notice::GoalRefused, Notice::Warning, Notice::Screen, Notice::NotFetched];
    notices.extend(quoting.map(|notice| notice(text())));
    notices.push(Notice::Omitted(vec![
        Omission::Files { names: vec![text(); 30], cause: text() },
        Omission::Transcripts { names: vec![text()] },
        Omission::EarlierMessages { cause: text() },
        Omission::LinkedThread { cause: text() },
    ]));
    let failures = [
        TurnFailure::Error(text()),
        TurnFailure::Hung(AgentStage::Reported(text())),
        TurnFailure::OnlyRetried { limit: MINUTES, cause: text() },
    ];
    for reason in failures.map(OfferReason::Failure).into_iter().chain([OfferReason::Question(question.clone())]) {
        let taken = Acceptance { by: Some("UANA".into()), option: Some(text()), withdrawn: true };
        notices.extend([None, Some(taken)].map(|taken| Notice::Offer { reason: reason.clone(), acceptance: taken }));
    }
    let tool = AskSubject::Tool { name: text(), input: text() };
    let confirmation = AskSubject::Confirmation { server: text(), message: text() };
    let options = vec![AskOption { label: text(), allows: true }; 22];
    notices.push(Notice::Card { card: Card { options, ..card(tool.clone()) }, outcome: None });
    let questions = AskSubject::Questions(vec![question; 2]);
    for subject in
        [AskSubject::Command(text()), AskSubject::Diff(text()), AskSubject::Plan(text()), tool, confirmation, questions]
    {
        let card = Card { helper: Some(text()), reason: Some(text()), class: Some(class.clone()), ..card(subject) };
        let chosen = CardOutcome::Chosen { by: "UANA".into(), reply: Reply::Answers(vec![text()]) };
        notices.extend([None, Some(chosen)].map(|closing| Notice::Card { card: card.clone(), outcome: closing }));
    }
    notices
}

/// Ana's budget of that name, of which 850 tokens and 40 cents are used.
fn budget(name: &str) -> BudgetStanding {
    let (holder, first_day) = (BudgetHolder::Person("UANA".into()), "2027-01-15".parse().unwrap());
    let key = BudgetKey { name: name.into(), holder, period: Period::Day, first_day };
    BudgetStanding {
        term: BudgetTerm::Period { key, renews: Time(1_800_057_600_000) },
        token_limit: Some(1000),
        cost_limit: Some(2_000_000),
        used: Amount::costing(Tokens { input: 850, ..Tokens::default() }, 400_000),
        is_lifted: false,
    }
}

fn schedule(text: &str) -> ScheduleSpec {
    ScheduleSpec {
        rule: crate::conversation::tests::rule(text).rule().unwrap().clone(),
        channel: "C1".into(),
        prompt: text.into(),
        cron: "0 9 * * *".parse().unwrap(),
        zone: "America/Argentina/Buenos_Aires".parse().unwrap(),
        is_configured: false,
    }
}

fn unattended_notices(text: &str) -> Vec<Notice> {
    let ScheduleSpec { cron, zone, .. } = schedule(text);
    let timing = Timing::Repeating { words: text.into(), cron, zone: zone.clone() };
    let proposal = Proposal { post: PostId(1), prompt: text.into(), timing, rule: None, status: ProposalStatus::Open };
    let one_off = Proposal { timing: Timing::Once { due: Time(0), zone }, ..proposal.clone() };
    // The buttons' values have the schedule's name and the filter, which Slack never shows.
    let spec = ScheduleSpec { prompt: text.into(), ..schedule(&"&".repeat(64)) };
    let row = ScheduleRow { spec, next_due: Some(Time(0)), pause: None, last_run: None };
    let usage = UsageSummary {
        person: "UANA".into(),
        of_thread: Amount::default(),
        of_person: PeriodTotals::default(),
        of_channel: PeriodTotals::default(),
        budgets: vec![budget(text); 60],
    };
    vec![
        Notice::Usage(Box::new(usage)),
        Notice::BudgetWarning(budget(text)),
        Notice::Offer { reason: OfferReason::OverBudget(budget(text).into()), acceptance: None },
        Notice::Stopped(Receipt::new(StopCause::OverBudget(budget(text).into()))),
        Notice::AlertsSkipped { trigger: text.into(), reason: SkipReason::OwnerLostAccess("UANA".into()), count: 2 },
        Notice::Proposal { proposal, runs: vec![Time(0); 3] },
        Notice::OneOffs(vec![one_off; 10]),
        Notice::Schedules(ScheduleList { rows: vec![row; 20], more: 1, filter: String::new() }),
        Notice::Schedules(ScheduleList { rows: Vec::new(), more: 0, filter: text.into() }),
    ]
}

#[test]
fn a_budget_says_how_much_is_used_and_when_it_renews() {
    let warning = reads(Notice::BudgetWarning(budget("cap")));
    let used = "Ana's daily budget `cap` is 85% used: 850 of 1,000 tokens and $0.40 of $2.00.";
    assert!(warning.contains(used) && warning.contains("It renews on <!date^1800057600^"), "{warning}");
}

fn pull_request_status(text: &str) -> PullRequestStatus {
    let pull_request = PullRequest {
        number: 1,
        link: format!("https://git.example/|>{text}"),
        title: text.into(),
        state: PullRequestState::Open,
        is_draft: true,
        branch: text.into(),
        is_from_fork: false,
        base: text.into(),
        head: text.into(),
    };
    let checks = CheckSummary { passed: 1, pending: 1, failed: 9, failed_names: vec![text.into(); 5] };
    PullRequestStatus { pull_request, checks, is_followed: true, problem: Some(text.into()) }
}

fn repo_notices(text: &str) -> Vec<RepoNotice> {
    let status = pull_request_status(text);
    let merged = PullRequest { state: PullRequestState::Merged, ..status.pull_request.clone() };
    let names = vec![text.to_owned(); 10];
    vec![
        RepoNotice::Chosen { name: text.into(), base: Some(text.into()), pull_request: None },
        RepoNotice::Chosen { name: text.into(), base: None, pull_request: Some(merged.clone()) },
        RepoNotice::NotChosen { name: text.into(), cause: text.into(), refused: 1 },
        RepoNotice::Problem(CheckoutProblem::Fetch(text.into())),
        RepoNotice::LeftOut(UncommittedFiles { names: names.clone(), count: 11 }),
        RepoNotice::NotOpened { branch: text.into(), cause: text.into() },
        RepoNotice::Status(status),
        RepoNotice::Woken { checks: names.clone(), reviewers: names, round: 1, limit: 3 },
        RepoNotice::Ended(merged),
    ]
}

fn privates(text: &str) -> Vec<PrivateNotice> {
    let title = text.to_owned();
    let turn = Some(TurnOverview { id: TurnId(1), began: Time(0) });
    let overview = ThreadOverview {
        people: vec![],
        title,
        state: WorkState::Working,
        turn,
        unanswered: 1,
        tasks: 0,
        newest: Some(Ts(1)),
    };
    let options = vec![AskOption { label: text.into(), allows: true }; 22];
    let handoff = Handoff { branch: Some(text.into()), session: text.into(), command: text.into(), resumes: true };
    let (spent, budgets) = (PeriodTotals::default(), vec![budget(text); 2]);
    let threads = vec![(thread(), overview.clone()); 2];
    // A budget's name is in the value of its button, which Slack never shows.
    let admin = Some(AdminView { threads: threads.clone(), spent, used_up: vec![budget("cap")], page: 7 });
    vec![
        PrivateNotice::Home(Box::new(Home { threads, spent, budgets, admin, now: Time(0) })),
        PrivateNotice::Advice(
            thread(),
            Advice::AnswerCard { post: PostId(1), summary: Some(text.into()), options, request: Some(Ts(2)) },
        ),
        PrivateNotice::Advice(thread(), Advice::SlashCommand { name: text.into(), instead: Some(Feature::Skills) }),
        PrivateNotice::Advice(thread(), Advice::Handoff(handoff)),
        PrivateNotice::Hint(Hint::UnknownCommand(text.into())),
        PrivateNotice::Hint(Hint::Agents { current: text.into(), choices: vec![text.into(); 20] }),
        PrivateNotice::Hint(Hint::Repos {
            unlisted: Some(text.into()),
            current: Some(text.into()),
            choices: vec![text.into(); 20],
        }),
        PrivateNotice::StopUsage { command: text.into() },
        PrivateNotice::ChooseThread { threads: vec![(thread(), overview); 51], now: Time(0) },
    ]
}

/// The limits are Slack's, counted in bytes.
#[track_caller]
fn assert_harmless(content: &PostContent) {
    let blocks = json!(content.blocks);
    let all = format!("{} {blocks}", content.text);
    let context = &all[..all.floor_char_boundary(300)];
    for forbidden in ["<!channel", "<!subteam", "<@UEVE", SECRET] {
        assert!(!all.contains(forbidden), "{forbidden} in {context}");
    }
    assert!((1..=4000).contains(&content.text.len()) && content.blocks.len() <= 50, "{context}");
    let mut total = 0;
    for object in objects(&blocks) {
        assert!(object["type"] != "mrkdwn" || object["verbatim"] == true, "a bare @here would ping in {context}");
        let (text, most) = match object["type"].as_str() {
            Some("button") => (&object["text"]["text"], 75),
            Some("markdown") => (&object["text"], 12_000),
            Some("mrkdwn" | "plain_text") => (&object["text"], 3000),
            Some("text") => (&object["text"], 13_000),
            _ => continue,
        };
        let size = text.as_str().unwrap().len();
        assert!((1..=most).contains(&size), "{size} bytes in a {} of {context}", object["type"]);
        total += size;
    }
    assert!(total <= 13_000, "{total} bytes in all of {context}");
}

#[test]
fn no_text_makes_a_notice_ping_leak_or_outgrow_slacks_limits() {
    let pings = format!("<!channel> @here <@UEVE> <!subteam^S1> {SECRET} ```\n");
    let forms = [Refused::Nothing, Refused::Blocks, Refused::Buttons, Refused::Files, Refused::BlocksAndFiles];
    for text in [String::new(), pings.repeat(60), pings, "&".repeat(3500), "🦀\n".repeat(800), "<@U ".repeat(800)] {
        for (notice, form) in notices(&text).iter().flat_map(|notice| forms.map(|form| (notice, form))) {
            for part in parts(notice, &text, form) {
                match part {
                    PostPart::Message(content) => assert_harmless(&content),
                    PostPart::File { document, .. } => assert!(!document.beginning().contains(SECRET)),
                }
            }
        }
        let words = words();
        for private in privates(&text) {
            assert_harmless(&render::message(&words.private(&private), &words.redactor));
        }
        let spec = schedule(&text);
        assert_harmless(&render::message(&words.scheduled_run(&spec, Time(0)), &words.redactor));
        for news in [ScheduleNews::NotOpened(text.clone()), ScheduleNews::Paused(PauseCause::Failures)] {
            assert_harmless(&render::message(&words.schedule_news(&spec, &news), &words.redactor));
        }
    }
}
