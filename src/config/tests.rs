use std::time::Duration;

use secrecy::ExposeSecret;

use super::load::bindings::{BINDINGS, Binding};
use super::load::{keys, text};
use super::*;

const LEAST: &str = "[access]\nusers = [\"U1\"]\n[agents.codex]\n";
const BOT: &str = "xoxb-1-2-exampleBot";
const APP: &str = "xapp-1-A1-2-exampleApp";

fn variables(pairs: &[(&str, &str)]) -> Variables {
    let pairs = [("HOME", "/home/bot")].iter().chain(pairs).map(|(name, value)| (name.to_string(), value.to_string()));
    Variables::new(Environment(pairs.collect()), Path::new("/here"))
}

fn load(text: &str, pairs: &[(&str, &str)]) -> Result<Config> {
    Config::from_toml(text, Path::new("/etc/bot"), variables(pairs).environment)
}

fn with(more: &str) -> Config {
    load(&format!("{LEAST}{more}"), &[]).unwrap()
}

fn dotenv(text: &str) -> Result<Variables> {
    let mut variables = variables(&[("SET", "outside")]);
    variables.add_file(text, "/etc/bot/.env".into()).map(|()| variables)
}

#[test]
fn the_example_loads_also_with_every_setting_uncommented() {
    let example = include_str!("../../config/turnwatch.example.toml");
    assert_eq!(load(example, &[]).unwrap().agents.len(), 1);

    let setting = regex::Regex::new(r"(?m)^# (\[|\w+ = )").unwrap();
    let config = load(&setting.replace_all(example, "$1"), &[]).unwrap();
    assert_eq!(config.agents.keys().collect::<Vec<_>>(), ["boxed", "claude", "clustered", "main", "python"]);
    assert!(
        matches!(&config.agents["boxed"].runs_in, RunsIn::Container(c) if (c.memory, c.millicores) == (Some(4 << 30), Some(2000)))
    );
    let AgentKind::Terminal(ProfileConfig::Generic(python)) = &config.agents["python"].kind else {
        panic!("not generic")
    };
    assert_eq!(python.interrupt_keys, ["\x03"]);
}

#[test]
fn variables_alone_are_enough() {
    let pairs = [
        ("TURNWATCH_USERS", "\"U1, <@U2|ben>\""),
        ("TURNWATCH_AGENT", "opencode"),
        ("TURNWATCH_REPO", "./app"),
        ("TURNWATCH_AGENT_USER", "agent"),
        ("TURNWATCH_LISTEN", ":8080"),
        ("TURNWATCH_MODEL", ""),
    ];
    let config = Inputs { file: None, variables: variables(&pairs) }.config().unwrap();
    assert_eq!(config.defaults.access.users, ["U1", "U2"]);
    assert!(matches!(config.defaults.folder, Folder::Clone(repository) if repository.source == "/here/app"));
    assert_eq!(config.agents["opencode"].command, ["opencode", "acp"]);
    assert_eq!(config.agents["opencode"].runs_in, RunsIn::Local { user: Some("agent".into()) });
    assert_eq!(config.listen, "0.0.0.0:8080".parse().ok());
}

#[test]
fn the_file_overrules_a_variable_and_that_is_noticed() {
    let file = Some(ConfigFile {
        path: "/t.toml".into(),
        text: format!("{LEAST}[defaults]\nworkdir = '~/w'\n[log]\nlevel = 'warn'"),
    });
    let pairs =
        [("TURNWATCH_REPO", "/r"), ("TURNWATCH_USER", "U2"), ("TURNWATCH_LOG", "debug"), ("TURNWATCH_PORT", "1")];
    let inputs = Inputs { file, variables: variables(&pairs) };
    let config = inputs.config().unwrap();
    assert_eq!(config.defaults.folder, Folder::Shared("/home/bot/w".into()));
    assert_eq!(config.log.level, tracing::Level::DEBUG);
    assert_eq!(
        inputs.variables_without_effect(),
        [
            "TURNWATCH_REPO has no effect, because the config file sets it under [defaults].",
            "TURNWATCH_USER means nothing. Did you mean TURNWATCH_USERS?"
        ]
    );
}

#[test]
fn a_channel_overrides_only_what_it_names() {
    let text = "
        access = { users = ['U1'], groups = ['S1'], approvers = ['U9'] }
        defaults = { agent = 'codex', repo = 'git@h:a.git', base = 'dev', setup = 'make', model = 'm' }
        channels.C1 = { base = 'next', follow_ups = 'queue' }
        channels.C2 = { agent = 'claude', repo = 'https://h/b', users = ['U2'] }";
    let config = load(text, &[]).unwrap();
    let repository = |source: &str, base: Option<&str>, setup: Option<&str>| {
        Folder::Clone(Repository {
            base: base.map(Into::into),
            setup: setup.map(Into::into),
            ..Repository::new(source)
        })
    };

    let first = config.channel("C1");
    assert_eq!(first.folder, repository("git@h:a.git", Some("next"), Some("make")));
    assert_eq!((first.follow_ups, first.model.as_deref()), (FollowUps::Queue, Some("m")));
    assert_eq!(first.access.groups, ["S1"]);

    let second = config.channel("C2");
    assert_eq!(second.folder, repository("https://h/b", None, None));
    assert_eq!((&second.agents[..], &second.model), (&["claude".to_owned()][..], &None));
    assert_eq!((&second.access.users[..], second.access.groups.len()), (&["U2".to_owned()][..], 0));
    assert_eq!(second.access.approvers, Some(vec!["U9".into()]));
}

#[test]
fn values_may_be_written_in_several_ways() {
    let config = with(
        "command = \"./bin/codex -c 'a b'\"\nenv = { N = 1, H = '~/h' }
        [limits]\nagents = '4'\nidle = '1.5h'\nquiet = '5M'\nshutdown = 0\nfile_bytes = '1.5mb'
        [slack]\nstop_command = 'halt'\nstop_reactions = ['⏹️', ':skull:', 'hand::skin-tone-2']",
    );
    let agent = &config.agents["codex"];
    assert_eq!(agent.command, ["/etc/bot/bin/codex", "-c", "a b"]);
    assert_eq!((&*agent.env["N"], &*agent.env["H"]), ("1", "/home/bot/h"));
    let limits = config.limits;
    assert_eq!((limits.agents, limits.file_bytes), (4, 3 << 19));
    assert_eq!([limits.idle, limits.quiet, limits.shutdown], [90, 5, 0].map(Duration::from_mins));
    assert_eq!(config.slack.stop_command, "/halt");
    assert_eq!(config.slack.stop_reactions, ["black_square_for_stop", "stop_button", "skull", "hand", "raised_hand"]);
}

#[test]
fn each_bot_has_workspaces_of_its_own_outside_its_database_folder() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["one", "two"] {
        let storage = with(&format!("[storage]\ndir = '{}/{name}/'", folder.path().display())).storage;
        assert_eq!(storage.workspaces, folder.path().join(format!("{name}-workspaces")));
    }
}

#[test]
fn each_limit_of_a_container_can_be_turned_off() {
    let limits = |settings: &str| {
        let config = with(&format!("runs_in = 'container'\ncontainer = {{ image = 'agent', {settings} }}"));
        let RunsIn::Container(container) = &config.agents["codex"].runs_in else { panic!("not in a container") };
        (container.memory, container.millicores, container.processes)
    };
    for off in ["'off'", "'Off'", "false", "'no'", "'none'", "'unlimited'", "0", "0.0"] {
        assert_eq!(limits(&format!("cpus = {off}")), (Some(4 << 30), None, Some(1024)));
        assert_eq!(limits(&format!("memory = {off}, cpus = 0.5, processes = {off}")), (None, Some(500), None));
    }
}

#[test]
fn a_mistake_is_named_with_its_file_line_and_key() {
    for (more, expected) in [
        ("permisions = 'ask'", "4: agents.codex.permisions: unknown key. Did you mean `permissions`?"),
        ("permissions = 'edit'", "4: agents.codex.permissions: \"edit\" is not known here. Did you mean `edits`?"),
        ("workdir = '/w'", "4: agents.codex.workdir: unknown key. `workdir` belongs under [defaults]."),
        ("[limit]", "4: limit: unknown section. Did you mean `limits`?"),
        ("[limits]\nidle = 15", "5: limits.idle: this duration has no unit. Write \"15s\", \"15m\""),
        ("[limits]\nidle = 15m", "5: idle: "),
        ("[limits]\nagents = 0", "5: limits.agents: \"0\" is not a whole number from 1"),
        ("[limits]\nfile_bytes = 50", "5: limits.file_bytes: 50 bytes is too little"),
        ("[storage]\nretention = '1d'", "5: storage.retention: this must be at least 7days"),
        ("[slack]\napi_url = 'http://localhost.example.com/api'", "5: slack.api_url: http:// would send the tokens"),
        ("[defaults]\nagent = 'codx'", "5: defaults.agent: \"codx\" is not an agent that is built in"),
        ("[defaults]\nworkdir = '/w'\nrepo = '/r'", "6: defaults.repo: workdir is set too"),
        ("[defaults]\nbase = 'main'", "5: defaults.base: this is about a thread's clone"),
        ("[channels.general]", "4: channels.general: \"general\" is not a channel id"),
        ("[channels.C1]\nusers = [\n'U1',\n'@ana']", "7: channels.C1.users: \"@ana\" is not a member id"),
        ("pass_env = ['SLACK_BOT_TOKEN']", "4: agents.codex.pass_env: agents never get SLACK_BOT_TOKEN"),
        ("[repos.app]\nbase = 'main'", "4: repos.app: a repository needs a url"),
        (
            "[defaults]\nrepos = ['ap']\n[repos.app]\nurl = '/r'",
            "5: defaults.repos: \"ap\" is not the name of a [repos",
        ),
        ("[people.ana]\nname = 'Ana'", "4: people.ana: \"ana\" is not a member id"),
        ("[budgets.a]\nper = 'persons'", "5: budgets.a.per: \"persons\" is not known here. Did you mean `person`?"),
        ("[budgets.a]\nper = 'all'\nusd = 5", "4: budgets.a: add period"),
        ("[budgets.a]\nper = 'run'", "4: budgets.a: add a limit"),
        ("[budgets.a]\nper = 'run'\nusd = '1,5'", "6: budgets.a.usd: \"1,5\" is not an amount of dollars"),
        ("[prices.big]\ninput = 3", "4: prices.big: a price needs input and output"),
        ("[usage]\ntimezone = 'Berlin'", "5: usage.timezone: "),
        ("[triggers.a]\nprompt = 'Look.'\nmatch = '(FIRING'", "6: triggers.a.match: "),
        ("[triggers.a]\nfrom = ['Grafana']", "5: triggers.a.from: \"Grafana\" is not "),
        ("[triggers.a]\nchannel = 'C1'\nowner = 'U1'\nprompt = 'Look.'", "4: triggers.a: add the ids of the apps"),
        ("[schedules.a]\nprompt = 'Look.'\ncron = '61 * * * *'", "6: schedules.a.cron: "),
        ("[schedules.a]\ncron = '0 0 30 2 *'", "5: schedules.a.cron: "),
        ("[schedules.a]\ncron = '0 9 * * *'\ntimezone = 'Mars/Olympus'", "6: schedules.a.timezone: "),
        ("[people.U1]\nname = 'Ana'", "4: people.U1: a person needs both"),
        ("[forges.a]\nkind = 'gitlab'\nurl = 'https://h'", "4: forges.a: give token_env"),
        ("[forges.a]\nurl = 'http://git.example'", "5: forges.a.url: http:// would send"),
        (
            "[forges.a]\ntoken_env = 'ghp_aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa'",
            "5: forges.a.token_env: this takes the name",
        ),
        (
            "pass_env = ['GH_TOKEN']\n[forges.a]\nkind = 'github'\nurl = 'https://h'\ntoken_env = 'GH_TOKEN'",
            "5: forges.a: agents never get a forge's token",
        ),
        ("runs_in = 'container'", "3: agents.codex.container: add image"),
        ("runs_in = 'kubernetes'", "3: agents.codex.kubernetes: add image"),
        ("kubernetes.image = 'a'", "4: agents.codex.kubernetes: this is only for runs_in = \"kubernetes\""),
        ("kubernetes.namespce = 'a'", "4: agents.codex.kubernetes.namespce: unknown key. Did you mean `namespace`?"),
        (
            "runs_in = 'kubernetes'\nkubernetes.namespace = 'A b'",
            "5: agents.codex.kubernetes.namespace: \"A b\" is not",
        ),
        (
            "runs_in = 'kubernetes'\nkubernetes.cpu_limit = '2Gi'",
            "5: agents.codex.kubernetes.cpu_limit: \"2Gi\" is not",
        ),
        (
            "runs_in = 'kubernetes'\nkubernetes = { image = 'a', memory_request = '2Gi', memory_limit = '1Gi' }",
            "5: agents.codex.kubernetes: memory_request is more than memory_limit",
        ),
        (
            "runs_in = 'container'\ncontainer = { image = 'agent', cpus = -1 }",
            "5: agents.codex.container.cpus: \"-1\" is not a number of cores from 0.01 to 1024. For no limit, write \"off\".",
        ),
        (
            "kind = 'terminal'\ncommand = 'sh'\nready = '('",
            "6: agents.codex.ready: this is not a regular expression: unclosed group",
        ),
    ] {
        let error = load(&format!("{LEAST}{more}"), &[]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("/etc/bot/turnwatch.toml:{expected}")), "{error}");
    }
}

#[test]
fn a_repository_is_served_by_the_forge_whose_url_begins_its_own() {
    let forge = |name, url| format!("forges.{name} = {{ kind = 'github', url = '{url}', token_env = 'T' }}\n");
    let forges = forge("all", "https://git.example") + &forge("team", "https://git.example/Team/");
    for (url, expected) in [
        ("https://git.example/team/app.git", Some("team")),
        ("https://git.example/teammate/app", Some("all")),
        ("https://git.example.evil.example/team/app", None),
        ("git@git.example:team/app.git", None),
    ] {
        let config = load(&format!("{forges}defaults.repo = '{url}'\n{LEAST}"), &[]).unwrap();
        assert_eq!(config.defaults.folder.repository().unwrap().forge.as_deref(), expected, "{url}");
    }
}

#[test]
fn a_pods_defaults_give_way_to_what_is_written() {
    for (keys, expected) in [
        ("", (500, None, 1 << 30, 4 << 30)),
        ("cpu_limit = '250m'\nmemory_limit = '512Mi'", (250, Some(250), 512 << 20, 512 << 20)),
        ("cpu_request = 1.5\nmemory_request = '8 GiB'", (1500, None, 8 << 30, 8 << 30)),
    ] {
        let text = format!("{LEAST}runs_in = 'Kubernetes'\n[agents.codex.kubernetes]\nimage = 'a'\n{keys}");
        // The image sets this variable for agents beside the bot.
        let config = load(&text, &[("TURNWATCH_AGENT_USER", "agent")]).unwrap();
        let RunsIn::Kubernetes(pod) = &config.agents["codex"].runs_in else { panic!("it runs elsewhere") };
        assert_eq!((pod.cpu_request, pod.cpu_limit, pod.memory_request, pod.memory_limit), expected);
    }
}

#[test]
fn a_pods_workdir_is_not_on_the_threads_own_claim() {
    for (workdir, is_refused) in [("/thread/app", true), ("/threads", false)] {
        let text = format!("defaults.workdir = '{workdir}'\n{LEAST}runs_in = 'kubernetes'\nkubernetes.image = 'a'");
        let problem = load(&text, &[]).err().map(|error| error.problem);
        assert_eq!(problem.is_some(), is_refused, "{problem:?}");
        assert!(problem.is_none_or(|problem| problem.contains("would be on each thread's own claim")));
    }
}

#[test]
fn no_agent_runs_beside_a_bot_that_has_its_pods_token() {
    let in_pod = &[("KUBERNETES_SERVICE_HOST", "10.0.0.1")][..];
    for (more, variables, is_refused) in [
        ("[agents.claude]", &[][..], true),
        ("[agents.claude]\nuser = 'agent'", in_pod, true),
        ("[channels.C1]\nagent = 'claude'", in_pod, true),
        ("kubernetes.kubeconfig = '/k'\n[agents.claude]", in_pod, true),
        ("kubernetes.kubeconfig = '/k'\n[agents.claude]", &[], false),
        ("", in_pod, false),
    ] {
        let text = format!("defaults.agent = 'codex'\n{LEAST}runs_in = 'kubernetes'\nkubernetes.image = 'a'\n{more}");
        let problem = load(&text, variables).err().map(|error| error.problem);
        assert_eq!(problem.is_some(), is_refused, "{more}: {problem:?}");
        assert!(problem.is_none_or(|problem| problem.starts_with("claude would run beside the bot")));
    }
}

#[test]
fn with_nobody_listed_it_says_what_to_add() {
    for text in ["[agents.codex]", "access.users = []\n[agents.codex]"] {
        assert!(load(text, &[]).unwrap_err().problem.contains("Add users = ["));
    }
}

#[test]
fn no_message_repeats_a_secret() {
    for secret in [BOT, "sk-example-0123456789abcdef"] {
        for mistake in [
            "env = { KEY = \"@ }",
            "env = { KEY = @ }",
            "env = \"@\"",
            "kind = \"@\"",
            "pass_env = [\"@\"]",
            "@ = 1",
            "@",
            "[slack]\nbot_token = \"@\"",
            "[slack]\napi_url = \"https://me:@/\"",
            "[limits]\nidle = \"@\"",
        ] {
            let error = load(&format!("{LEAST}{}", mistake.replace('@', secret)), &[]).unwrap_err();
            assert!(!format!("{error} {error:?}").contains(secret), "{error}");
        }
        for mistake in ["@", "KEY=\"@", "KEY @", "@=1"] {
            let error = dotenv(&mistake.replace('@', secret)).err().unwrap();
            assert!(error.location == "/etc/bot/.env:1" && !error.problem.contains(secret), "{error}");
        }
    }
}

#[test]
fn secrets_are_told_from_harmless_values() {
    let text = format!(
        "{LEAST}env = {{ MY_API_KEY = 'key-of-the-agent', MAX_THINKING_TOKENS = '1000000000000' }}
        [redact]\nvalues = ['hush']\nvariables = ['PLAIN']
        [defaults]\nrepo = 'https://me:in-the-url@git.example.com/a'"
    );
    let pairs = [
        ("SLACK_BOT_TOKEN", BOT),
        ("COPY", BOT),
        ("PGPASSWORD", "Tr0ub4dor"),
        ("PLAIN", "named"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-1/agent.1"),
        ("GIT_CONFIG_KEY_0", "credential.helper"),
        ("GIT_AUTHOR_NAME", "Some Body"),
    ];
    let config = load(&text, &pairs).unwrap();
    let secrets: Vec<_> = config.secrets.iter().map(ExposeSecret::expose_secret).collect();
    assert_eq!(secrets, ["Tr0ub4dor", "hush", "in-the-url", "key-of-the-agent", "named", BOT]);
    assert!(!config.environment.0.values().any(|value| value == BOT));
}

#[test]
fn a_dotenv_file_reads_as_people_write_it() {
    let text = "\n# note\nexport A=1\n B = two words # note\nC=\"a \\\"b\\\"\\n#c\" # note\nD='$x\ny'\n\
        E=a#b$c\nSET=inside\nA=2";
    let variables = dotenv(text).unwrap();
    let values = ["A", "B", "C", "D", "E", "SET"].map(|name| variables.get(name).unwrap());
    assert_eq!(values, ["2", "two words", "a \"b\"\n#c", "$x\ny", "a#b$c", "outside"]);
}

#[test]
fn a_file_reads_the_same_in_any_unicode_encoding() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| text::read(file.path())).unwrap();
    for text in ["a = 'é'\r\n", "\u{feff}a = 'é'\r\n"] {
        assert_eq!(read(text.as_bytes()).unwrap(), "a = 'é'\n");
        for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(read(&text.encode_utf16().flat_map(bytes_of).collect::<Vec<_>>()).unwrap(), "a = 'é'\n");
        }
    }
    let error = read(b"# caf\xe9\na = 'caf\xe9'").unwrap_err();
    assert!(error.location.ends_with(":2") && error.problem.contains("UTF-8"), "{error}");
}

#[test]
fn tokens_are_tidied_and_may_come_from_files() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{APP}\r\n")).unwrap();
    let pairs =
        [("SLACK_BOT_TOKEN", &*format!(" '{BOT}' \r")), ("SLACK_APP_TOKEN_FILE", file.path().to_str().unwrap())];
    let tokens = SlackTokens::read(&variables(&pairs)).unwrap();
    assert_eq!((tokens.bot.expose_secret(), tokens.app.expose_secret()), (BOT, APP));
}

#[test]
fn a_wrong_token_is_named_but_not_shown() {
    for (bot, app, expected) in [
        (APP, BOT, "the two tokens are swapped"),
        (BOT, BOT, "SLACK_APP_TOKEN: this is the bot token"),
        ("xoxp-1-example", APP, "SLACK_BOT_TOKEN: this is a user token"),
        ("xoxb-1 example", APP, "SLACK_BOT_TOKEN: this has a space"),
        ("xoxb-...", APP, "SLACK_BOT_TOKEN: this is only the start"),
        ("", "", "SLACK_BOT_TOKEN and SLACK_APP_TOKEN: not set"),
        (BOT, "", "SLACK_APP_TOKEN: not set"),
    ] {
        let error = SlackTokens::read(&variables(&[("SLACK_BOT_TOKEN", bot), ("SLACK_APP_TOKEN", app)]))
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected) && !error.contains("example"), "{error}");
    }
}

#[test]
fn every_section_has_keys_and_every_variable_stands_for_one() {
    let sections = keys::sections();
    assert!(sections.iter().all(|(_, keys)| !keys.is_empty()));
    for Binding { variable, header, key } in BINDINGS {
        assert!(sections.iter().any(|(known, keys)| known == header && keys.contains(key)), "{variable}");
    }
}

/// A field that serde reads without one of our visitors would fail this, since serde's errors quote the value.
#[test]
fn no_key_repeats_a_secret_that_is_written_in_the_wrong_shape() {
    for (header, keys) in keys::sections() {
        let header = header.replace("ID", "C1").replace("NAME", "other");
        for key in keys {
            for shape in ["'@'", "['@']", "[['@']]", "{ a = '@' }", "{ a = ['@'] }", "[{ a = '@' }]"] {
                let generic =
                    if header == "agents.other" { "kind = 'terminal'\ncommand = 'sh'\nready = '>'" } else { "" };
                let others = generic.lines().filter(|line| !line.starts_with(key)).collect::<Vec<_>>().join("\n");
                let text = format!("[{header}]\n{others}\n{key} = {}", shape.replace('@', BOT));
                if let Err(error) = load(&text, &[("TURNWATCH_USERS", "U1"), ("TURNWATCH_AGENT", "codex")]) {
                    assert!(!error.to_string().contains(BOT), "{error}");
                }
            }
        }
    }
}

#[test]
fn the_manual_has_every_key_and_variable() {
    let manual = include_str!("../../docs/configuration.md");
    for (header, keys) in keys::sections() {
        let (_, part) = manual.split_once(&format!("## `[{header}]`")).unwrap_or_else(|| panic!("no [{header}]"));
        let part = part.split("\n## ").next().unwrap();
        // A channel's keys are those of other sections, and are described there.
        if header == keys::CHANNEL {
            continue;
        }
        for key in keys {
            assert!(part.contains(&format!("\n| `{key}` |")), "no {key} under [{header}]");
        }
    }
    for Binding { variable, key, .. } in BINDINGS {
        assert!(manual.contains(&format!("| `{key}` | `{variable}` |")), "no {variable}");
    }
}
