use super::*;

fn ask_for(thread: &mut Thread, files: usize) -> Vec<PostId> {
    let markers: String = (0..files).map(|number| format!("\n[[file: {number}.txt]]")).collect();
    thread.answer(&format!("Here:{markers}"));
    let fetches = thread.commands.drain(..).filter_map(|command| match command {
        RuntimeCommand::Fetch(id, _) => Some(id),
        _ => None,
    });
    fetches.collect()
}

#[test]
fn files_past_the_limit_get_one_notice_that_names_them() {
    let (mut thread, _) = Thread::working();

    assert_eq!(ask_for(&mut thread, 55).len(), 20);

    let named = (20..50).map(|number| FetchRequest::File(format!("{number}.txt"))).collect();
    assert_eq!(thread.shown()[1..], [&Notice::FilesNotTaken { limit: 20, named, more: 5 }]);
}

#[test]
fn files_that_fail_together_get_one_notice() {
    let (mut thread, _) = Thread::working();
    for id in ask_for(&mut thread, 3) {
        thread.feed(Input::Fetched(id, Err("missing".into())));
    }
    assert_eq!(thread.shown()[1..], [&Notice::NotFetched("missing\nmissing\nmissing".into())]);
}

#[test]
fn messages_that_find_the_queue_full_share_a_notice_until_a_minute_passes() {
    let (mut thread, _) = Thread::working();
    let sent: Vec<Ts> = (0..204).map(|_| thread.say("!queue more")).collect();
    thread.wait(61);
    let late = thread.say("!queue more");

    let burst = Notice::MessagesNotTaken { limit: 200, count: 5, first: sent[199], last: sent[203] };
    let single = Notice::MessagesNotTaken { limit: 200, count: 1, first: late, last: late };
    assert_eq!(thread.shown()[1..], [&burst, &single]);
    assert_eq!(thread.states[&late], MessageState::Refused);
}
