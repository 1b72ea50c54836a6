//! The store, on real files.

use std::os::unix::fs::PermissionsExt;

use tempfile::tempdir;

use super::*;
use crate::conversation::agent::{FinishedStep, StepKind, StepOutcome};
use crate::conversation::notice::Notice;
use crate::conversation::{
    Actor, FileContent, HistoryRecord, MessageState, OutgoingFile, PostId, SavedState, SpooledFile, Stop, StopSource,
    StopTarget, ThreadId, Time, Ts, TurnId, Write,
};

fn thread() -> ThreadId {
    ThreadId { channel: "C1".into(), root: Ts(1) }
}

fn change(at: i64, records: Vec<HistoryRecord>, writes: Vec<Write>) -> Change {
    let (thread, saved, durability) = (thread(), SavedState::default(), Durability::Synced);
    Change::Thread(Box::new(ThreadChange {
        before: Default::default(),
        thread,
        saved,
        caught_up: Ts(1),
        records,
        writes,
        at: Time(at),
        durability,
    }))
}

fn message(ts: i64) -> HistoryRecord {
    HistoryRecord::Message {
        ts: Ts(ts),
        client_id: None,
        author: None,
        text: "'); DROP TABLE messages; \0".into(),
        state: MessageState::Queued,
    }
}

#[tokio::test]
async fn its_files_are_for_their_owner_only() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("a/b");
    let store = Store::open(&dir).unwrap();
    store.commit(change(1, vec![message(1)], vec![])).await.unwrap();
    let files = std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path());
    let modes = Vec::from_iter(files.chain([dir]).map(|path| path.metadata().unwrap().permissions().mode() & 0o777));
    assert_eq!(modes, [0o600, 0o600, 0o600, 0o600, 0o700]);
}

#[test]
fn a_second_bot_a_newer_format_and_a_damaged_file_are_refused() {
    let dirs = [(); 3].map(|()| tempdir().unwrap());
    let _first = Store::open(dirs[0].path()).unwrap();
    Database::open(dirs[1].path()).unwrap().connection.pragma_update(None, "user_version", 99).unwrap();
    std::fs::write(dirs[2].path().join("turnwatch.db"), "these are not the pages of a database").unwrap();
    let errors = dirs.each_ref().map(|dir| Store::open(dir.path()).unwrap_err());
    assert!(matches!(errors, [Error::InUse(_), Error::Newer { found: 99, .. }, Error::Damaged { .. }]), "{errors:?}");
}

#[tokio::test]
async fn a_change_that_fails_leaves_nothing_and_takes_no_other_with_it() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let twice = vec![
        message(1),
        HistoryRecord::TurnBegan { turn: TurnId(1), requester: Actor::Person("U".into()) },
        HistoryRecord::TurnBegan { turn: TurnId(1), requester: Actor::Person("U".into()) },
    ];
    let (bad, good) =
        tokio::join!(store.commit(change(1, twice, vec![])), store.commit(change(1, vec![message(2)], vec![])));
    assert!(bad.is_err() && good.is_ok() && *store.writable().borrow());
    assert_eq!(store.read().history(&thread()).unwrap().len(), 1);
}

#[test]
fn a_newer_write_takes_the_row_and_the_older_one_cannot_settle_it() {
    let mut database = Database::in_memory();
    let spooled = SpooledFile { key: "a".into(), bytes: 2, redactions: 0 };
    let file = Write::Upload {
        post: PostId(2),
        file: OutgoingFile { name: "a.bin".into(), content: FileContent::Spooled(spooled) },
    };
    let older = database
        .commit([change(1, vec![], vec![Write::Show { post: PostId(1), notice: Notice::Stopping }])].iter())
        .unwrap();
    database.commit([change(2, vec![], vec![Write::Remove(PostId(1)), file.clone()])].iter()).unwrap();
    let delivery =
        DeliveryProgress { row: older[0].outgoing[0].clone(), posted: Some(Ts(9)), status: RowStatus::Finished };
    database.commit([Change::Delivery(delivery)].iter()).unwrap();
    let rows = Vec::from_iter(database.outbox().unwrap().into_iter().map(|row| (row.at, (*row.write).clone())));
    assert_eq!(rows, [(Time(1), Write::Remove(PostId(1))), (Time(2), file)]);
    assert_eq!(database.posted(&thread(), PostId(1)).unwrap(), Some(Ts(9)));
}

#[test]
fn pruning_removes_old_history_in_batches_but_none_of_an_unfinished_thread() {
    let mut database = Database::in_memory();
    database
        .commit([change(1, (0..300).map(message).collect(), vec![]), change(9, vec![message(300)], vec![])].iter())
        .unwrap();
    let prune = |database: &mut Database| database.commit([Change::Prune(Time(5))].iter()).unwrap()[0].pruned;
    database.connection.execute("UPDATE threads SET unfinished = 1", []).unwrap();
    assert_eq!(prune(&mut database), 0);
    database.connection.execute("UPDATE threads SET unfinished = 0", []).unwrap();
    assert_eq!([(); 3].map(|()| prune(&mut database)), [200, 100, 0]);
    assert_eq!(database.thread_of_message(&thread().channel, Ts(300)).unwrap(), Some(thread()));
}

#[tokio::test]
async fn a_spooled_file_goes_with_its_row_and_an_orphan_at_the_start() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let files = || std::fs::read_dir(dir.path().join("spool")).unwrap().count();
    let mut writes = Vec::new();
    for post in (1..=4).map(PostId) {
        let unnamed = store.spool().receive(&b"content"[..], Default::default()).await.unwrap();
        let content = FileContent::Spooled(store.spool().keep(unnamed, &thread(), post).await.unwrap());
        writes.push(Write::Upload { post, file: OutgoingFile { name: "a".into(), content } });
    }
    writes.pop();
    let rows = store.commit(change(1, vec![], writes)).await.unwrap().outgoing;
    let end = |row: usize, status| Change::Delivery(DeliveryProgress { row: rows[row].clone(), posted: None, status });

    store.remove_orphans().unwrap();
    assert_eq!(files(), 3);
    store.commit(end(0, RowStatus::Finished)).await.unwrap();
    store.commit(end(1, RowStatus::Parked("refused".into()))).await.unwrap();
    assert_eq!(files(), 2);
    store.commit(Change::Prune(Time(5))).await.unwrap();
    assert_eq!(files(), 1);
    assert_eq!(store.spool().read(rows[2].write.spooled().unwrap(), 3).await.unwrap(), b"tent");
}

#[test]
fn format_1_may_have_a_reaction_on_each_message_without_an_outcome() {
    let dir = tempdir().unwrap();
    let old = rusqlite::Connection::open(dir.path().join("turnwatch.db")).unwrap();
    old.execute_batch(include_str!("migrations/1.sql")).unwrap();
    old.execute_batch(
        r#"PRAGMA user_version = 1;
        INSERT INTO messages VALUES ('C1', 1, 1800000000000007, NULL, 'U1', '', 'queued', 1),
            ('C1', 1, 8, NULL, 'U1', '', 'answered', 1), ('C1', 1, 9, NULL, 'U1', '', 'answered', 1);
        INSERT INTO outbox (channel, root, subject, write, at) VALUES ('C1', 1, 'mark 0.000009 Waiting', '', 1);"#,
    )
    .unwrap();
    let database = Database::open(dir.path()).unwrap();
    let may_have = |ts| {
        let write = Write::RemoveReaction { message: Ts(ts), reaction: crate::conversation::StatusReaction::Waiting };
        database.place_of(&thread(), &write).unwrap().is_some()
    };
    assert_eq!([1_800_000_000_000_007, 8, 9].map(may_have), [true, false, true]);
}

#[test]
fn a_stop_that_format_1_saved_is_still_known_as_a_repeat() {
    let dir = tempdir().unwrap();
    std::fs::write(dir.path().join("turnwatch.db"), format_1_database()).unwrap();
    let mut database = Database::open(dir.path()).unwrap();
    let thread: ThreadId = "C0STOPPING-1748790007.743301".parse().unwrap();
    let on = Ts(1_748_790_009_750_678);
    let at = Ts(1_748_790_012_577_755);
    let click = Stop::new(StopSource::Button, &"U0BEN000002".into(), on, Some(at), StopTarget::Newest);
    assert!(database.has_receipt(&click.key, &thread).unwrap());

    let command = Stop { key: "command:10877ce64eb34a32830612d5a18f7322".into(), ..click };
    assert!(database.first_receipt(&command.key).unwrap().is_some());
    database.commit([Change::IdleStop("C0IDLE".into(), command, Time(1))].iter()).unwrap();
    let sql = "SELECT count(*) FROM receipts WHERE root IS NULL AND id IS NULL";
    assert_eq!(database.connection.query_one(sql, [], |row| row.get(0)), Ok(1));
}

#[test]
fn each_database_has_a_bot_id_of_its_own_and_older_threads_keep_their_volumes() {
    let dir = tempdir().unwrap();
    let fresh = Database::open(dir.path()).unwrap().bot_identity().unwrap();
    assert!(fresh.former.is_none());
    assert_eq!(Database::open(dir.path()).unwrap().bot_identity().unwrap().id, fresh.id);

    std::fs::write(dir.path().join("turnwatch.db"), format_1_database()).unwrap();
    let upgraded = Database::open(dir.path()).unwrap().bot_identity().unwrap();
    assert_ne!(upgraded.id, fresh.id);
    let volume_id = |thread: &str| upgraded.volume_id(&thread.parse().unwrap());
    assert_eq!(volume_id("C0STOPPING-1748790007.743301"), upgraded.former.as_ref().unwrap().id);
    assert_eq!(volume_id("C0STOPPING-1748799999.000001"), upgraded.id);
}

/// What the first release left when it was killed.
fn format_1_database() -> Vec<u8> {
    std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/formats/1/killed.db")).unwrap()
}

#[tokio::test]
async fn a_turn_keeps_its_latest_steps_and_counts_the_others() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let step = |turn, number: u32| HistoryRecord::StepFinished {
        turn: TurnId(turn),
        step: FinishedStep { kind: StepKind::Command, title: number.to_string(), outcome: StepOutcome::Exited(0) },
    };
    let records = std::iter::once(step(1, 1)).chain((1..=305).map(|number| step(2, number)));
    store.commit(change(1, records.collect(), vec![])).await.unwrap();
    let log = store.read().steps(&thread(), TurnId(2)).unwrap();
    assert_eq!((log.earlier, log.steps.len(), &*log.steps[0].title), (5, 300, "6"));
    assert_eq!(store.read().steps(&thread(), TurnId(1)).unwrap().steps.len(), 1);
}
