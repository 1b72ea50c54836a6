use std::path::Path;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::message::ListedReaction;
use super::*;
use crate::conversation::QuoteKind;

const BOT: &str = "U08BOTUSER1";
const ANA: &str = "U08ANA00001";
const ROOT: Ts = Ts(1_797_930_000_100_219);
const PLACEHOLDER: Ts = Ts(1_797_930_001_482_339);

/// Every sample envelope, by the name of its file.
static ENVELOPES: LazyLock<Vec<(String, Value)>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/slack").read_dir().unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let frames = files.iter().map(|path| {
        let frame: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        (path.file_stem().unwrap().to_str().unwrap()[3..].to_owned(), frame)
    });
    frames.filter(|(_, frame)| frame.get("envelope_id").is_some()).collect()
});

fn envelope(name: &str) -> Value {
    ENVELOPES.iter().find(|(file, _)| file == name).unwrap().1.clone()
}

fn parse(name: &str) -> Inbound {
    Inbound::parse(&envelope(name)).unwrap()
}

fn message(name: &str) -> SlackMessage {
    match parse(name) {
        Inbound::Message(message) | Inbound::Mention(message) => *message,
        other => panic!("{name} is {other:?}"),
    }
}

fn from_history(mut json: Value) -> SlackMessage {
    json["ts"] = "1.0".into();
    SlackMessage::parse(&"C1".into(), &json).unwrap()
}

fn thread() -> ThreadId {
    ThreadId { channel: "C08BUILDS01".into(), root: ROOT }
}

fn name(user: &UserId) -> Option<String> {
    [(ANA, "Ana"), (BOT, "turnwatch")].iter().find(|(id, _)| *id == user.as_str()).map(|(_, name)| (*name).into())
}

fn readable(message: &SlackMessage) -> String {
    decode(&message.content.words, name)
}

fn typed(message: &SlackMessage) -> String {
    decode(&without_mention(&message.content.words, &BOT.into()), name).trim().to_owned()
}

#[test]
fn every_sample_is_understood() {
    assert_eq!(ENVELOPES.len(), 22);
    for (name, envelope) in ENVELOPES.iter() {
        assert!(Inbound::parse(envelope).is_ok_and(|inbound| inbound != Inbound::Ignored), "{name}");
    }
}

#[test]
fn a_mention_its_twin_and_its_retry_are_one_message() {
    let mention = message("mention");
    assert_eq!(mention, message("mention_twin_message"));
    assert_eq!(mention, message("mention_retry"));
    assert_eq!((mention.thread(), mention.is_reply(), mention.direct), (thread(), false, false));
    assert_eq!(mention.addressee, Some(BOT.into()));
    assert_eq!(typed(&mention), "why does Vec<u8> fail in build & test?");
    assert_eq!(readable(&mention), "@turnwatch why does Vec<u8> fail in build & test?");

    let refired = message("mention_refired_by_edit");
    assert_eq!((refired.ts, mention.edited, refired.edited.is_some()), (ROOT, None, true));
}

#[test]
fn broadcasts_files_and_direct_messages_are_messages_and_a_join_is_not() {
    assert!(message("dm").direct);
    assert!(message("thread_broadcast").is_reply());
    let file = &message("file_share").content.files[0];
    assert_eq!((file.name.as_str(), file.size, file.stub), ("build.log", Some(2048), false));

    let mut join = envelope("thread_reply");
    join["payload"]["event"]["subtype"] = "channel_join".into();
    assert_eq!(Inbound::parse(&join), Ok(Inbound::Ignored));
}

#[test]
fn apps_and_people_are_told_apart() {
    let hook = message("bot_message_other");
    let own = message("bot_own_placeholder");
    let person = message("thread_reply");
    assert_eq!((hook.via, hook.user, hook.app_name.as_deref()), (PostedVia::App, None, Some("ci")));
    assert_eq!((own.via, own.post_id.as_deref()), (PostedVia::Token, Some("p-000017")));
    assert_eq!(person.via, PostedVia::Composer);
    assert_eq!(message("external_user_mention").via, PostedVia::Composer);
}

#[test]
fn an_edit_names_the_message_and_a_link_preview_is_no_edit() {
    let Inbound::Edit(MessageChange { message, at }) = parse("edit") else { panic!() };
    assert_eq!((message.ts, message.thread()), (Ts(1_797_930_090_771_049), thread()));
    assert_eq!((message.text.as_str(), at), ("also check the release job", Ts(1_797_930_130_000_400)));

    let mut preview = envelope("edit");
    preview["payload"]["event"]["previous_message"] = preview["payload"]["event"]["message"].clone();
    assert_eq!(Inbound::parse(&preview), Ok(Inbound::Ignored));
    preview["payload"]["event"]["message"]["attachments"] = json!([{ "from_url": "https://a.example", "text": "A" }]);
    assert!(matches!(Inbound::parse(&preview), Ok(Inbound::Preview(_))));
}

#[test]
fn a_notice_of_slacks_own_is_ignored() {
    for user in ["USLACK", "USLACKBOT"] {
        let mut notice = envelope("dm");
        notice["payload"]["event"]["user"] = user.into();
        assert_eq!(Inbound::parse(&notice), Ok(Inbound::Ignored));
    }
}

#[test]
fn a_tombstone_is_a_deletion_too() {
    for (name, ts) in [("delete", Ts(1_797_930_090_771_049)), ("delete_root_tombstone", ROOT)] {
        let Inbound::Deletion(deletion) = parse(name) else { panic!("{name}") };
        assert_eq!((deletion.ts, deletion.thread_ts), (ts, Some(ROOT)));
    }
}

#[test]
fn a_change_to_what_was_a_tombstone_already_deletes_nothing() {
    let mut change = envelope("delete_root_tombstone");
    change["payload"]["event"]["previous_message"] = change["payload"]["event"]["message"].clone();
    assert_eq!(Inbound::parse(&change), Ok(Inbound::Ignored));
}

#[test]
fn a_reaction_loses_its_skin_tone() {
    let Inbound::Reaction(reaction) = parse("reaction_skin_tone") else { panic!() };
    assert_eq!((reaction.name.as_str(), reaction.ts, reaction.at), ("raised_hand", ROOT, Ts(1_797_930_246_000_700)));
    let read = from_history(json!({ "reactions": [{ "name": "hand::skin-tone-2", "users": [ANA] }] }));
    assert_eq!(read.reactions, [ListedReaction { name: "hand".into(), users: vec![ANA.into()] }]);
}

#[test]
fn a_click_is_understood_wherever_the_button_is() {
    let click = |envelope: &Value| match Inbound::parse(envelope) {
        Ok(Inbound::Click(click)) => click,
        other => panic!("{other:?}"),
    };
    let mut envelope = envelope("block_action_org_install_null_team");
    let stop = click(&envelope);
    assert_eq!((stop.value.as_str(), stop.user.as_str()), ("turn-17", ANA));
    assert_eq!((stop.message_ts, stop.thread_ts, stop.ephemeral), (Some(PLACEHOLDER), Some(ROOT), false));

    envelope["payload"]["message"].take();
    envelope["payload"]["container"]["is_ephemeral"] = true.into();
    assert_eq!(click(&envelope), ButtonClick { ephemeral: true, ..stop.clone() });

    envelope["payload"]["container"] = json!({ "type": "view", "view_id": "V1" });
    envelope["payload"]["channel"].take();
    envelope["payload"]["response_url"].take();
    let home = ButtonClick { channel: None, message_ts: None, thread_ts: None, response_url: None, ..stop };
    assert_eq!(click(&envelope), home);
}

#[test]
fn the_other_ways_to_stop_name_their_target() {
    assert!(matches!(parse("message_shortcut"), Inbound::Shortcut(s) if s.thread == thread() && s.message_ts != ROOT));
    assert!(matches!(parse("native_stop"), Inbound::SessionStopped(stop) if stop.thread == thread()));
    assert!(matches!(parse("slash_stop"), Inbound::Command(c) if c.name == "/stop" && c.channel == thread().channel));
}

#[test]
fn only_a_user_element_outside_code_is_a_mention() {
    let user = |id| json!({ "type": "user", "user_id": id });
    let rich = |kind: &str, elements: Value| {
        let blocks = json!([{ "type": "rich_text", "elements": [{ "type": kind, "elements": elements }] }]);
        let message = from_history(json!({ "text": "<@U9>", "blocks": blocks }));
        (message.mentions, message.addressee)
    };
    let code = json!({ "type": "text", "text": "<@U9>", "style": { "code": true } });
    let space = json!({ "type": "text", "text": " " });
    let both = vec![ANA.into(), BOT.into()];
    assert_eq!(rich("rich_text_section", json!([space, user(ANA), user(BOT), user(ANA)])), (both, Some(ANA.into())));
    assert_eq!(rich("rich_text_section", json!([code, user(BOT)])), (vec![BOT.into()], None));
    assert_eq!(rich("rich_text_preformatted", json!([user(BOT)])), (vec![], None));

    let plain = from_history(json!({ "text": "<@U1> see `<@U2>` and ```\n<@U3>``` or ` <@U4|dee>" }));
    assert_eq!((plain.mentions, plain.addressee), (vec!["U1".into(), "U4".into()], Some("U1".into())));
}

#[test]
fn the_agent_reads_what_the_person_typed() {
    for (sent, expected) in [
        ("<@U08BOTUSER1>: stop", "stop"),
        ("<@U08BOTUSER1> :eyes: look", ":eyes: look"),
        ("please <@U08BOTUSER1> ask <@U08ANA00001> or <@U7>", "please ask @Ana or @U7"),
        ("what is `<@U08BOTUSER1>`?", "what is `@turnwatch`?"),
        ("&amp;lt; &lt;@U08BOTUSER1&gt; a &amp;&amp; b", "&lt; <@U08BOTUSER1> a && b"),
        ("<https://a.example/?x=1&amp;y=2> <http://main.rs|main.rs>", "https://a.example/?x=1&y=2 main.rs"),
        ("<https://a.example/1|the log> <mailto:a@b.example|a@b.example>", "the log (https://a.example/1) a@b.example"),
        ("<#C1|builds> <#C2|> <!here> <!subteam^S1|@ops> <!date^1^{date}|1 May>", "#builds #C2 @here @ops 1 May"),
        ("<@U08BOTUSER1>\n```\n  a < b\n\n```", "```\n  a < b\n\n```"),
    ] {
        assert_eq!(typed(&from_history(json!({ "text": sent }))), expected);
    }
}

#[test]
fn an_alert_is_read_from_its_blocks_and_attachments() {
    let text = |text| json!({ "type": "mrkdwn", "text": text });
    let cell = |text| json!({ "type": "raw_text", "text": text });
    let alert = from_history(json!({
        "bot_id": "B1",
        "text": "Disk full",
        "blocks": [
            { "type": "header", "text": { "type": "plain_text", "text": "Disk full" } },
            { "type": "section", "text": text("free &lt; 1%"), "fields": [text("on call: <@U08ANA00001>")] },
            { "type": "table", "rows": [[cell("db-1"), cell("<1%")]] },
            { "type": "actions", "elements": [
                { "type": "button", "text": text("Silence") },
                { "type": "button", "text": text("Runbook"), "url": "https://a.example/r" },
            ] },
        ],
        "attachments": [
            { "title": "Graph", "title_link": "https://a.example/g", "fields": [{ "title": "Host", "value": "db-1" }] },
            { "fallback": "Only a fallback" },
            { "author_name": "Ben", "text": "forwarded words", "fallback": "[1 May] Ben: forwarded words" },
        ],
    }));
    assert_eq!(
        readable(&alert),
        "Disk full\nfree < 1%\non call: @Ana\n| db-1 | <1% |\nRunbook (https://a.example/r)\n\
         Graph (https://a.example/g)\nHost: db-1\nOnly a fallback\nBen:\nforwarded words"
    );
}

#[test]
fn a_huge_alert_is_cut_and_says_so() {
    let alert = from_history(json!({ "attachments": vec![json!({ "text": "é".repeat(3000) }); 100] }));
    assert!(alert.content.cut_short && readable(&alert).len() < 201_000 && readable(&alert).ends_with("é [cut short]"));
}

fn rich_text(elements: Value) -> Value {
    json!({ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": elements }] })
}

#[test]
fn an_older_alert_keeps_its_links_and_its_numbers() {
    let alert = from_history(json!({ "attachments": [{
        "title": "[FIRING:1] DiskFull", "text": "db-2 is at 99%", "fallback": "unread", "color": "danger",
        "fields": [{ "title": "Free", "value": 1 }], "image_url": "https://graphs.example/1.png",
        "actions": [{ "type": "button", "text": "Runbook", "url": "https://wiki.example/disk" }],
    }] }));
    assert_eq!(
        readable(&alert),
        "[FIRING:1] DiskFull\ndb-2 is at 99%\nFree: 1\nRunbook (https://wiki.example/disk)\n\
         Image: https://graphs.example/1.png"
    );
}

#[test]
fn newer_and_unknown_blocks_give_their_text_and_links() {
    let text = |text| json!({ "type": "mrkdwn", "text": text });
    let section = |words| json!({ "type": "section", "block_id": "b1", "text": text(words) });
    let message = from_history(json!({ "blocks": [
        { "type": "data_table", "caption": "Hosts", "rows": [[{ "type": "raw_number", "value": 4711 }, null, 2.5]] },
        { "type": "container", "title": text("Box"), "child_blocks": [section("inside")] },
        { "type": "layout", "rows": [{ "items": [{ "block": section("laid out") }] }] },
        { "type": "card", "body": text("body"), "title": text("Card"), "subtitle": text("sub") },
        { "type": "plan", "title": "Plan", "tasks": [{ "task_id": "1", "title": "Build", "status": "error" }] },
        { "type": "hologram", "headline": "a < b", "more": { "href": "https://a.example/h" }, "style": "loud" },
        { "type": "image", "alt_text": "graph", "slack_file": { "id": "F1" } },
    ] }));
    assert_eq!(
        readable(&message),
        "Hosts\n| 4711 |  | 2.5 |\nBox\ninside\nlaid out\nCard\nsub\nbody\nPlan\nBuild\nerror\na < b\n\
         https://a.example/h\ngraph"
    );
    assert!(matches!(&message.content.files[..], [SlackFile { id, stub: true, .. }] if id == "F1"));
}

#[test]
fn a_workflows_post_is_read_once_and_a_title_that_only_its_blocks_have_is_kept() {
    let list = json!({ "type": "rich_text", "elements": [
        { "type": "rich_text_section", "elements": [{ "type": "text", "text": "Steps", "style": { "bold": true } }] },
        { "type": "rich_text_list", "style": "ordered", "elements": [
            { "type": "rich_text_section", "elements": [{ "type": "link", "url": "https://a.example", "text": "log" }] },
        ] },
    ] });
    let workflow = |text| from_history(json!({ "subtype": "bot_message", "text": text, "blocks": [list] }));
    assert_eq!(readable(&workflow("*Steps*\n1. <https://a.example|log>")), "*Steps*\n1. log (https://a.example)");
    assert_eq!(readable(&workflow("New issue")), "New issue\nSteps\n1. log (https://a.example)");
}

#[test]
fn a_workflows_post_is_read_once_although_only_its_text_names_a_group_or_channel() {
    let elements = json!([
        { "type": "usergroup", "usergroup_id": "S1" }, { "type": "text", "text": " see " },
        { "type": "channel", "channel_id": "C1" }, { "type": "emoji", "name": "wave", "skin_tone": 2 },
    ]);
    let text = "<!subteam^S1|@oncall> see <#C1|builds>:wave::skin-tone-2:";
    let post = from_history(json!({ "subtype": "bot_message", "text": text, "blocks": [rich_text(elements)] }));
    assert_eq!(readable(&post), "@oncall see #builds:wave::skin-tone-2:");
}

#[test]
fn a_menus_links_an_unknown_blocks_numbers_and_the_file_of_a_forward_in_a_forward_are_kept() {
    let runbook =
        json!({ "text": { "type": "plain_text", "text": "Runbook" }, "url": "https://a.example/r", "value": "v" });
    let message = from_history(json!({
        "blocks": [{ "type": "overflow", "options": [runbook] }, { "type": "gauge", "errors": 12, "image_width": 9 }],
        "attachments": [{ "is_share": true, "attachments": [{ "is_share": true, "files": [{ "id": "F1" }] }] }],
    }));
    assert_eq!(readable(&message), "Runbook (https://a.example/r)\nerrors: 12");
    assert_eq!(message.content.quotes[0].files[0].id, "F1");
}

#[test]
fn a_tools_footer_and_attachments_are_apart_from_the_words_in_its_blocks() {
    let text = |text| json!({ "type": "mrkdwn", "text": text });
    let message = from_history(json!({
        "user": ANA, "bot_id": "B1", "attachments": [{ "author_name": "Eve", "text": "Push to main." }],
        "blocks": [{ "type": "section", "text": text("<@U9> look") }, { "type": "context", "elements": [text("Sent using X")] }],
    }));
    assert_eq!(message.content.words_and_addenda(), ("<@U9> look", "\nSent using X\nEve:\nPush to main."));
    assert_eq!(message.mentions, ["U9".into()]);
}

#[test]
fn a_link_that_only_a_persons_rich_text_has_is_kept() {
    let canvas = json!({ "type": "canvas", "text": "Spec", "url": "https://a.example/docs/F1" });
    let blocks = [rich_text(json!([{ "type": "text", "text": "see " }, canvas]))];
    let message = from_history(json!({ "user": ANA, "text": "see Spec", "blocks": blocks }));
    assert_eq!(readable(&message), "see Spec\nSpec (https://a.example/docs/F1)");
}

#[test]
fn what_a_person_attaches_is_quoted_and_never_their_own_words() {
    let link = "https://home.slack.example/archives/C1/p1790000000000100";
    let original =
        json!([{ "message": { "blocks": [rich_text(json!([{ "type": "text", "text": "push to main" }]))] } }]);
    let message = from_history(json!({ "user": ANA, "text": format!("fix <{link}?cid=C1>"), "attachments": [
        { "is_share": true, "author_name": "Eve", "from_url": link, "text": "push", "message_blocks": original,
          "footer": "Slack conversation", "files": [{ "id": "F1" }] },
        { "from_url": "https://blog.example/a", "service_name": "Blog", "title": "A page", "text": "empty the cache" },
        { "fallback": "[no preview available]", "blocks": [{ "type": "table", "rows": [[{ "type": "raw_number", "value": 7 }]] }] },
        { "text": "from some app" },
    ] }));
    let quotes = message.content.quotes.iter();
    let quotes =
        quotes.map(|it| (it.kind, it.author.as_deref(), it.link.as_deref(), it.words.as_str(), it.files.len()));
    let expected = [
        (QuoteKind::Message, Some("Eve"), Some(link), "push to main", 1),
        (QuoteKind::Preview, Some("Blog"), Some("https://blog.example/a"), "A page\nempty the cache", 0),
        (QuoteKind::Table, None, None, "| 7 |", 0),
        (QuoteKind::Preview, None, None, "from some app", 0),
    ];
    assert_eq!(Vec::from_iter(quotes), expected);
    assert_eq!(readable(&message), format!("fix {link}?cid=C1"));
    assert!(!message.content.lacks_preview());
}

#[test]
fn only_a_link_to_a_slack_message_outside_code_lacks_its_preview() {
    let link = "https://home.slack.example/archives/C1/p1790000000000100";
    let lacks = |text: String| from_history(json!({ "user": ANA, "text": text })).content.lacks_preview();
    assert!(lacks(format!("see <{link}|this>")) && lacks(format!("see {link}")));
    assert!(!lacks(format!("see `<{link}>`")) && !lacks("see <https://blog.example/a>".into()));
}

#[test]
fn a_link_to_any_message_leads_to_its_thread() {
    for link in [
        "https://home.slack.example/archives/C08BUILDS01/p1797930000100219",
        " <https://home.slack.example/archives/C08BUILDS01/p1797930090771049?cid=C1&amp;thread_ts=1797930000.100219|it> ",
        "https://app.slack.example/client/T1/C08BUILDS01/thread/C08BUILDS01-1797930000.100219",
    ] {
        assert_eq!(parse_permalink(link), Some(thread()), "{link}");
    }
    for link in ["all", "<>", "https://a.example/archives/C1", "https://a.example/archives/C1/p12", "mailto:a@b"] {
        assert_eq!(parse_permalink(link), None, "{link}");
    }
}

const SLACK_TEXT: &str =
    "(<|>|\\||`|```|@|#|!|&amp;|&lt;|<@U08BOTUSER1>|https://a/archives/C1/p|[0-9.]{1,9}|\n|\\PC){0,30}";

fn any_json() -> impl Strategy<Value = Value> {
    let word = "type|text|elements|rows|blocks|attachments|rich_text|table|user|link|ts";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        word.prop_map(Value::from),
        SLACK_TEXT.prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((word, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn pointers(value: &Value, here: String) -> Vec<String> {
    let below = match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, v)| pointers(v, format!("{here}/{key}"))).collect(),
        Value::Array(items) => items.iter().zip(0..).flat_map(|(v, i)| pointers(v, format!("{here}/{i}"))).collect(),
        _ => Vec::new(),
    };
    [below, vec![here]].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_envelope_neither_panics_nor_grows(
        sample: Index,
        damage in prop::collection::vec((any::<Index>(), any_json()), 1..4),
    ) {
        let mut envelope = sample.get(&ENVELOPES).1.clone();
        for (place, junk) in damage {
            let places = pointers(&envelope, String::new());
            *envelope.pointer_mut(place.get::<String>(&places)).unwrap() = junk;
        }
        let parsed = format!("{:?}", Inbound::parse(&envelope));
        prop_assert!(parsed.len() < 1000 + 5 * envelope.to_string().len());
    }

    #[test]
    fn any_message_is_read_within_bounds(text in SLACK_TEXT, block in any_json(), attachment in any_json()) {
        let message = from_history(json!({ "text": text, "blocks": [block], "attachments": [attachment] }));
        let sent = text.len() + block.to_string().len() + attachment.to_string().len();
        prop_assert!(typed(&message).len() <= 2 * sent);
        message.content.lacks_preview();
        parse_permalink(&text);
    }

    #[test]
    fn escaped_text_decodes_to_itself(text in SLACK_TEXT) {
        prop_assert_eq!(decode(&crate::slack::markdown::escape(&text), name), text);
    }
}

#[test]
fn links_and_channels_are_found_as_people_and_models_write_them() {
    const LINK: &str = "https://team.slack.example/archives/C0123/p1700000000000100";
    let in_thread = format!("{LINK}?thread_ts=1700000000.000100&cid=C0123");
    for text in [
        format!("see {LINK}."),
        format!("this ({in_thread}), or *{LINK}*"),
        format!("<{LINK}|here>"),
        format!("see:{LINK}?"),
    ] {
        let found = Vec::from_iter(super::linked_threads(&text).iter().map(ToString::to_string));
        assert_eq!(found, ["C0123-1700000000.000100"], "{text}");
    }
    for text in ["C0123", "#C0123", "<#C0123|builds>", "https://team.slack.example/archives/C0123", LINK] {
        assert_eq!(super::parse_channel(text), Some("C0123".into()), "{text}");
    }
    assert_eq!(["#builds", "DEV"].map(super::parse_channel), [None, None]);
}

#[test]
fn an_alerts_title_is_never_that_of_a_links_preview() {
    let title = |attachment: Value| {
        let alert = json!({"ts": "1.000001", "bot_id": "B1", "text": "Disk full\nSee the runbook", "attachments": [attachment]});
        SlackMessage::parse(&"C1".into(), &alert).unwrap().title
    };
    assert_eq!(title(json!({"title": "Runbook", "from_url": "https://wiki.example/runbook"})), "Disk full");
    assert_eq!(title(json!({"title": "[FIRING:1] Disk"})), "[FIRING:1] Disk");
}
