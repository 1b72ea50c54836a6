//! `turnwatch init`: from nothing to a Slack app and a config.

mod answers;
mod files;
mod tokens;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use dialoguer::Input;
use tokio::runtime::Runtime;

use self::answers::Answers;
use self::tokens::ObtainedToken;
use super::doctor::slack as checks;
use super::manifest::{App, app_name, check_stop_command};
use super::{print, progress};
use crate::config::{self, Config, ConfigFile, ConfigSource, Inputs, PRESETS, Preset, TokenKind, Variables};
use crate::slack::api::Api;

const EXAMPLES: &str = "\
Examples:
  turnwatch init
  turnwatch init --no-input --users U0123456789 --agent codex --repo git@git.example.com:team/app.git

Without prompts, the tokens come from SLACK_BOT_TOKEN and SLACK_APP_TOKEN, or can be added later.
A new config goes in your config folder, unless --config names a file.";

/// What is said when a group was named after the manifest was shown.
const GROUP_SCOPE_NOTE: &str = "
A user group needs the scope usergroups:read, which the manifest above lacks.
Add it to the bot token's scopes under OAuth & Permissions, and reinstall the app. The tokens stay the same.
";

/// The arguments of `turnwatch init`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct InitArgs {
    #[command(flatten)]
    source: ConfigSource,
    #[command(flatten)]
    answers: Answers,
    /// What the bot is called in Slack
    #[arg(long, default_value = "turnwatch", value_parser = app_name)]
    name: String,
    /// Ask nothing, as when not on a terminal
    #[arg(long, short = 'y', alias = "yes")]
    no_input: bool,
    /// Don't ask Slack about the tokens and the people
    #[arg(long)]
    no_check: bool,
    /// Write tokens from the environment to the .env file too, like those that are typed
    #[arg(long)]
    save_tokens: bool,
    /// Replace a config that exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: InitArgs) -> Result<()> {
    let path =
        args.source.path()?.or_else(ConfigSource::personal_file).context("name the file to write with --config")?;
    ensure!(args.force || !path.exists(), "{} exists. Edit it, or replace it with --force.", path.display());
    let wizard = Wizard {
        interactive: !args.no_input && std::io::stdin().is_terminal() && std::io::stderr().is_terminal(),
        variables: Variables::beside(Some(&path))?,
        runtime: super::async_runtime()?,
        path,
        args,
    };
    wizard.run()
}

/// One run of `turnwatch init`.
struct Wizard {
    args: InitArgs,
    /// The config file to write.
    path: PathBuf,
    variables: Variables,
    /// Whether questions may be asked.
    interactive: bool,
    runtime: Runtime,
}

impl Wizard {
    fn run(&self) -> Result<()> {
        let answers = self.first_answers()?;
        let needs = self.inputs(&answers).app_needs().map_err(without_file_and_line)?;
        check_stop_command(&needs.slack)?;
        print_how_to_create(&App { name: &self.args.name, needs: &needs })?;
        let tokens = self.obtain_tokens(&needs.slack)?;

        let api = match tokens.iter().find(|token| token.kind == TokenKind::Bot) {
            Some(bot) if !self.args.no_check => Some(self.api(&needs.slack, &bot.secret)?),
            _ => None,
        };
        let answers = self.choose_people(answers, api.as_ref())?;
        let answers = self.choose_folder(answers)?;
        self.config(&answers)?;
        self.save(&answers, &tokens)?;
        self.print_what_to_do_next(&tokens)?;
        if !needs.uses_groups && !answers.groups.is_empty() {
            print(GROUP_SCOPE_NOTE)?;
        }
        Ok(())
    }

    /// The answers from the command line and the variables, with an agent chosen.
    fn first_answers(&self) -> Result<Answers> {
        let mut answers = self.args.answers.clone();
        answers.agent = Some(self.choose_agent()?);
        for (list, variable) in [(&mut answers.users, "TURNWATCH_USERS"), (&mut answers.groups, "TURNWATCH_GROUPS")] {
            if list.is_empty() {
                list.extend(self.variables.get(variable).map(str::to_owned));
            }
        }
        answers.separate_groups();
        Ok(answers)
    }

    /// Takes the agent that was named, or one that is installed, or asks.
    fn choose_agent(&self) -> Result<String> {
        let installed =
            PRESETS.iter().filter_map(|preset| Some((preset.name, self.variables.find_program(preset.command[0])?)));
        let installed: Vec<_> = installed.collect();
        for (name, program) in &installed {
            print(format!("Found {name} at {}\n", program.display()))?;
        }
        let names = PRESETS.iter().map(|preset| preset.name).collect::<Vec<_>>().join(", ");
        let accept = |name: &str| {
            let known = Preset::named(name).is_some();
            ensure!(known, "choose one of {names}. Any other agent can be added to the config afterwards.");
            if !installed.iter().any(|(found, _)| *found == name) {
                eprintln!("warning: {name} is not on PATH. Install it before running the bot.");
            }
            Ok(name.to_owned())
        };
        let first = installed.first().map(|(name, _)| *name);
        match (self.args.answers.agent.as_deref().or(self.variables.get("TURNWATCH_AGENT")), first) {
            (Some(name), _) => accept(name),
            (None, Some(name)) if !self.interactive || installed.len() == 1 => accept(name),
            (None, _) if self.interactive => ask(&format!("Which agent? ({names})"), first, accept),
            (None, _) => bail!("found none of {names} on PATH. Install one, or name one with --agent."),
        }
    }

    /// Checks the people who were named, or asks for some. With `api`, they are looked up in Slack.
    fn choose_people(&self, answers: Answers, api: Option<&Api>) -> Result<Answers> {
        let accept = |answers: Answers| {
            let config = self.config(&answers)?;
            if let Some(api) = api {
                let names =
                    self.runtime.block_on(progress::showing("Asking Slack", checks::check_people(api, &config)));
                print(format!("Access: {}\n", names.into_result()?))?;
            }
            Ok(answers)
        };
        if !answers.users.is_empty() || !answers.groups.is_empty() {
            return accept(answers);
        }
        ensure!(self.interactive, "say who may use the bot, with --users U0123456789");
        eprintln!("\nA member id is in a Slack profile, under ⋮ > Copy member ID. A user group's id starts with S.");
        ask("Who may use the bot? (member or group ids)", None, |ids| {
            let mut answers = answers.clone();
            answers.users.push(ids.to_owned());
            answers.separate_groups();
            accept(answers)
        })
    }

    /// Asks where the agent is to work, unless that was given.
    fn choose_folder(&self, answers: Answers) -> Result<Answers> {
        if !self.interactive || answers.repo.is_some() || answers.workdir.is_some() {
            return Ok(answers);
        }
        eprintln!("\nEach thread gets its own clone of a repository. Any other folder is shared by all threads.");
        ask("Which repository or folder? (URL or path)", Some("none"), |place| {
            let mut answers = answers.clone();
            if place != "none" {
                answers.set_folder(place)?;
            }
            self.config(&answers).map(|_| answers)
        })
    }

    fn inputs(&self, answers: &Answers) -> Inputs {
        Inputs {
            file: Some(ConfigFile { path: self.path.clone(), text: answers.to_toml() }),
            variables: self.variables.clone(),
        }
    }

    /// Loads the answers as a config, so that what is written is sure to load.
    fn config(&self, answers: &Answers) -> Result<Config> {
        Ok(self.inputs(answers).config().map_err(without_file_and_line)?)
    }

    /// Writes the config file, and the tokens that would otherwise be lost.
    fn save(&self, answers: &Answers, tokens: &[ObtainedToken]) -> Result<()> {
        self.save_tokens(tokens)?;
        files::write_private(&self.path, &answers.to_toml())?;
        print(format!("\nWrote {}\n", self.path.display()))
    }

    fn print_what_to_do_next(&self, tokens: &[ObtainedToken]) -> Result<()> {
        print("\nNext:\n")?;
        self.print_what_tokens_need(tokens)?;
        let option = match &self.args.source.config {
            Some(_) => format!(" --config {}", shlex::try_quote(&self.path.to_string_lossy())?),
            None => String::new(),
        };
        print(format!(
            "  turnwatch doctor{option}\n  turnwatch run{option}\n  invite @{} to a channel, and mention it\n",
            self.args.name
        ))
    }
}

/// Shows both ways to create the app, since Slack's dialog can drop a manifest that comes in a link.
fn print_how_to_create(app: &App) -> Result<()> {
    print(format!(
        "\nIf you have no Slack app for this bot yet, this link creates one:\n\n{}\n\n\
         If Slack does not fill in the manifest, choose \"From a manifest\", then YAML, and paste this:\n\n{}\n",
        app.link(),
        app.manifest()
    ))
}

/// Asks until `accept` takes the answer.
fn ask<T>(question: &str, default: Option<&str>, accept: impl Fn(&str) -> Result<T>) -> Result<T> {
    loop {
        let mut input = Input::<String>::new().with_prompt(question);
        if let Some(default) = default {
            input = input.default(default.to_owned());
        }
        match accept(input.interact_text()?.trim()) {
            Ok(answer) => return Ok(answer),
            Err(error) => eprintln!("Not accepted: {error:#}"),
        }
    }
}

/// Keeps only the key of an error's location, since the file is not written yet.
fn without_file_and_line(error: config::Error) -> config::Error {
    config::Error { location: error.location.rsplit(": ").next().unwrap_or_default().to_owned(), ..error }
}
