//! `gate attest`: a signed record that a tree was verified, which can be checked with no runner.

use crate::exit::{Exit, Failure, Outcome};
use crate::render::{Printer, one_line};
use clap::{Args, Subcommand};
use console::style;
use gate_api::v1;
use gate_checks::{Envelope, PublicKey};
use gate_client::connection::connect;
use gate_client::contract_file::load_contract;
use gate_client::paths::real_folder;
use gate_contract::{Pattern, any_match};
use gate_sandbox::{Isolation, Scratch};
use gate_server::attestation::Statement;
use gate_snapshot::{Baseline, Digest, Entry, Manifest, Tree, TreeLimits, TreeStore};
use serde_json::json;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 1 << 20;

#[derive(Subcommand)]
pub enum AttestCommand {
    /// Print a verified task's attestation, which is a DSSE envelope
    Get { id: String },
    /// Print the runner's public key, as PEM
    Key,
    /// Check an attestation against a checkout and a public key, with no runner and no network
    Verify(VerifyArguments),
}

#[derive(Args)]
pub struct VerifyArguments {
    /// What `gate attest get` printed
    file: PathBuf,
    /// The runner's public key. Take it from a place that the work can't change
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The checkout
    #[arg(long, default_value = ".", value_name = "DIR")]
    workspace: PathBuf,
    /// Also require that the work was held to this contract
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    /// Also require that its baseline, and so its locked tests, was the merge base with this branch or commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// With --base: accept that the run had this ignored code, such as a generated file. May be repeated
    #[arg(long, value_name = "GLOB", requires = "base")]
    allow_ignored: Vec<Pattern>,
    /// The weakest isolation to accept
    #[arg(long, default_value = "namespace", value_name = "KIND")]
    isolation: Isolation,
}

pub async fn run(command: AttestCommand, printer: Printer) -> Outcome {
    match command {
        AttestCommand::Get { id } => {
            let envelope = connect()
                .await?
                .get_attestation(v1::GetAttestationRequest { task_id: id })
                .await?
                .into_inner()
                .envelope;
            Printer { json: false }.text(&format!("{envelope}\n"));
        }
        AttestCommand::Key => {
            let key =
                connect().await?.get_runner(v1::GetRunnerRequest {}).await?.into_inner().public_key;
            printer.document(&json!({ "public_key": key }), || key.clone());
        }
        AttestCommand::Verify(arguments) => return verify(&arguments, printer),
    }
    Ok(Exit::Done)
}

fn read(file: &Path) -> Outcome<String> {
    let text = File::open(file).and_then(|file| std::io::read_to_string(file.take(LARGEST_FILE)));
    text.map(|text| text.trim_start_matches('\u{feff}').to_owned())
        .map_err(|error| Failure::usage(format!("can't read {}: {error}", file.display())))
}

fn verify(arguments: &VerifyArguments, printer: Printer) -> Outcome {
    let no_key = || {
        Failure::usage(format!(
            "{} is no Ed25519 public key in PEM. `gate attest key` prints one",
            arguments.key.display()
        ))
    };
    let key = PublicKey::from_pem(&read(&arguments.key)?).ok_or_else(no_key)?;
    let envelope = serde_json::from_str::<Envelope>(&read(&arguments.file)?)
        .map_err(|error| format!("it is no DSSE envelope: {error}"));
    let statement = envelope.and_then(|envelope| Statement::open(&envelope, &key));
    let objection = match &statement {
        Ok(statement) => mismatch(statement, arguments)?,
        Err(why) => Some(why.clone()),
    };
    printer.document(
        &json!({ "valid": objection.is_none(), "reason": objection, "statement": statement.as_ref().ok() }),
        || match (&statement, &objection) {
            (Ok(statement), None) => {
                let (about, digest) =
                    (&statement.predicate.gate, |name| statement.digest(name).unwrap_or_default());
                let unchecked = |given: bool, option: &str| {
                    if given { String::new() } else { format!("  (not checked: {option} does)") }
                };
                let mut lines = vec![
                    format!("tree       {}", digest("tree")),
                    format!(
                        "contract   {}{}",
                        digest("contract"),
                        unchecked(arguments.contract.is_some(), "--contract")
                    ),
                ];
                lines.push(format!(
                    "baseline   {}{}",
                    digest("baseline"),
                    unchecked(arguments.base.is_some(), "--base")
                ));
                lines.extend([
                    format!("tests      {}", digest("tests")),
                    format!("isolation  {}", about.isolation),
                ]);
                lines.extend(
                    about
                        .layers
                        .iter()
                        .map(|(layer, summary)| format!("{layer}         {summary}")),
                );
                lines.extend(
                    (!about.warnings.is_empty())
                        .then(|| format!("warnings   {}", about.warnings.join(", "))),
                );
                let heading = format!(
                    "{}: this checkout was verified as {}, at {}\n",
                    style("valid").green().bold(),
                    one_line(&about.task),
                    one_line(&about.time)
                );
                heading
                    + &lines
                        .iter()
                        .map(|line| format!("  {}\n", one_line(line)))
                        .collect::<String>()
            }
            _ => format!(
                "{}: {}\n",
                style("not valid").red().bold(),
                one_line(&objection.clone().unwrap_or_default())
            ),
        },
    );
    Ok(if objection.is_none() { Exit::Done } else { Exit::Rejected })
}

/// How what is here differs from what `statement` is about.
fn mismatch(statement: &Statement, arguments: &VerifyArguments) -> Outcome<Option<String>> {
    let workspace = real_folder(&arguments.workspace)?;
    let manifest = gate_snapshot::describe(
        &workspace,
        None,
        TreeLimits::NONE,
        gate_languages::all().known_files(),
        None,
    )?
    .outline
    .manifest;
    let differs = |name: &str, digest: String| statement.digest(name) != Some(digest);
    if differs("tree", manifest.digest().to_string()) {
        let inside = [&arguments.file, &arguments.key].into_iter().find(|file| {
            let path = file
                .canonicalize()
                .ok()
                .and_then(|file| gate_snapshot::RelPath::new(file.strip_prefix(&workspace).ok()?));
            path.is_some_and(|path| manifest.contains(&path))
        });
        let hint = inside.map(|file| {
            format!(". {} lies among them: move it out, or have git ignore it", file.display())
        });
        let usual = || {
            ". See `git status`, that --workspace is the folder that was dispatched, and that git converts no line endings".to_owned()
        };
        return Ok(Some(format!(
            "the checkout's files are not those that were verified{}",
            hint.unwrap_or_else(usual)
        )));
    }
    if let Some(path) = gate_snapshot::tracked_beyond(&workspace, &manifest)?.first() {
        return Ok(Some(format!(
            "git tracks {path}, but it is in a cache or among installed packages, which no verdict covers"
        )));
    }
    if arguments.isolation == Isolation::Namespace
        && statement.predicate.gate.isolation != arguments.isolation.to_string()
    {
        return Ok(Some(format!(
            "it was verified under {} isolation, which --isolation must allow",
            statement.predicate.gate.isolation
        )));
    }
    if let Some(file) = &arguments.contract
        && differs(
            "contract",
            gate_languages::all()
                .parse_contract("", &load_contract(file)?.0)
                .map_err(Failure::usage)?
                .digest(),
        )
    {
        return Ok(Some(format!("the work was held to another contract than {}", file.display())));
    }
    arguments.base.as_ref().map_or(Ok(None), |base| {
        baseline_mismatch(statement, arguments, base, &workspace, &manifest)
    })
}

fn baseline_mismatch(
    statement: &Statement,
    arguments: &VerifyArguments,
    base: &str,
    workspace: &Path,
    manifest: &Manifest,
) -> Outcome<Option<String>> {
    let (scratch, commit) =
        (Scratch::new_in(&std::env::temp_dir())?, gate_snapshot::merge_base(workspace, base)?);
    let trees = TreeStore::open(scratch.path(), gate_languages::all().known_files())?;
    let stored = trees.freeze_blobs(workspace, &commit)?;
    let is_attested =
        |manifest: &Manifest| statement.digest("baseline") == Some(manifest.digest().to_string());
    let is_attested_with_either_line_ends = |tree: &Baseline| {
        is_attested(tree.manifest()) || is_attested(&as_checked_out(tree, workspace, manifest))
    };
    // The dispatcher's files may never have been converted, as when git had only added them.
    if !is_attested_with_either_line_ends(&stored)
        && !is_attested_with_either_line_ends(
            &trees.freeze_revision(workspace, &commit, |_| false)?.0,
        )
    {
        return Ok(Some(format!("the work was judged against another baseline than {base}")));
    }
    if let Some(path) = statement
        .predicate
        .gate
        .ignored
        .iter()
        .find(|path| !any_match(&arguments.allow_ignored, path.as_ref()))
    {
        return Ok(Some(format!(
            "the run also had the ignored {path}, which {base} lacks. If that is generated, name it with --allow-ignored"
        )));
    }
    let unseen = gate_snapshot::moved_submodules(workspace, &commit)?
        .into_iter()
        .find(|path| !manifest.has_folder(path));
    Ok(unseen.map(|path| {
        format!("the submodule {path} has moved but is not checked out, so no verdict covers it")
    }))
}

/// With CRLF in the files in which the checkout has it, as `eol=crlf` makes them.
fn as_checked_out(baseline: &Baseline, workspace: &Path, checkout: &Manifest) -> Manifest {
    let converted = |path, entry: &Entry| {
        let Entry::File { executable, .. } = entry else { return None };
        checkout.get(path).filter(|now| *now != entry && matches!(now, Entry::File { .. }))?;
        let [old, now] = [baseline.location(path), workspace.join(path)]
            .map(|file| std::fs::read(file).unwrap_or_default());
        let lines: Vec<&[u8]> = old.split(|&byte| byte == b'\n').collect();
        (!old.contains(&b'\r') && now.windows(2).any(|pair| pair == b"\r\n")).then(|| Entry::File {
            digest: Digest::of(lines.join(&b"\r\n"[..])),
            executable: *executable,
        })
    };
    let entries = baseline.manifest().entries().iter();
    entries
        .map(|(path, entry)| {
            (path.clone(), converted(path, entry).unwrap_or_else(|| entry.clone()))
        })
        .collect()
}
