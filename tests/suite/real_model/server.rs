//! llama.cpp's server, with the model that `scripts/model-test` has fetched.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::gguf;
use crate::support::model::WAIT_TIMEOUT;

/// The size of the model's context, in tokens.
pub const CONTEXT: usize = 2048;
/// The most tokens of one answer.
pub const ANSWER_TOKENS: u64 = 120;

/// A server that keeps its port when it is killed and started again.
pub struct ModelServer {
    port: u16,
    process: Option<Child>,
}

fn target() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target")
}

impl ModelServer {
    pub async fn running() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { port, process: None };
        server.start().await;
        server
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub async fn start(&mut self) {
        let (folder, file) = (target().join("model"), target().join("model/model.gguf"));
        if !file.exists() {
            let [whole, quantised] = ["whole.gguf", "quantised.gguf"].map(|name| folder.join(name));
            fs::write(&whole, gguf::convert(&folder)).unwrap();
            // With eight bits for each weight, it writes several times as fast.
            let mut quantise = Command::new(target().join("llama/bin/llama-quantize"));
            assert!(quantise.args([&whole, &quantised]).arg("Q8_0").output().await.unwrap().status.success());
            fs::rename(quantised, &file).unwrap();
        }
        let options =
            format!("--port {} -c {CONTEXT} -np 1 -t 1 -n {ANSWER_TOKENS} --temp 0 --offline --no-webui", self.port);
        let mut command = Command::new(target().join("llama/bin/llama-server"));
        command.arg("-m").arg(file).args(options.split(' ')).env_clear().env("OMP_NUM_THREADS", "1").kill_on_drop(true);
        let log = fs::File::create(folder.join("server.log")).unwrap();
        self.process = Some(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap());
        self.until_idle().await;
    }

    pub async fn kill(&mut self) {
        self.process.take().expect("it is running").kill().await.unwrap();
    }

    pub async fn until_idle(&self) {
        self.until("be idle", |slot| slot["is_processing"] == false).await;
    }

    /// Waits until it is in the middle of writing an answer.
    pub async fn until_generating(&self) {
        self.until("generate", |slot| {
            let next = &slot["next_token"][0];
            slot["is_processing"] == true && next["has_next_token"] == true && next["n_decoded"].as_u64() > Some(2)
        })
        .await;
    }

    /// How many tokens it has written of its latest answer.
    pub async fn tokens_written(&self) -> u64 {
        self.slot().await.unwrap()["next_token"][0]["n_decoded"].as_u64().unwrap()
    }

    async fn until(&self, what: &str, is_wanted: impl Fn(&Value) -> bool) {
        let waiting = async {
            while !self.slot().await.as_ref().is_some_and(&is_wanted) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(WAIT_TIMEOUT, waiting).await.unwrap_or_else(|_| panic!("the model does not {what}"));
    }

    /// What the server says of the one request that it can work on.
    async fn slot(&self) -> Option<Value> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.ok()?;
        stream.write_all(b"GET /slots HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await.ok()?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await.ok()?;
        serde_json::from_str::<Value>(response.split_once("\r\n\r\n")?.1).ok()?.get(0).cloned()
    }
}
