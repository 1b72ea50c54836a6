//! The chart on a real cluster, with real Codex. `scripts/cluster-test` starts the cluster and runs these.
#![cfg(target_os = "linux")]

mod chart;
mod faults;
mod leftovers;
mod restarts;
mod work;

use serde_json::{Value, json};
use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::Options;

use crate::support::bot::Bot;
use crate::support::cluster::{AGENT_IMAGE, BOT_IMAGE, NODE, OF_THREADS, TestNamespace, open_to_pods};
use crate::support::model::{ModelStep, ScriptHandle};

/// What the bot hands to Codex as its key.
const AGENT_KEY: &str = "dummy-key-for-the-agent";
/// Passes one port of a pod's loopback on to the node, since the bot takes plain HTTP only on loopback.
const RELAY: &str = "const net = require('net'), [host, port] = process.argv.slice(1);
    process.on('SIGTERM', () => process.exit());
    net.createServer((bot) => require('stream').pipeline(bot, net.connect(port, host), bot, () => {})).listen(port, '127.0.0.1');";

/// One release of the chart, with a Slack of its own.
struct Release<'a> {
    bot: Bot,
    namespace: &'a TestNamespace,
    name: &'static str,
    values: Value,
}

impl<'a> Release<'a> {
    /// Installs the chart with the tests' values, and with `values` on top of those.
    async fn install(namespace: &'a TestNamespace, name: &'static str, values: Value) -> Self {
        let bot = Bot::new(Options::default()).await;
        let variables = [
            ("SLACK_BOT_TOKEN", bot.slack.bot_token()),
            ("SLACK_APP_TOKEN", bot.slack.app_token()),
            ("OPENAI_API_KEY", AGENT_KEY.to_owned()),
        ];
        let variables = serde_json::Map::from_iter(variables.map(|(name, value)| (name.to_owned(), value.into())));
        let metadata = json!({ "name": name });
        namespace
            .apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": variables }))
            .await;

        let port = open_to_pods(&bot.slack.api_url().to_string()).await;
        let relay = json!({
            "name": "relay",
            "image": BOT_IMAGE,
            "restartPolicy": "Always",
            "command": ["node", "-e", RELAY, NODE, port.to_string()],
            "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
        });
        let usual = json!({
            "image": BOT_IMAGE,
            "existingSecret": name,
            "extraInitContainers": [relay],
            "config": {
                "slack": { "api_url": bot.slack.api_url().to_string() },
                "access": { "users": [bot.ana.id, bot.ben.id] },
                "defaults": { "agent": "codex" },
                "agents": { "codex": { "permissions": "full", "pass_env": ["OPENAI_API_KEY"] } },
            },
            "agents": {
                "kubernetes": { "image": AGENT_IMAGE, "cpu_request": "10m", "memory_request": "64Mi" },
                "podTemplate": namespace.pod_template(),
            },
        });
        let mut release = Self { bot, namespace, name, values: usual };
        release.upgrade(values).await;
        release
    }

    /// Changes some values, and waits for the bot that has them.
    async fn upgrade(&mut self, values: Value) {
        merge(&mut self.values, values);
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/config/chart");
        let arguments = ["upgrade", "--install", self.name, chart, "--values=-"];
        self.replaced_by(self.namespace.run("helm", &arguments, &self.values.to_string())).await;
    }

    /// Does something that brings a new bot, and waits until that has connected.
    async fn replaced_by<T>(&self, action: impl Future<Output = T>) {
        let before = self.bot.slack.read(|workspace| workspace.sockets_opened());
        action.await;
        self.bot.until("a new bot", |workspace| (workspace.sockets_opened() > before).then_some(())).await;
        self.bot.slack.retry_now();
    }

    async fn roll_out(&self) {
        self.replaced_by(self.namespace.kubectl(&["rollout", "restart", &self.deployment()])).await;
    }

    fn deployment(&self) -> String {
        format!("deployment/{}", self.name)
    }

    /// Runs a command in the bot's container, and gives its output and whether it succeeded.
    async fn exec(&self, command: &[&str]) -> (String, bool) {
        let deployment = self.deployment();
        let arguments = [&["exec", &deployment, "--container=turnwatch", "--"], command].concat();
        let output = self.namespace.output("kubectl", &arguments, "").await;
        (String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), output.status.success())
    }

    /// Begins a thread in which the model takes these steps.
    fn ask(&self, steps: impl IntoIterator<Item = ModelStep>) -> (ThreadId, ScriptHandle) {
        let script = self.namespace.model.script(steps);
        (self.bot.ana.post(&self.bot.channel, &format!("@turnwatch {}", script.prompt())).thread(), script)
    }

    /// Begins a thread, and waits until its turn is held at the model. It answers "Came through." when released.
    async fn hold_turn(&self) -> (ThreadId, ScriptHandle) {
        let (thread, script) = self.ask([ModelStep::Pause, ModelStep::answer("Came through.")]);
        script.asked().await;
        self.bot.placeholder(&thread).await;
        (thread, script)
    }

    /// Checks that the thread still answers.
    async fn goes_on(&self, thread: &ThreadId) -> ScriptHandle {
        let script = self.namespace.model.answer("Still here.");
        self.bot.ana.reply(thread, &script.prompt());
        self.bot.says(thread, "Still here.").await;
        script
    }

    /// The thread's pod, as `kubectl` names it.
    async fn pod_of(&self, thread: &ThreadId) -> String {
        self.namespace.names(&["pods", &format!("{OF_THREADS}={thread}")]).await.pop().expect("the thread has a pod")
    }

    /// Uninstalls the chart, and makes the checks that end every test.
    async fn finish(self) {
        // The node gives out no log before it has reported that the container runs.
        let running = "--for=jsonpath={.status.phase}=Running";
        let pod = format!("--selector=app.kubernetes.io/instance={}", self.name);
        self.namespace.kubectl(&["wait", "pods", &pod, running, "--timeout=2m"]).await;
        let log = self.namespace.kubectl(&["logs", &self.deployment(), "--container=turnwatch"]).await;
        std::fs::write(self.bot.path("log"), log).unwrap();
        // The bot needs its role to delete its idle pods, so it goes first.
        self.namespace.kubectl(&["delete", &self.deployment(), "--cascade=foreground"]).await;
        self.namespace.run("helm", &["uninstall", self.name], "").await;
        self.bot.finish().await;
    }
}

/// Merges as Helm does: a null takes a key out.
fn merge(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            for (key, value) in more {
                if value.is_null() {
                    base.remove(&key);
                } else {
                    merge(base.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (base, more) => *base = more,
    }
}
