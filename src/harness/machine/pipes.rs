//! The connection to an agent that speaks in JSON lines on its stdin and stdout.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;

use super::{AgentConnection, Machine, PreparedPrompt, Received, drive, images};
use crate::conversation::agent::{AgentExit, Prompt};
use crate::harness::Link;
use crate::harness::lines::{JsonLines, Line, StreamedFile};
use crate::process::{Handle, Program, Site};

/// How many images of earlier prompts are remembered. Those of a prompt that is dropped are never sent.
const MAX_UNSENT_IMAGES: usize = 100;

/// How an agent gets the images of a prompt.
pub enum ImageDelivery {
    /// The frame holds each image in base64.
    Inline,
    /// The frame names each file, and the agent opens it.
    ByPath,
}

/// Runs `program` under `machine` until it exits or the instructions end. `title` is what the thread calls it.
pub async fn drive_over_pipes(
    title: &str,
    program: Program,
    image_delivery: ImageDelivery,
    site: Site,
    link: Link,
    machine: impl Machine<Incoming = Value, Outgoing = Value>,
) -> AgentExit {
    let lines = match JsonLines::spawn(title, &site, program) {
        Ok(lines) => lines,
        Err(cause) => return AgentExit::Failed(cause),
    };
    let connection = PipeConnection { lines, site: site.clone(), image_delivery, unsent_images: Vec::new() };
    drive(connection, site, link, machine).await
}

/// A running agent on pipes.
struct PipeConnection {
    lines: JsonLines,
    site: Site,
    image_delivery: ImageDelivery,
    /// The images of the prompts that the machine has not sent yet.
    unsent_images: Vec<StreamedFile>,
}

impl AgentConnection for PipeConnection {
    type Incoming = Value;
    type Outgoing = Value;

    const PROCESS_AGE_SLACK: Duration = Duration::from_millis(100);

    fn process(&self) -> Option<&Handle> {
        Some(self.lines.handle())
    }

    async fn prepare(&mut self, prompt: Prompt, link: &Link) -> PreparedPrompt {
        match self.image_delivery {
            ImageDelivery::ByPath => PreparedPrompt::with_paths(prompt),
            ImageDelivery::Inline => {
                let excess = self.unsent_images.len().saturating_sub(MAX_UNSENT_IMAGES);
                self.unsent_images.drain(..excess);
                // Boxed, since few prompts have images, and the driver's future would always hold this one.
                Box::pin(images::inline(prompt, &self.site, link, &mut self.unsent_images)).await
            }
        }
    }

    async fn send(&mut self, frame: Value) -> Result<Option<Value>, AgentExit> {
        self.lines.send_with(&frame, &mut self.unsent_images);
        Ok(None)
    }

    async fn receive(&mut self) -> Result<Received<Value>, AgentExit> {
        match self.lines.next().await.map_err(AgentExit::Failed)? {
            Line::Frame(frame) => Ok(Received::Incoming(frame)),
            Line::Warning(warning) => Ok(Received::Warning(warning)),
        }
    }

    async fn write_only(&mut self) -> Infallible {
        self.lines.write_only().await
    }

    async fn close(self) {
        self.lines.close().await;
    }
}
