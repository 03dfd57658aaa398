//! Settings. The environment, `.env` and `errand.toml` are read once, into the typed values of a [`Config`], so a bad
//! value stops start-up by name and no other module parses one.

mod error;
mod file;
mod reload;
mod settings;
mod sources;

pub use error::ConfigError;
use error::Result;
pub use file::*;
pub use reload::SettingsSource;
pub use settings::*;
pub use sources::Env;

pub struct Config {
    pub agents: Vec<AgentSettings>,
    pub database: DatabaseSettings,
    pub engine: EngineSettings,
    pub http: HttpSettings,
    pub memory: MemorySettings,
    pub network: NetworkSettings,
    pub providers: ProviderSettings,
    pub tools: ToolSettings,
    pub file: ConfigFile,
    pub source: SettingsSource,
}

impl Config {
    /// Reads the process's environment, `.env` in the working folder, and the file that `ERRAND_CONFIG` names.
    pub fn load() -> Result<Self> {
        Self::from_env(Env::load()?)
    }

    pub fn has_user_memory(&self) -> bool {
        self.agents.iter().any(|agent| agent.memory == MemoryScope::User)
    }

    pub fn from_env(env: Env) -> Result<Self> {
        let file = ConfigFile::load(&env)?;
        let has_file = file.exists();
        let http = HttpSettings::read(&env)?;
        Ok(Self {
            agents: AgentSettings::read(&env, &file, &http.jwt)?,
            database: DatabaseSettings::read(&env)?,
            engine: EngineSettings::read(&env)?,
            http,
            memory: MemorySettings::read(&env)?,
            network: NetworkSettings::read(&env)?,
            providers: ProviderSettings::read(&env, &file)?,
            tools: ToolSettings::read(&env)?,
            file,
            source: SettingsSource { env, has_file },
        })
    }
}
