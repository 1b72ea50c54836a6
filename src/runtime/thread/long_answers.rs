//! Keeps long answers out of commits, where they would delay every other thread.

use std::io;

use tracing::warn;

use crate::conversation::notice::Notice;
use crate::conversation::{ThreadId, Write};
use crate::redact::Redactor;
use crate::slack::{Slack, causes};
use crate::store::spool::{PIECE_BYTES, Spool};

/// A larger answer is kept out of its commit.
const MAX_COMMITTED_ANSWER_BYTES: usize = PIECE_BYTES;

/// Moves the text of each long answer to the spool. If that fails, the answer keeps its beginning and says so.
pub async fn spool_long_answers(spool: &Spool, slack: &Slack, thread: &ThreadId, writes: &mut [Write]) {
    for write in writes {
        let Write::Show { post, notice } = write else { continue };
        let Notice::Answer { text, footer } = notice else { continue };
        if text.len() <= MAX_COMMITTED_ANSWER_BYTES {
            continue;
        }
        let spooling = async {
            let content = spool.receive(text.as_bytes(), slack.redactor()).await?;
            spool.keep(content, thread, *post).await
        };
        match Box::pin(spooling).await {
            Ok(spooled) => *notice = Notice::LongAnswer { text: spooled, footer: footer.take() },
            Err(error) => {
                warn!("an answer of {} bytes is cut short: {error}", text.len());
                *text = cut_short(text, &slack.redactor(), &error);
            }
        }
    }
}

/// The redacted beginning of an answer, under a warning that the rest is lost.
fn cut_short(answer: &str, redactor: &Redactor, error: &io::Error) -> String {
    let redacted = redactor.text(&answer[..answer.floor_char_boundary(MAX_COMMITTED_ANSWER_BYTES)]);
    // Half a secret would not be recognised, so this cuts well before the end of what has been redacted.
    let kept = &redacted[..redacted.floor_char_boundary(redacted.len() / 2)];
    format!("{}\n\n{kept}", causes::answer_cut_short(error))
}
