//! Proposes a database or a Redis where failing tests ask for one, and learns its settings from their errors.

use super::draft::Draft;
use gate_contract::{Preset, Service, port_variable, url_variable};
use gate_ecosystem::ProjectFolder;
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::sync::LazyLock;

static WANTS_POSTGRES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b5432\b|\.s\.PGSQL|postgres|psycopg\w*\.(?:errors\.)?OperationalError|asyncpg|Is the server running|DATABASE_UR[LI]").unwrap()
});
static WANTS_REDIS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\b6379\b|redis").unwrap());
/// A variable, its scheme, its user and its database.
static URL_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([A-Z][A-Z0-9_]*) *[:=] *["']?((?:postgres|postgresql|redis)(?:\+\w+)?)://(?:(\w*)(?::[^@\s]*)?@)?[^/\s"']*(?:/(\w+))?"#).unwrap()
});
static URL_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b\w*(?:DATABASE|POSTGRES|REDIS|DB)_(?:\w+_)?(?:URL|URI|DSN)\b").unwrap()
});
static UNKNOWN_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(role|database) \\?"([\w-]+)\\?" does not exist"#).unwrap());
static REFUSED_PORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:a server at (?:localhost|127\.0\.0\.1):|port )(\d{4,5})\b").unwrap()
});
/// A variable that names the host of a container.
static HOST_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\b(\w*(?:DB|DATABASE|POSTGRES|PG|REDIS)\w*(?:HOST|SERVER)) *[:=] *["']?(?:db|database|postgres|postgresql|redis)\b"#).unwrap()
});

pub fn has_a_database(draft: &Draft) -> bool {
    in_use(draft, Preset::Postgres).is_some()
}

/// The next thing to try, given what went wrong under `draft`.
pub fn amend(draft: &Draft, project: &ProjectFolder<'_>, trouble: &str) -> Option<Draft> {
    let mut amended = draft.clone();
    for (preset, is_wanted) in [(Preset::Postgres, &WANTS_POSTGRES), (Preset::Redis, &WANTS_REDIS)]
    {
        if in_use(draft, preset).is_none() && is_wanted.is_match(trouble) {
            amended = with_service(&amended, preset, &settings_of(draft, project));
        }
    }
    if amended == *draft
        && let Some(name) = in_use(draft, Preset::Postgres)
    {
        correct_the_database(amended.services.get_mut(&name)?, trouble);
    }
    for found in URL_VARIABLE.find_iter(trouble) {
        let variable = found.as_str().to_uppercase();
        let preset = if variable.contains("REDIS") { Preset::Redis } else { Preset::Postgres };
        if let Some(name) = in_use(&amended, preset) {
            amended = amended
                .with(|tests| _ = tests.env.entry(variable.clone()).or_insert(url_of(&name)));
        }
    }
    (amended != *draft).then_some(amended)
}

/// The name of the suites' service of this kind.
fn in_use(draft: &Draft, preset: Preset) -> Option<String> {
    let mut names = draft.suites.iter().flat_map(|tests| &tests.services);
    names
        .find(|name| draft.services.get(*name).is_some_and(|it| it.preset == Some(preset)))
        .cloned()
}

/// Another project's database may have other settings.
fn free_name(draft: &Draft, preset: Preset) -> String {
    let stem = if preset == Preset::Redis { "redis" } else { "db" };
    let mut names =
        [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}{number}")));
    names.find(|name| !draft.services.contains_key(name)).unwrap_or_default()
}

fn url_of(service: &str) -> String {
    format!("${{{}}}", url_variable(service))
}

/// Also points the project's variables at it. No password is taken over.
fn with_service(draft: &Draft, preset: Preset, settings: &str) -> Draft {
    let name = &free_name(draft, preset);
    let mut urls: Vec<_> = URL_SETTING
        .captures_iter(settings)
        .filter(|url| url[2].starts_with("redis") == (preset == Preset::Redis))
        .collect();
    urls.sort_by_key(|url| !url[0].to_lowercase().contains("test"));
    let mut service = Service { preset: Some(preset), ..Service::default() };
    if let Some(url) = urls.first().filter(|_| preset == Preset::Postgres) {
        let part = |index| {
            url.get(index)
                .map(|it: regex::Match<'_>| it.as_str().to_owned())
                .filter(|it| !it.is_empty() && it != "postgres")
        };
        (service.user, service.database) = (part(3), part(4));
    }

    let mut amended = draft.with(|tests| {
        tests.services.push(name.to_owned());
        for url in urls.iter().rev() {
            // The scheme may name the driver.
            let value = if url[2].contains('+') {
                let user = service.user.as_deref().unwrap_or("postgres");
                let database = service.database.as_deref().unwrap_or(user);
                format!("{}://{user}@127.0.0.1:${{{}}}/{database}", &url[2], port_variable(name))
            } else {
                url_of(name)
            };
            tests.env.insert(url[1].to_owned(), value);
        }
        for host in HOST_SETTING
            .captures_iter(settings)
            .filter(|it| it[1].contains("REDIS") == (preset == Preset::Redis))
        {
            tests.env.insert(host[1].to_owned(), "localhost".to_owned());
        }
    });
    amended.services.insert(name.clone(), service);
    amended
}

fn correct_the_database(database: &mut Service, trouble: &str) {
    if let Some(found) = UNKNOWN_NAME.captures(trouble) {
        let setting = if &found[1] == "role" { &mut database.user } else { &mut database.database };
        *setting = Some(found[2].to_owned());
    } else if let Some(port) =
        REFUSED_PORT.captures(trouble).and_then(|found| found[1].parse().ok())
        && trouble.contains("refused")
        && [Preset::Postgres, Preset::Redis].iter().all(|preset| preset.usual_port() != port)
    {
        database.port = Some(port);
    }
}

/// The suites' variables, and the files that usually set such variables for this folder.
fn settings_of(draft: &Draft, project: &ProjectFolder<'_>) -> String {
    let variables = draft.suites.iter().flat_map(|tests| &tests.env);
    let mut text: String = variables.map(|(name, value)| format!("{name}={value}\n")).collect();
    let is_settings = |path: &&RelPath| {
        let (name, folder) = (path.name(), path.parent().unwrap_or_default());
        let is_named =
            name.starts_with(".env") || name.ends_with(".env") || name.contains("compose");
        is_named && project.folder.is_within(&folder) || folder.as_bytes() == b".github/workflows"
    };
    for path in project
        .baseline
        .manifest()
        .paths()
        .chain(project.baseline.ignored().paths())
        .filter(is_settings)
    {
        let file = project.baseline.location(path);
        if !file.is_symlink() {
            let content = std::fs::read_to_string(file).unwrap_or_default();
            text.extend(
                content
                    .lines()
                    .filter(|line| !line.trim_start().starts_with('#'))
                    .map(|line| format!("{line}\n")),
            );
        }
    }
    text
}
