//! A namespace of the cluster that `scripts/with-cluster` runs, in which real Codex reaches the scripted model.

use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use super::bot::Bot;
use super::model::{ScriptedModel, WAIT_TIMEOUT};

pub const AGENT_IMAGE: &str = "localhost/turnwatch-test-agent:test";
pub const BOT_IMAGE: &str = "localhost/turnwatch-test-bot:test";
/// Where pods reach the node, and so this process.
pub const NODE: &str = "10.88.0.1";
/// Selects the threads' pods and claims, of whichever bot.
pub const OF_THREADS: &str = "--selector=turnwatch.thread";

/// One test's namespace. Dropping it deletes it.
pub struct TestNamespace {
    pub name: String,
    pub model: ScriptedModel,
}

/// The folder of `scripts/with-cluster`. No test may go near a cluster that is not that one.
pub fn cluster_state() -> PathBuf {
    let state = PathBuf::from(std::env::var_os("ISOLATED_STATE").expect("run this through scripts/cluster-test"));
    assert_eq!(std::env::var_os("KUBECONFIG"), Some(state.join("kubeconfig").into()));
    state
}

impl TestNamespace {
    /// A namespace that enforces this pod security standard.
    pub async fn new(standard: &str) -> Self {
        cluster_state();
        let namespace = Self { name: format!("test-{:08x}", fastrand::u32(..)), model: ScriptedModel::start() };
        let labels = json!({ "pod-security.kubernetes.io/enforce": standard });
        let metadata = json!({ "name": namespace.name, "labels": labels });
        namespace.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })).await;

        let settings = format!(
            "model = 'scripted'\nmodel_provider = 'scripted'\nanalytics.enabled = false\nfeatures.plugins = false\n\
             check_for_update_on_startup = false\n\
             model_providers.scripted = {{ name = 'scripted', base_url = 'http://{NODE}:{}/v1', wire_api = 'responses' }}",
            open_to_pods(namespace.model.url()).await
        );
        namespace.kubectl(&["create", "configmap", "codex", &format!("--from-literal=config.toml={settings}")]).await;
        namespace.until("the default account", async || namespace.has(&["serviceaccount/default"]).await).await;
        namespace
    }

    /// The pod template that gives Codex its settings.
    pub fn pod_template(&self) -> Value {
        let agent = json!({ "name": "agent", "volumeMounts": [{ "name": "codex", "mountPath": "/etc/codex" }] });
        json!({ "spec": { "containers": [agent], "volumes": [{ "name": "codex", "configMap": { "name": "codex" } }] } })
    }

    /// Has a bot on the node run real Codex in pods of this namespace, through a kubeconfig.
    pub fn configure(&self, bot: &mut Bot) {
        std::fs::write(bot.path("pod.yaml"), self.pod_template().to_string()).unwrap();
        bot.unset("defaults", "workdir");
        bot.configure(&format!(
            "[agents.main]\nkind = 'codex'\ncommand = ['codex']\npermissions = 'full'\nruns_in = 'kubernetes'\n\
             kubernetes = {{ image = '{AGENT_IMAGE}', kubeconfig = {:?}, namespace = '{}', template = 'pod.yaml', \
             cpu_request = '10m', memory_request = '64Mi' }}",
            cluster_state().join("kubeconfig"),
            self.name
        ));
    }

    /// Runs `kubectl` or `helm` in this namespace.
    pub async fn output(&self, program: &str, arguments: &[&str], input: &str) -> Output {
        let mut command = Command::new(program);
        command.args(["--namespace", &self.name]).args(arguments).kill_on_drop(true);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        child.wait_with_output().await.unwrap()
    }

    /// The same for a command that must succeed. Gives what it prints.
    pub async fn run(&self, program: &str, arguments: &[&str], input: &str) -> String {
        let Output { status, stdout, stderr } = self.output(program, arguments, input).await;
        let stdout = String::from_utf8(stdout).unwrap();
        assert!(status.success(), "{program} {arguments:?}: {stdout}{}", String::from_utf8_lossy(&stderr));
        stdout.trim().to_owned()
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.run("kubectl", arguments, "").await
    }

    pub async fn apply(&self, object: Value) {
        self.run("kubectl", &["apply", "--filename=-"], &object.to_string()).await;
    }

    /// The names of the objects that `kubectl get` finds, each with its kind: `pod/a`.
    pub async fn names(&self, selection: &[&str]) -> Vec<String> {
        let names = self.kubectl(&[&["get", "--output=name", "--ignore-not-found"], selection].concat()).await;
        names.lines().map(str::to_owned).collect()
    }

    pub async fn has(&self, selection: &[&str]) -> bool {
        !self.names(selection).await.is_empty()
    }

    /// The uids of the threads' pods.
    pub async fn pod_uids(&self) -> Vec<String> {
        let uids = self.kubectl(&["get", "pods", OF_THREADS, "--output=jsonpath={..metadata.uid}"]).await;
        uids.split_whitespace().map(str::to_owned).collect()
    }

    pub async fn until_no_pod_is_left(&self) {
        self.until("the threads' pods to go", async || !self.has(&["pods", OF_THREADS]).await).await;
    }

    pub async fn until(&self, what: &str, is_so: impl AsyncFn() -> bool) {
        let deadline = tokio::time::Instant::now() + WAIT_TIMEOUT;
        while !is_so().await {
            assert!(tokio::time::Instant::now() < deadline, "waited in vain for {what}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl Drop for TestNamespace {
    fn drop(&mut self) {
        let kubectl = |arguments: &[&str]| {
            let output =
                std::process::Command::new("kubectl").args(["--namespace", &self.name]).args(arguments).output();
            String::from_utf8_lossy(&output.unwrap().stdout).into_owned()
        };
        if std::thread::panicking() {
            println!("--- Cluster\n{}", kubectl(&["get", "pods,pvc"]));
            println!("{}", kubectl(&["get", "events", "--field-selector=type=Warning,reason!=MissingClusterDNS"]));
            println!("--- Bots\n{}", kubectl(&["logs", "--selector=app.kubernetes.io/name=turnwatch", "--tail=100"]));
        }
        kubectl(&["delete", "namespace", &self.name, "--wait=false"]);
    }
}

/// Lets pods reach a server on loopback, at the same port of [`NODE`]. Gives that port.
pub async fn open_to_pods(url: &str) -> u16 {
    let port = url::Url::parse(url).unwrap().port().unwrap();
    let listener = TcpListener::bind((NODE, port)).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                tokio::io::copy_bidirectional(&mut pod, &mut server).await
            });
        }
    });
    port
}

/// Whether any process of the node, and so of any pod, has exactly this command line.
pub fn node_runs(command: &str) -> bool {
    process_on_node(command).is_some()
}

/// The id of such a process.
pub fn process_on_node(command: &str) -> Option<rustix::process::Pid> {
    let wanted = format!("{}\0", command.replace(' ', "\0"));
    std::fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let pid = rustix::process::Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        (std::fs::read(entry.path().join("cmdline")).ok()? == wanted.as_bytes()).then_some(pid)
    })
}
