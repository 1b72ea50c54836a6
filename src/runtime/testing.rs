//! What the runtime's own tests share.

use std::sync::Arc;

use tempfile::TempDir;

use super::place::RealPlaces;
use crate::config::{Config, Environment, SlackTokens};
use crate::demo::slack::{Options, StandIn};
use crate::redact::Redactor;
use crate::slack::Slack;
use crate::slack::api::Api;
use crate::store::Store;

/// What a bot has once it has signed in to the stand-in.
pub struct SignedIn {
    pub stand_in: StandIn,
    pub slack: Slack,
    pub store: Store,
    pub places: Arc<RealPlaces>,
    pub config: Config,
}

impl SignedIn {
    /// `more_config` is added to the least config that works.
    pub async fn new(folder: &TempDir, more_config: &str) -> Self {
        let stand_in = StandIn::start(Options::default()).await.unwrap();
        let settings = format!(
            "slack.api_url = '{}'\naccess.users = ['U0ANA000001']\nstorage = {{ dir = 'state', workspaces = 'work' }}\n\
             agents.main = {{ kind = 'acp', command = ['unused'] }}\n{more_config}",
            stand_in.api_url()
        );
        let config = Config::from_toml(&settings, folder.path(), Environment::default()).unwrap();
        let tokens = SlackTokens { bot: stand_in.bot_token().into(), app: stand_in.app_token().into() };
        let api = Api::new(&config.slack.api_url, &tokens, &config.environment).unwrap();
        let slack = Slack::sign_in(api, Redactor::new(&[])).await.unwrap();
        let store = Store::open(&config.storage.dir).unwrap();
        let places = Arc::new(RealPlaces::new(store.clone(), &config).unwrap());
        Self { stand_in, slack, store, places, config }
    }
}
