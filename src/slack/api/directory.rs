//! Calls that describe the bot, users, user groups and channels.

use serde_json::Value;

use super::page::{PAGE_SIZE, ResultPage};
use super::{Api, ApiError, FormFields, Token, date, missing_field};
use crate::clock::now;
use crate::config::GitIdentity;
use crate::conversation::{ChannelId, UserId};
use crate::slack::json::Fields;

/// The size of a page of a channel's members. Slack takes less than 1,000.
const MEMBERS_PAGE_SIZE: u16 = 500;

/// Who the bot is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub user: UserId,
    pub name: String,
    pub bot_id: Option<String>,
    /// The id of the bot's workspace.
    pub team: String,
    pub team_name: String,
    /// The workspace's address, for links to its messages.
    pub url: Option<url::Url>,
    /// The id of the bot's organisation, on Enterprise Grid.
    pub enterprise: Option<String>,
    /// The scopes that were granted, if Slack named them.
    pub scopes: Option<Vec<String>>,
}

/// What Slack says of a user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserProfile {
    pub id: UserId,
    /// The name that colleagues see. The person chose it, so it is text to escape.
    pub name: String,
    /// Their full name and address. Slack gives the address only to an app with the scope for it.
    pub identity: Option<GitIdentity>,
    /// The IANA name of their time zone.
    pub zone: Option<String>,
    pub guest: bool,
    pub bot: bool,
    pub deleted: bool,
    /// The id of the user's workspace.
    pub team: Option<String>,
    /// The id of the user's organisation, on Enterprise Grid.
    pub enterprise: Option<String>,
}

impl UserProfile {
    /// Whether this person is in the bot's workspace, or in another of the same organisation.
    pub fn belongs_to(&self, home: &Identity) -> bool {
        let ours = |id: &String| *id == home.team || Some(id) == home.enterprise.as_ref();
        self.team.iter().chain(&self.enterprise).any(ours)
    }
}

/// What Slack says of a channel, or of the messages between a few people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelInfo {
    pub id: ChannelId,
    /// Its name without the `#`. Direct messages have none.
    pub name: Option<String>,
    /// Whether Slack says explicitly that it is a public channel.
    pub is_public: bool,
    /// Whether it is shared with another organisation, or is about to be.
    pub is_shared_outside: bool,
}

impl ChannelInfo {
    fn parse(channel: &Value) -> Option<Self> {
        Some(Self {
            id: channel.id("id")?,
            name: channel.string("name"),
            is_public: channel["is_private"] == false && !channel.flag("is_im") && !channel.flag("is_mpim"),
            is_shared_outside: channel.flag("is_ext_shared") || channel.flag("is_pending_ext_shared"),
        })
    }
}

impl Api {
    /// `auth.test`.
    pub async fn identity(&self) -> Result<Identity, ApiError> {
        let sent = now();
        let (headers, reply) = self.call_as(Token::Bot, "auth.test", FormFields::new()).await?;
        if let Some(date) = date(&headers) {
            self.clock().observe_sign_in_date(date, sent);
        }
        let scopes = headers.get("x-oauth-scopes").and_then(|scopes| scopes.to_str().ok());
        Ok(Identity {
            user: reply.id("user_id").ok_or_else(|| missing_field("user_id"))?,
            name: reply.string("user").unwrap_or_default(),
            bot_id: reply.id("bot_id"),
            team: reply.id("team_id").unwrap_or_default(),
            team_name: reply.string("team").unwrap_or_default(),
            url: reply.parsed("url"),
            enterprise: reply.id("enterprise_id"),
            scopes: scopes.map(|list| list.split([',', ' ']).filter(|s| !s.is_empty()).map(String::from).collect()),
        })
    }

    /// `users.info`.
    pub async fn user(&self, id: &UserId) -> Result<UserProfile, ApiError> {
        let reply = self.call("users.info", vec![("user", id.to_string())]).await?;
        let user = reply.get("user").filter(|user| user.is_object()).ok_or_else(|| missing_field("user"))?;
        let profile = &user["profile"];
        let names =
            [profile.text("display_name"), profile.text("real_name"), user.text("real_name"), user.text("name")];
        let full_name = profile.text("real_name").or(user.text("real_name")).or(user.text("name"));
        let identity = full_name.zip(profile.text("email"));
        Ok(UserProfile {
            id: id.clone(),
            identity: identity.map(|(name, email)| GitIdentity { name: name.to_owned(), email: email.to_owned() }),
            name: names.into_iter().flatten().next().unwrap_or(id.as_str()).to_owned(),
            zone: user.string("tz"),
            guest: user.flag("is_restricted") || user.flag("is_ultra_restricted"),
            bot: user.flag("is_bot") || user.flag("is_workflow_bot") || id.as_str() == "USLACKBOT",
            deleted: user.flag("deleted"),
            team: user.id("team_id"),
            enterprise: user["enterprise_user"].id("enterprise_id").or_else(|| user.id("enterprise_id")),
        })
    }

    /// The id of the app that a bot user belongs to, if `users.info` names it.
    pub async fn app_of(&self, bot: &UserId) -> Result<Option<String>, ApiError> {
        let reply = self.call("users.info", vec![("user", bot.to_string())]).await?;
        Ok(reply["user"]["profile"].id("api_app_id"))
    }

    /// `conversations.info`.
    pub async fn channel(&self, id: &ChannelId) -> Result<ChannelInfo, ApiError> {
        let reply = self.call("conversations.info", vec![("channel", id.to_string())]).await?;
        ChannelInfo::parse(&reply["channel"]).ok_or_else(|| missing_field("channel"))
    }

    /// `conversations.members`.
    pub async fn channel_members(&self, id: &ChannelId, cursor: Option<&str>) -> Result<ResultPage<UserId>, ApiError> {
        let mut form = vec![("channel", id.to_string()), ("limit", MEMBERS_PAGE_SIZE.to_string())];
        form.extend(cursor.map(|cursor| ("cursor", cursor.into())));
        let reply = self.call("conversations.members", form).await?;
        ResultPage::of(&reply, cursor, "members", |member| member.as_str().map(UserId::from))
    }

    /// `usergroups.users.list`.
    pub async fn group_members(&self, group: &str) -> Result<Vec<UserId>, ApiError> {
        Ok(self.call("usergroups.users.list", vec![("usergroup", group.into())]).await?.ids("users"))
    }

    /// `users.conversations`: the channels and direct messages that the bot is in.
    pub async fn conversations(&self, cursor: Option<&str>) -> Result<ResultPage<ChannelInfo>, ApiError> {
        let mut form = vec![
            ("types", "public_channel,private_channel,mpim,im".into()),
            ("exclude_archived", "true".into()),
            ("limit", PAGE_SIZE.to_string()),
        ];
        form.extend(cursor.map(|cursor| ("cursor", cursor.into())));
        ResultPage::of(&self.call("users.conversations", form).await?, cursor, "channels", ChannelInfo::parse)
    }
}
