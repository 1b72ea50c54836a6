//! The three steps of an upload.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Arguments, ErrorCode, MethodResult};
use crate::demo::slack::{ChatContent, SharedFile, SlackWorkspace};

/// A file whose upload has begun.
pub(in crate::demo::slack) struct PendingUpload {
    file: SharedFile,
    /// The length that was announced.
    length: usize,
}

pub(super) fn begin(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let length = arguments.parse("length")?.filter(|length| *length > 0).ok_or("invalid_arguments")?;
    let file = SharedFile::new(arguments.required("filename")?, "application/octet-stream", []);
    let answer = json!({"file_id": file.id, "upload_url": format!("{}/upload/{}", workspace.origin(), file.id)});
    workspace.uploads.insert(file.id.clone(), PendingUpload { file, length });
    Ok(answer)
}

impl SlackWorkspace {
    pub(in crate::demo::slack) fn receive_upload(&mut self, id: &str, bytes: Vec<u8>) -> Result<(), ErrorCode> {
        let upload = self.uploads.get_mut(id).ok_or("file_not_found")?;
        if bytes.len() != upload.length {
            return Err("length_mismatch");
        }
        upload.file.bytes = bytes;
        Ok(())
    }
}

pub(super) fn complete(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    let channel = arguments.writable("channel_id", workspace)?;
    let root = arguments.parse("thread_ts")?;
    let listed: Vec<Value> = serde_json::from_str(arguments.required("files")?).map_err(|_| "invalid_arguments")?;
    let mut files = Vec::new();
    for entry in &listed {
        let upload = entry["id"].as_str().and_then(|id| workspace.uploads.remove(id));
        files.push(Arc::new(upload.filter(|upload| !upload.file.bytes.is_empty()).ok_or("file_not_found")?.file));
    }
    workspace.files.extend(files.iter().map(|file| (file.id.clone(), file.clone())));
    let answer = json!({"files": files.iter().map(|file| file.json(workspace)).collect::<Value>()});
    let text = arguments.get("initial_comment").unwrap_or_default().into();
    let mut message = workspace.bot_message(&channel, root, ChatContent { text, ..ChatContent::default() });
    message.files = files;
    workspace.add(message);
    Ok(answer)
}

pub(super) fn info(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    Ok(json!({"file": workspace.file(arguments.required("file")?).ok_or("file_not_found")?.json(workspace)}))
}

pub(super) fn delete(workspace: &mut SlackWorkspace, arguments: &Arguments) -> MethodResult {
    workspace.files.remove(arguments.required("file")?).map(|_| json!({})).ok_or("file_not_found")
}
