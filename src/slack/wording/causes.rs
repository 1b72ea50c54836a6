//! The causes that the runtime puts in a notice, and what a placeholder shows while the runtime makes an agent wait.
//!
//! They are stored as text with their notice, and escaped when it is rendered. One that begins in lower case goes
//! inside a sentence.

use std::fmt::Display;
use std::time::Duration;

use crate::config::Size;
use crate::conversation::FetchRequest;
use crate::conversation::reading::ReadRefusal;
use crate::slack::api::DownloadError;

// Starting and ending an agent.

pub const WAITING_FOR_CLEAN_UP: &str = "Waiting for the clean-up of the thread's old folder";
pub const PROCESSES_DID_NOT_END: &str = "its processes did not end in time";
pub const HOST_LEFT_BEHIND: &str = "The config has moved the agent, and its old place is out of reach. I have stopped \
    trying: with no bot attached, its host there should have ended it by now.";
pub const HOST_ENDED: &str = "The agent's host process ended, and the agent with it.";
pub const HOST_DID_NOT_ANSWER: &str = "its host did not answer in time";
pub const HOST_OUT_OF_STEP: &str = "it has not reported what the database says that it has";
pub const HOST_PANICKED: &str = "turnwatch ran into a bug of its own. Its log has the details.";

pub fn host_not_started(error: impl Display) -> String {
    format!("Couldn't start the agent: {error}")
}

pub fn host_unusable(error: impl Display) -> String {
    format!("The link to the agent's host has failed: {error}")
}

pub fn host_unreachable(limit: Duration, error: impl Display) -> String {
    format!("The agent could not be reached for {}: {error}", humantime::format_duration(limit))
}

pub fn agent_not_configured(agent: &str) -> String {
    format!("The config no longer has the agent {agent}.")
}

pub fn setup_failed(error: impl Display) -> String {
    format!("Couldn't prepare the working folder: {error}")
}

pub fn setup_timed_out(limit: Duration, step: &str, output: &str) -> String {
    let limit = humantime::format_duration(limit);
    let output =
        if output.is_empty() { "It wrote nothing.".to_owned() } else { format!("Its last output was:\n{output}") };
    format!("Preparing the working folder took longer than `limits.setup` ({limit}), at the step “{step}”. {output}")
}

// A thread's repository.

pub const NO_CLONE: &str = "the thread has no clone yet";
pub const PULL_REQUEST_FROM_FORK: &str = "its branch is in a fork, to which the bot can't push";

pub fn pull_request_has_ended(number: u64) -> String {
    format!("#{number} is no longer open")
}

pub fn folder_has_unsaved_work(unsaved: impl Display) -> String {
    format!("this thread's folder would be emptied for it, and {unsaved}. Hand that work over, or start a new thread")
}

pub fn work_not_moved(error: impl Display) -> String {
    format!("The work since the last pull request could not be moved onto the base. Have the agent rebase it. {error}")
}

pub fn took_too_long(limit: Duration) -> String {
    format!("it took longer than {}", humantime::format_duration(limit))
}

// Fetching from the working folder.

pub const FETCH_TIMED_OUT: &str = "the working folder did not answer in time";
pub const NOT_AN_IMAGE: &str = "it is not a PNG, JPEG, GIF or WebP image";

pub fn fetch_not_stored(request: &FetchRequest, error: impl Display) -> String {
    format!("{}: {error}", fetch_name(request))
}

/// What a fetch asks for: a path, the diff or the log.
pub(super) fn fetch_name(request: &FetchRequest) -> String {
    match request {
        FetchRequest::File(path) => path.clone(),
        FetchRequest::Picture(path) => path.display().to_string(),
        FetchRequest::Diff => "the diff".to_owned(),
        FetchRequest::Log(_) => "the log".to_owned(),
    }
}

// Composing a prompt.

pub const AGENT_TAKES_NO_FILES: &str = "this agent takes no files";
pub const FILE_EXISTS_ONLY_IN_SLACK: &str = "Slack does not hand over this kind of file";

pub fn too_many_files(limit: usize) -> String {
    format!("a prompt takes only the newest {limit} files")
}

pub fn files_too_large_together(limit: u64) -> String {
    format!("a prompt takes only {} of files, the newest first", Size(limit))
}

pub fn files_timed_out(limit: Duration) -> String {
    format!("the files took over {} minutes", limit.as_secs() / 60)
}

pub fn download_failed(error: DownloadError) -> String {
    match error {
        DownloadError::TooLarge { limit } => format!("it is larger than the limit of {}", Size(limit)),
        DownloadError::MissingScope => {
            "the Slack app lacks the `files:read` scope; add it and reinstall the app".to_owned()
        }
        DownloadError::Elsewhere => "it is not stored in Slack".to_owned(),
        DownloadError::Unavailable => "it was deleted, or Slack hides it".to_owned(),
        DownloadError::Failed(error) => format!("Slack did not hand it over: {error}"),
    }
}

pub fn earlier_messages_timed_out(limit: Duration) -> String {
    format!("Slack did not hand them over within {} s", limit.as_secs())
}

// Reading another thread or a channel.

pub const NOT_A_LINK: &str = "that is not a link to a Slack message";
pub const READER_NOT_CONFIRMED: &str = "the access of the person who began this turn could not be confirmed";

pub fn too_many_links(limit: usize) -> String {
    format!("only a message's first {limit} links are followed")
}

pub fn read_refused(refusal: ReadRefusal) -> &'static str {
    match refusal {
        ReadRefusal::NotVisible => "it is gone, or the bot is not in its channel, or whoever asked can't see it",
        ReadRefusal::Private => "it is private, and others read this thread. Ask in a direct message to the bot",
        ReadRefusal::Outsiders => "it is in another channel, and another organisation reads this one",
    }
}

pub fn read_timed_out(limit: Duration) -> String {
    format!("Slack did not hand it over within {} s", limit.as_secs())
}

// Rendering and delivering a post.

pub const RENDERING_CRASHED: &str = "the bot went down twice while formatting it";
pub const RENDERING_TIMED_OUT: &str = "formatting it took too long";
pub const OWN_BUG: &str = "turnwatch ran into a bug of its own";

/// Begins an answer whose rest could not be spooled.
pub fn answer_cut_short(error: impl Display) -> String {
    format!("⚠️ This is only the beginning of the answer. The rest is lost, since I could not store it: {error}.")
}
