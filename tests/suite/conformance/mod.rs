//! What every harness must do, checked against its real program.
//!
//! To add a harness, give its agent a set-up in [`crate::support::agents`] and a row in `agents!` below. Every agent
//! takes the checks under `essentials`, and its row adds a list for each further thing that it can do. `thorough` is
//! for the first agents of each harness: a further agent on the same protocol would only repeat it.

mod approvals;
mod controls;
mod faults;
mod goals;
mod passages;
mod sessions;
mod stop;
mod turns;
mod work;

use std::time::Duration;

use turnwatch::config::{Config, Environment};
use turnwatch::conversation::PromptId;
use turnwatch::conversation::agent::{Event, RunEnd};
use turnwatch::harness;

use crate::support::agents::RealAgent;
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::ModelStep;
use crate::support::processes;

/// The checks for one thing that an agent can do, each as a test of its own.
macro_rules! checks {
    (essentials) => {
        checks!(turns: a_failure_is_quoted_and_the_session_goes_on);
        checks!(passages: text_before_a_tool_call_is_reported_at_once_and_is_not_the_answer);
        checks!(sessions: a_session_resumes_without_replaying_itself);
        checks!(faults: a_check_up_finds_the_version_and_spends_nothing);
        checks!(stop: a_stop_ends_commands_in_the_foreground_and_background);
        checks!(approvals:
            a_command_runs_only_if_allowed,
            an_edit_asks_under_ask,
            an_edit_does_not_ask_under_edits,
            nothing_asks_under_full,
        );
    };
    (thorough) => {
        checks!(turns:
            answers_keep_their_text_and_their_context,
            an_empty_turn_is_silent,
            a_quiet_turn_stays_open,
            text_from_slack_stays_text,
        );
        checks!(sessions: a_lost_session_is_reported_as_lost);
        checks!(faults:
            a_missing_program_is_named,
            an_early_exit_is_quoted,
            a_killed_agent_is_reported_and_leaves_nothing_running,
            a_frozen_agent_never_confirms_a_stop,
            a_signed_out_agent_says_so,
        );
        checks!(stop:
            a_stop_ends_a_run_in_mid_stream_and_does_nothing_when_idle,
            a_stop_right_after_the_prompt_does_not_miss,
        );
        checks!(approvals: a_stop_closes_an_open_request);
    };
    // These agents start in a mode that does not ask.
    (modes) => { checks!(approvals: a_resumed_session_asks_though_it_last_ran_under_full); };
    (helper_text) => { checks!(passages: a_helpers_text_is_not_the_main_agents); };
    (json_lines) => {
        checks!(faults: a_line_that_is_not_json_is_reported, an_oversized_frame_is_reported);
        checks!(approvals: allowing_for_the_thread_writes_no_settings);
    };
    // opencode cannot be told to give up on a cut stream, and takes over a minute to.
    (gives_up) => { checks!(turns: a_cut_stream_is_a_failure_and_not_an_answer); };
    (retries) => { checks!(turns: a_retry_is_announced_and_its_fragment_forgotten); };
    (usage) => { checks!(turns: usage_comes_before_the_end); };
    (steer) => {
        checks!(turns: a_follow_up_is_received_and_answered);
        checks!(stop: a_stop_accounts_for_a_follow_up);
    };
    (history) => { checks!(sessions: history_tells_the_fate_of_each_prompt); };
    // Claude Code, however it is driven.
    (sent_back) => { checks!(passages: text_survives_the_output_limit_and_a_stop_hook); };
    // opencode and Qwen Code compact the session instead.
    (overflows) => { checks!(turns: an_overflow_is_known_and_quoted_by_its_message); };
    (goals) => {
        checks!(goals:
            a_goal_goes_on_until_it_is_complete,
            a_stop_pauses_the_goal_and_keeps_its_budget,
            resuming_the_session_does_not_restart_its_goal,
        );
    };
    (images) => { checks!(turns: an_image_reaches_the_model); };
    (screen) => { checks!(turns: the_screen_is_shown_as_text); };
    (choose_model) => { checks!(sessions: the_chosen_model_is_used); };
    (lists_models) => { checks!(controls: a_listed_model_is_taken); };
    (effort) => { checks!(controls: an_effort_is_used_or_the_thread_is_told); };
    (skills) => { checks!(controls: a_skill_runs_if_it_is_listed_and_is_refused_if_not); };
    (compact) => { checks!(controls: a_compaction_is_no_answer_and_the_session_goes_on); };
    (system_prompt) => { checks!(controls: the_briefing_is_in_the_system_prompt); };
    (plans) => { checks!(controls: nothing_is_written_before_a_plan_is_allowed); };
    (steps) => { checks!(work: commands_and_edits_are_reported_with_their_outcomes); };
    (checklist) => { checks!(work: the_checklist_is_reported); };
    (slack_tools) => { checks!(work: a_tool_for_slack_asks_nobody_and_outlasts_a_stop); };
    (tasks) => {
        checks!(stop:
            a_task_is_stopped_by_its_id_alone,
            a_stop_spares_the_tasks_that_it_is_told_to,
            a_stop_ends_a_helper_that_outlived_its_run,
        );
    };
    // Over ACP, Gemini CLI's own policy denies its helpers.
    (helpers) => { checks!(stop: a_stop_ends_helpers); };
    (nested_helpers) => { checks!(stop: a_stop_ends_helpers_at_every_depth); };
    (questions) => { checks!(approvals: a_question_gets_its_answer); };
    (wakes) => { checks!(turns: the_end_of_a_background_command_starts_a_run); };
    ($module:ident: $($check:ident),+ $(,)?) => {$(
        #[tokio::test]
        #[ignore = "needs the real agents, which scripts/test installs"]
        async fn $check() {
            let mut fixture = AgentFixture::new(REAL_AGENT);
            super::$module::$check(&mut fixture).await;
            fixture.finish().await;
        }
    )+};
}

macro_rules! agents {
    ($($name:ident: $real_agent:ident [$($list:ident),*],)*) => {$(
        mod $name {
            use super::{RealAgent, AgentFixture};

            const REAL_AGENT: RealAgent = RealAgent::$real_agent;

            checks!(essentials);
            $(checks!($list);)*

            #[test]
            #[ignore = "needs the real agents, which scripts/test installs"]
            fn its_abilities_are_the_ones_checked() {
                super::compare_abilities(REAL_AGENT, &[$(stringify!($list)),*]);
            }
        }
    )*};
}

agents! {
    codex: Codex [
        thorough, json_lines, gives_up, retries, usage, steer, history, goals, images, choose_model, tasks,
        nested_helpers, overflows, helper_text, lists_models, effort, skills, compact, system_prompt, plans, steps,
        checklist, slack_tools
    ],
    codex_catalog: CodexCatalog [
        thorough, steer, history, goals, images, choose_model, tasks, nested_helpers, questions, lists_models, effort,
        skills, compact, system_prompt, plans, steps, checklist, slack_tools
    ],
    claude: Claude [
        thorough, json_lines, gives_up, retries, usage, steer, history, images, choose_model, tasks, helpers, questions,
        wakes, sent_back, overflows, helper_text, lists_models, effort, skills, compact, system_prompt, plans, steps,
        checklist, slack_tools
    ],
    opencode: Opencode [
        thorough, json_lines, images, choose_model, helpers, lists_models, effort, skills, compact, steps, checklist,
        slack_tools
    ],
    gemini: Gemini [
        thorough, json_lines, gives_up, images, choose_model, overflows, lists_models, effort, skills, compact, steps,
        slack_tools
    ],
    claude_acp: ClaudeAcp [
        modes, images, choose_model, sent_back, helper_text, lists_models, effort, skills, compact, system_prompt, steps,
        checklist, slack_tools
    ],
    codex_acp: CodexAcp [modes, images, choose_model, overflows, lists_models, effort, skills, compact, steps, slack_tools],
    qwen: Qwen [modes, images, choose_model, helper_text, lists_models, effort, skills, compact, steps],
    // Codex can hide its notice of a retry while it still draws the cut answer, so recordings check that instead.
    codex_tui: CodexTui [thorough, gives_up, usage, images, screen, choose_model, helpers],
    claude_tui: ClaudeTui [
        thorough, gives_up, retries, images, screen, choose_model, helpers, questions, wakes, sent_back, system_prompt
    ],
}

fn compare_abilities(real_agent: RealAgent, lists: &[&str]) {
    let fixture = AgentFixture::new(real_agent);
    let file = format!("access.users = ['U0123456789']\n{}", fixture.setup.toml());
    let config = Config::from_toml(&file, &fixture.workdir, Environment(fixture.setup.environment())).unwrap();
    let can = harness::for_agent(&config.agents["main"]).abilities();
    let declared = [
        ("steer", can.steer),
        ("history", can.history),
        ("goals", can.goals),
        ("images", can.images),
        ("screen", can.screen),
        ("choose_model", can.choose_model),
        ("lists_models", can.lists_models),
        ("effort", can.effort),
        ("skills", can.skills),
        ("compact", can.compact),
        ("system_prompt", can.system_prompt),
        ("plans", can.plans),
        ("steps", can.steps),
    ];
    assert_eq!(declared, declared.map(|(ability, _)| (ability, lists.contains(&ability))), "declared, and checked");
}

/// Commands that outlast any test, and that can be told apart.
const LONG: &str = "sleep 280";
const OTHER_LONG: &str = "sleep 290";

/// Long enough for an agent to start a run by itself, if it is going to.
const AFTERMATH: Duration = Duration::from_millis(1500);

fn answered(text: &str) -> RunEnd {
    RunEnd::Answered(text.into())
}

/// Whatever went before, the session still answers.
async fn goes_on(fixture: &AgentFixture, agent: &mut HarnessDriver) {
    assert_eq!(agent.turn(fixture.model.answer("Still here.").prompt()).await, answered("Still here."));
}

/// Plays steps that lead to [`LONG`], and waits until the run has received its prompt and the command runs.
async fn keep_busy(
    fixture: &AgentFixture,
    agent: &mut HarnessDriver,
    steps: impl IntoIterator<Item = ModelStep>,
) -> PromptId {
    let prompt = agent.prompt(fixture.model.script(steps).prompt());
    let stuck = |event: &Event| matches!(event, Event::Asked(_) | Event::RunEnded(..)).then(|| event.clone());
    agent.received(&prompt).await;
    tokio::select! {
        () = processes::until_running(&fixture.workdir, LONG) => prompt,
        event = agent.until("the command", stuck) => panic!("the command never ran: {event:?}"),
    }
}

async fn starts_no_run(agent: &mut HarnessDriver) {
    let events = agent.watch_for(AFTERMATH).await;
    assert!(
        !events.iter().any(|event| matches!(event, Event::RunStarted(_) | Event::InterimMessage(_))),
        "{events:#?}"
    );
}
