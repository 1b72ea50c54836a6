//! Keeps secrets out of whatever leaves the bot.
