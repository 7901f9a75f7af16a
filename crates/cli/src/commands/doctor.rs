use crate::exit::{Exit, Outcome};
use crate::render::{self, Printer};
use gate_api::v1;
use gate_checks::Host;
use gate_client::{address, connection, credentials};
use gate_contract::Preset;
use gate_sandbox::{Confinement, Isolation, Sandbox, SandboxError, Scratch};
use serde::Serialize;
use serde_json::json;
use tokio::runtime::Runtime;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    ok: bool,
    /// Without it the gate can judge no project at all.
    required: bool,
    detail: String,
    fix: Option<String>,
}

impl Finding {
    fn new(name: &'static str, required: bool, result: Result<String, (String, String)>) -> Self {
        match result {
            Ok(detail) => Self { name, ok: true, required, detail, fix: None },
            Err((detail, fix)) => Self { name, ok: false, required, detail, fix: Some(fix) },
        }
    }
}

pub fn run(runtime: &Runtime, confinement: &Confinement, printer: Printer) -> Outcome {
    let mut findings =
        vec![Finding::new("sandbox", true, sandbox(confinement)), Finding::new("git", true, git())];
    for tool in gate_exec::report_tools(
        &Host::current(gate_languages::all().reserved_variables()),
        gate_languages::all().toolchains(),
        &std::env::current_dir()?,
    ) {
        let found = tool
            .found
            .map(|path| path.display().to_string())
            .map_err(|gate_error| (gate_error.reason, gate_error.fix));
        findings.push(Finding::new(tool.name, tool.is_needed, found));
    }
    findings.extend(presets());
    let mut about = v1::GetRunnerResponse::default();
    let runner =
        runtime.block_on(runner(&mut about)).map_err(|failure| (failure.message, String::new()));
    // The checks run elsewhere, so this machine needs no sandbox and no test tool.
    if about.fleet.is_some() || address::is_remote().unwrap_or(false) {
        findings.retain(|finding| finding.name == "git");
    }
    findings.push(Finding::new("runner", true, runner));
    findings.extend(about.fleet.into_iter().flat_map(fleet));
    findings.extend(about.failing_checkers.into_iter().map(|checker| {
        let detail = format!(
            "{} has ended in an error {} times in a row: {}",
            checker.layer().word().unwrap_or("Verification".to_owned()),
            checker.errors_in_a_row,
            checker.reason
        );
        Finding::new("checker", true, Err((detail, checker.fix)))
    }));
    let ok = findings.iter().all(|finding| finding.ok || !finding.required);
    let row = |finding: &Finding| {
        render::diagnosis(
            finding.name,
            finding.ok,
            finding.required,
            &finding.detail,
            finding.fix.as_deref(),
        )
    };
    printer
        .document(&json!({ "ok": ok, "checks": findings }), || findings.iter().map(row).collect());
    Ok(if ok { Exit::Done } else { Exit::CouldNotJudge })
}

/// The servers that the contract in this folder has the gate start.
fn presets() -> Vec<Finding> {
    let (languages, name) = (gate_languages::all(), gate_contract::DEFAULT_CONTRACT);
    let text = std::fs::read_to_string(name).unwrap_or_default();
    let contract = languages.parse_contract(name, &text).unwrap_or_default();
    let (host, mut findings) = (Host::current(languages.reserved_variables()), Vec::new());
    for (name, preset) in [("postgres", Preset::Postgres), ("redis", Preset::Redis)] {
        if contract.all_services().values().any(|service| service.preset == Some(preset)) {
            let found = gate_exec::find_preset(preset, &host)
                .map(|server| server.display().to_string())
                .map_err(|gate_error| (gate_error.reason, gate_error.fix));
            findings.push(Finding::new(name, true, found));
        }
    }
    findings
}

fn fleet(fleet: v1::Fleet) -> Vec<Finding> {
    let fix = "Start nats-server with JetStream there, or correct the runner's --nats, --nats-creds or --nats-ca.";
    let nats = fleet.trouble.map_or(Ok(fleet.nats.clone()), |trouble| {
        Err((format!("{}: {trouble}", fleet.nats), fix.to_owned()))
    });
    let mut workers: Vec<_> =
        fleet.workers.iter().map(|worker| Ok(super::workers::describe(worker))).collect();
    if workers.is_empty() {
        let fix = "Make a key with `gate worker add NAME`, and start `gate-runner worker --nats URL --key FILE`.";
        workers.push(Err(("none is up, so every run waits".to_owned(), fix.to_owned())));
    }
    [Finding::new("nats", true, nats)]
        .into_iter()
        .chain(workers.into_iter().map(|worker| Finding::new("worker", true, worker)))
        .collect()
}

fn sandbox(confinement: &Confinement) -> Result<String, (String, String)> {
    // The runner's own file system decides whether it gets overlays.
    let home = address::home().ok().map(|home| home.path().to_owned()).filter(|home| home.is_dir());
    let scratch =
        Scratch::new_in(&home.unwrap_or_else(std::env::temp_dir)).map_err(SandboxError::from);
    match scratch.and_then(|scratch| Sandbox::probe(scratch.path(), confinement)) {
        Ok(_) if confinement.isolation == Isolation::Process => {
            let files = if gate_sandbox::has_landlock() {
                "with Landlock"
            } else {
                "and without Landlock, so commands can reach your files"
            };
            Ok(format!("process isolation, {files}"))
        }
        Ok(sandbox) if sandbox.has_overlays() => Ok("bubblewrap, with overlays".to_owned()),
        Ok(_) => Ok("bubblewrap, with copies, which are slow: this system refuses to mount an overlay. \
             That takes Linux 5.11, a bubblewrap that is not setuid, and a state folder on a local disk, \
             such as a container's volume"
            .to_owned()),
        Err(error) => Err((error.to_string(), error.fix().to_owned())),
    }
}

fn git() -> Result<String, (String, String)> {
    let output = std::process::Command::new("git").arg("--version").output();
    let output = output.map_err(|error| {
        (format!("git can't be run: {error}"), "Install it with `apt-get install git`.".to_owned())
    })?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Asks the runner for its health, and never starts one.
async fn runner(about: &mut v1::GetRunnerResponse) -> Outcome<String> {
    let named = address::named_address()?;
    let address = named
        .clone()
        .map_or_else(|| address::home().map(|home| address::socket_address(&home)), Ok)?;
    let channel = match connection::reach(&address).await {
        Err(_) if named.is_none() => {
            return Ok(format!(
                "none is up at {address}; the first command that needs one starts it"
            ));
        }
        reached => reached?,
    };
    // Only the admin is told.
    if let Ok(mut client) = credentials::client(&address, channel.clone()).await {
        *about = client
            .get_runner(v1::GetRunnerRequest {})
            .await
            .map(tonic::Response::into_inner)
            .unwrap_or_default();
    }
    let request = HealthCheckRequest { service: v1::gate_service_server::SERVICE_NAME.to_owned() };
    match HealthClient::new(channel).check(request).await?.into_inner().status() {
        ServingStatus::Serving => Ok(format!("serving at {address}")),
        other => Err(crate::exit::Failure::could_not_judge(format!(
            "the runner at {address} is {}",
            other.as_str_name()
        ))),
    }
}
