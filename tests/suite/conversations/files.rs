//! Files in both directions, long answers, and the secrets that stay out of them all.

use std::fs;

use turnwatch::demo::slack::{CallFilter, Fault, MessageDraft, Options, SharedFile};

use super::{goes_on, greeted};
use crate::support::bot::Bot;

fn with_file(text: &str, name: &str, bytes: &[u8]) -> MessageDraft {
    MessageDraft {
        text: text.into(),
        files: vec![SharedFile::new(name, "text/plain", bytes)],
        ..MessageDraft::default()
    }
}

/// The words that make the scripted agent answer with that many numbered paragraphs of a kilobyte.
fn say_paragraphs(count: usize) -> String {
    (0..count).fold("say ".into(), |text, number| format!(r"{text}§{number}§ {}\n\n", "word ".repeat(200)))
}

#[tokio::test]
async fn a_long_answer_is_split_in_order_and_a_lost_reply_doubles_no_part() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.slack.inject(CallFilter::to("chat.postMessage").containing("§15§"), Fault::ReplyLost);
    bot.ana.reply(&thread, &say_paragraphs(30));
    let mut whole = String::new();
    for marker in ["§0§", "§15§", "§29§"] {
        whole += &bot.says(&thread, marker).await.text();
    }
    assert!(whole.split('§').skip(1).step_by(2).eq((0..30).map(|number| number.to_string())));
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_of_more_than_four_messages_is_its_first_part_and_a_file() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.slack.inject(CallFilter::to("files.completeUploadExternal"), Fault::ReplyLost);
    bot.ana.reply(&thread, &say_paragraphs(60));
    bot.says(&thread, "§0§").await;
    let file = bot.says(&thread, "The whole answer").await.files[0].clone();
    assert_eq!(String::from_utf8_lossy(&file.bytes).matches('§').count(), 120);
    goes_on(&bot, &thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn secrets_are_redacted_from_answers_and_files() {
    let configured = "correct-horse-battery";
    let shaped = format!("ghp_{}", "a1B2".repeat(9));
    let bot = Bot::running_with(&format!("redact.values = ['{configured}']")).await;
    fs::write(bot.workdir().join("keys.txt"), format!("keys: {configured} {shaped}")).unwrap();
    let thread = greeted(&bot).await;
    bot.ana.reply(&thread, &format!(r"say keys: {configured} {shaped}\n[[file: keys.txt]]"));
    bot.says(&thread, "keys: [redacted] [redacted]").await;
    let file = bot.says(&thread, "keys.txt").await;
    assert_eq!(file.files[0].bytes, b"keys: [redacted] [redacted]");
    assert!(file.text().contains("I redacted 2 secrets"), "{}", file.text());
    bot.finish().await;
}

#[tokio::test]
async fn an_attachment_reaches_the_agent_by_a_safe_path() {
    let bot = Bot::running().await;
    let thread = bot.ana.send(&bot.channel, with_file("@turnwatch say got it", "../../a log.txt", b"boom")).thread();
    bot.says(&thread, "got it").await;
    let prompt = bot.prompts().remove(0);
    let path = prompt.lines().find_map(|line| Some(line.split_once("this file: ")?.1)).unwrap();
    assert!(fs::canonicalize(path).unwrap().starts_with(bot.workdir().canonicalize().unwrap()), "{path}");
    assert_eq!(fs::read(path).unwrap(), b"boom");
    bot.finish().await;
}

#[tokio::test]
async fn an_attachment_that_cannot_be_had_is_named_with_the_cause() {
    let mut options = Options::default();
    options.scopes.retain(|scope| *scope != "files:read");
    let mut bot = Bot::new(options).await;
    bot.configure("limits.file_bytes = '1 KiB'");
    bot.start().await;
    for (bytes, cause) in [(10, "`files:read`"), (2000, "larger than the limit of 1")] {
        let draft = with_file("@turnwatch say without it", "trace.txt", &vec![b'x'; bytes]);
        let thread = bot.ana.send(&bot.channel, draft).thread();
        assert!(bot.says(&thread, cause).await.text().contains("trace.txt"));
        bot.says(&thread, "without it").await;
    }
    bot.finish().await;
}

#[tokio::test]
async fn files_come_back_from_inside_the_working_folder_only() {
    let bot = Bot::running().await;
    fs::write(bot.workdir().join("my report.bin"), [0, 159, 255]).unwrap();
    fs::write(bot.path("outside.txt"), "private").unwrap();
    std::os::unix::fs::symlink(bot.path("outside.txt"), bot.workdir().join("link.txt")).unwrap();
    let thread = greeted(&bot).await;
    bot.ana.reply(&thread, "!get my report.bin");
    assert_eq!(bot.says(&thread, "my report.bin").await.files[0].bytes, [0, 159, 255]);
    for path in ["../outside.txt", "link.txt", bot.path("outside.txt").to_str().unwrap()] {
        bot.ana.reply(&thread, &format!("!get {path}"));
        bot.says(&thread, "outside the working folder").await;
    }
    bot.ana.reply(&thread, r"say take this\n[[file: link.txt]]");
    bot.says(&thread, "take this").await;
    bot.says(&thread, "outside the working folder").await;
    bot.ana.reply(&thread, "!get nothing.txt");
    bot.says(&thread, "no file nothing.txt").await;
    bot.finish().await;
}

#[tokio::test]
async fn the_thread_is_told_of_a_file_that_slack_will_not_take() {
    let mut options = Options::default();
    options.scopes.retain(|scope| *scope != "files:write");
    let mut bot = Bot::new(options).await;
    bot.start().await;
    fs::write(bot.workdir().join("notes.txt"), "notes").unwrap();
    let thread = bot.ana.post(&bot.channel, "@turnwatch !get notes.txt").thread();
    assert!(bot.says(&thread, "files:write").await.text().contains("notes.txt"));
    bot.logs("parked").await;
    bot.restart().await;
    goes_on(&bot, &thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_long_answer_arrives_in_messages_where_uploads_are_blocked() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.slack.inject(CallFilter::to("files.completeUploadExternal").until_lifted(), Fault::Error("a_new_policy"));
    bot.ana.reply(&thread, &say_paragraphs(50));
    let mut whole = String::new();
    for marker in ["§0§", "§15§", "§26§", "§37§", "§49§"] {
        whole += &bot.says(&thread, marker).await.text();
    }
    assert!(whole.split('§').skip(1).step_by(2).eq((0..50).map(|number| number.to_string())));
    bot.finish().await;
}

async fn until_the_spool_is_empty(bot: &Bot) {
    let empty = async {
        while fs::read_dir(bot.path("state/spool")).unwrap().next().is_some() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    bot.within("the spool to be empty", empty).await;
}

#[tokio::test]
async fn a_large_file_goes_around_the_database_and_outlasts_a_crash() {
    let mut bot = Bot::running_with("redact.values = ['hunter2']").await;
    let content = "some hunter2 text\n".repeat(100_000);
    fs::write(bot.workdir().join("large.txt"), &content).unwrap();
    let thread = greeted(&bot).await;
    let outage = bot.slack.inject(CallFilter::to("files.getUploadURLExternal").until_lifted(), Fault::Status(503));
    bot.ana.reply(&thread, "!get large.txt");
    bot.within("the upload to begin", outage.struck()).await;
    bot.kill().await;
    assert!(fs::metadata(bot.path("state/turnwatch.db-wal")).unwrap().len() < content.len() as u64);
    fs::remove_file(bot.workdir().join("large.txt")).unwrap();
    fs::write(bot.path("state/spool/orphan"), "").unwrap();
    outage.lift();

    bot.start().await;

    let posted = bot.says(&thread, "I redacted 100,000 secrets").await;
    assert!(posted.files[0].bytes == content.replace("hunter2", "[redacted]").as_bytes());
    until_the_spool_is_empty(&bot).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_spool_that_fails_is_an_ordinary_notice() {
    let bot = Bot::running().await;
    fs::write(bot.path("state/spool"), "a file where the folder should be").unwrap();
    fs::write(bot.workdir().join("large.bin"), vec![1; 1 << 20]).unwrap();
    let thread = greeted(&bot).await;
    bot.ana.reply(&thread, "!get large.bin");
    assert!(bot.says(&thread, "I can't post that").await.text().contains("large.bin"));
    goes_on(&bot, &thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_too_large_for_a_commit_arrives_whole_or_says_that_it_is_cut() {
    let bot = Bot::running().await;
    let answer = format!("{}The end.", "A line of the answer.\n\n".repeat(30_000));
    fs::write(bot.workdir().join("answer.md"), &answer).unwrap();
    let thread = greeted(&bot).await;
    bot.ana.reply(&thread, "recite answer.md");
    bot.says(&thread, "A line of the answer.").await;
    assert!(bot.says(&thread, "The whole answer").await.files[0].bytes == answer.as_bytes());
    until_the_spool_is_empty(&bot).await;

    fs::remove_dir(bot.path("state/spool")).unwrap();
    fs::write(bot.path("state/spool"), "a file where the folder should be").unwrap();
    bot.ana.reply(&thread, "recite answer.md");
    bot.says(&thread, "The rest is lost").await;
    bot.says(&thread, "answer.md").await;
    bot.finish().await;
}

#[tokio::test]
async fn the_end_of_an_agent_leaves_a_diff_in_progress_alone() {
    let mut bot = Bot::new(Options::default()).await;
    assert!(
        std::process::Command::new("git")
            .args(["init", "--quiet"])
            .current_dir(bot.workdir())
            .status()
            .unwrap()
            .success()
    );
    fs::write(bot.workdir().join("new.txt"), "a new line\n").unwrap();
    // This git notes each time that it is asked for the patch, and waits to be let go on.
    let asked = bot.path("asked");
    let go_on = bot.path("go-on");
    let path = std::env::var("PATH").unwrap();
    let git = format!(
        "#!/bin/sh\ncase \"$*\" in *--patch*) echo >> {asked:?}; until [ -e {go_on:?} ]; do sleep 0.05; done ;; esac\n\
         PATH={path:?} exec git \"$@\"\n"
    );
    fs::write(bot.path("home/git"), git).unwrap();
    fs::set_permissions(bot.path("home/git"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    bot.environment.push(("PATH".into(), format!("{}:{path}", bot.path("home").display())));
    bot.start().await;
    let thread = greeted(&bot).await;
    bot.ana.reply(&thread, "!diff");
    bot.poll("git to be asked for the patch", || asked.exists().then_some(())).await;

    bot.ana.reply(&thread, "!new");
    bot.says(&thread, "new session").await;
    goes_on(&bot, &thread).await;
    fs::write(go_on, "").unwrap();

    bot.says(&thread, "+a new line").await;
    assert_eq!(fs::read_to_string(asked).unwrap(), "\n");
    bot.finish().await;
}
