//! Credits an agent's commits to whoever asked for the turn, and links them to their thread.
//!
//! An agent's environment can't change while it runs. So it names a config file in the state folder, which git reads at
//! each command, and which the host rewrites before a turn.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::git::Git;
use super::tools::path_argument;
use super::{Error, Workspace};
use crate::config::GitIdentity;
use crate::process::Site;

/// The key of the trailer that links a commit to its thread.
pub const TRAILER: &str = "Slack-Thread";

const HOOK: &str = include_str!("hook.sh");
/// The hooks that git runs in a working copy.
const HOOK_NAMES: [&str; 17] = [
    "applypatch-msg",
    "commit-msg",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-index-change",
    "post-merge",
    "post-rewrite",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "prepare-commit-msg",
    "reference-transaction",
    "sendemail-validate",
];

impl Workspace {
    /// The site for the agent itself. If crediting can't be set up, the bot stays the author of every commit.
    pub async fn agent_site(&self, thread_link: Option<&str>) -> Site {
        let config = match self.install_credit(thread_link).await {
            Ok(config) => config,
            Err(error) => {
                tracing::warn!(%error, "commits will be credited to the bot alone");
                return self.site.clone();
            }
        };
        self.site.with_environment(|environment| {
            environment.retain(|name, _| !matches!(name.as_str(), "GIT_AUTHOR_NAME" | "GIT_AUTHOR_EMAIL"));
            // Some agents drop every variable with KEY in its name, which rules out `GIT_CONFIG_KEY_0`.
            let include = format!("'include.path={}'", path_argument(&config).replace('\'', r"'\''"));
            let parameters = environment.entry("GIT_CONFIG_PARAMETERS".to_owned()).or_default();
            *parameters = format!("{include} {parameters}").trim_end().to_owned();
        })
    }

    /// Makes this person the author of the commits from now on, or else the bot.
    pub async fn credit(&self, author: Option<&GitIdentity>) -> Result<(), Error> {
        let section = author.map(|GitIdentity { name, email }| author_section(name, email)).unwrap_or_default();
        Ok(self.site.write(&self.credit_file("author"), section.into()).await?)
    }

    /// The link that the thread's commits carry, if they do.
    pub(super) fn thread_link(&self) -> Option<String> {
        let trailer = fs::read_to_string(self.credit_file("trailer")).ok()?;
        Some(trailer.split_once(": ")?.1.to_owned())
    }

    /// Writes the files, and gives the path of the config file.
    async fn install_credit(&self, thread_link: Option<&str>) -> Result<PathBuf, Error> {
        let variable = |name| self.site.variable(name).unwrap_or_default();
        let mut config = author_section(variable("GIT_AUTHOR_NAME"), variable("GIT_AUTHOR_EMAIL"));
        config += "[include]\n\tpath = author\n";
        self.credit(None).await?;
        if let Some(link) = thread_link
            && self.install_hooks(link)?
        {
            // Other repositories, such as those that a test suite makes, keep to their own hooks.
            for pattern in self.own_repositories().await? {
                config += &format!("[includeIf {}]\n\tpath = hooks.config\n", quoted(&format!("gitdir:{pattern}")));
            }
        }
        let path = self.credit_file("config");
        fs::write(&path, config)?;
        Ok(path)
    }

    /// Writes the hooks that link commits to the thread, and says whether they can be run.
    ///
    /// Git must not be pointed at hooks that can't, since the repository's own would then not run either.
    fn install_hooks(&self, thread_link: &str) -> io::Result<bool> {
        let hooks = self.credit_file("hooks");
        fs::create_dir_all(&hooks)?;
        // Each is a file of its own, since a tool that installs hooks may write over one.
        for path in HOOK_NAMES.map(|name| hooks.join(name)) {
            fs::write(&path, HOOK)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
        }
        fs::write(self.credit_file("trailer"), format!("{TRAILER}: {thread_link}"))?;
        fs::write(
            self.credit_file("hooks.config"),
            format!("[core]\n\thooksPath = {}\n", quoted(&path_argument(&hooks))),
        )?;
        Ok(rustix::fs::access(hooks.join(HOOK_NAMES[0]), Access::EXEC_OK).is_ok())
    }

    /// Patterns for the repositories inside the working folder, and for one that a shared folder lies in.
    async fn own_repositories(&self) -> Result<Vec<String>, Error> {
        let folder = self.site.folder().canonicalize()?;
        let mut patterns = vec![format!("{}/", literal_pattern(&folder))];
        if self.is_shared()
            && folder.ancestors().any(|folder| folder.join(".git").exists())
            && let Ok(found) = Git::new(&self.site).run(&["rev-parse", "--absolute-git-dir"]).await
        {
            patterns.push(literal_pattern(Path::new(&found)));
        }
        Ok(patterns)
    }

    fn credit_file(&self, name: &str) -> PathBuf {
        self.state_file("git").join(name)
    }
}

fn author_section(name: &str, email: &str) -> String {
    format!("[author]\n\tname = {}\n\temail = {}\n", quoted(name), quoted(email))
}

/// Quotes any text, such as the name that a person has chosen, as one value of a config file.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace(char::is_control, " "))
}

/// A `gitdir:` pattern that matches exactly this path.
fn literal_pattern(path: &Path) -> String {
    ['\\', '*', '?', '['].into_iter().fold(path_argument(path), |path, mark| path.replace(mark, &format!("\\{mark}")))
}
