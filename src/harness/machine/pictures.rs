//! Saves an image that the agent sent inline as a file where the agent runs, from which it is uploaded.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::conversation::agent::Event;
use crate::harness::off_thread;
use crate::process::Site;

const MAX_MIB: usize = 20;
/// How many pictures one run may send inline. The files' names go round after as many, which bounds the disk too.
pub const MAX_INLINE_PICTURES: usize = 20;
const SAVE_TIMEOUT: Duration = Duration::from_secs(30);

/// An image that the agent sent inside a frame.
#[derive(Debug, PartialEq)]
pub struct InlinePicture {
    pub media_type: String,
    pub base64: String,
}

/// Saves a picture. Gives the [`Event::Picture`], or a warning that says why there is none.
///
/// `number` counts the process's pictures.
pub async fn save(site: Site, picture: InlinePicture, number: usize) -> Event {
    let extension = match picture.media_type.as_str() {
        "image/jpeg" => "jpg",
        "image/gif" => "gif",
        "image/webp" => "webp",
        "image/svg+xml" => "svg",
        _ => "png",
    };
    let path = site.state_folder().join(format!("pictures/image-{}.{extension}", number % MAX_INLINE_PICTURES + 1));
    let saving = async {
        if picture.base64.len() / 4 * 3 > MAX_MIB << 20 {
            return Err(format!("it is larger than {MAX_MIB} MiB"));
        }
        let bytes = off_thread(move || decode(picture.base64)).await?;
        site.write(&path, bytes).await.map_err(|error| error.to_string())
    };
    match tokio::time::timeout(SAVE_TIMEOUT, saving).await.unwrap_or_else(|_| Err("saving it took too long".into())) {
        Ok(()) => Event::Picture(path),
        Err(cause) => Event::Warning(format!("An image from the agent can't be shown: {cause}.")),
    }
}

fn decode(base64: String) -> Result<Vec<u8>, String> {
    let mut base64 = base64.into_bytes();
    base64.retain(|byte| !byte.is_ascii_whitespace());
    BASE64_STANDARD.decode(base64).map_err(|_| "its data is not valid base64".to_owned())
}
