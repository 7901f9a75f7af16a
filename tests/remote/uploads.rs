use super::*;
use gate_api::v1::tree_entry::Content;
use gate_api::v1::{TreeEntry, UploadTreeRequest};
use gate_snapshot::Digest;
use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

/// Returns its port, and the bytes that have passed in both directions.
fn counting_proxy(target: u16) -> (u16, Arc<AtomicUsize>) {
    let (listener, count) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let result = (listener.local_addr().unwrap().port(), Arc::clone(&count));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", target)).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                let count = Arc::clone(&count);
                std::thread::spawn(move || {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(size @ 1..) = from.read(&mut buffer) {
                        count.fetch_add(size, Ordering::SeqCst);
                        let _ = to.write_all(&buffer[..size]);
                    }
                    to.shutdown(std::net::Shutdown::Write)
                });
            }
        }
    });
    result
}

#[test]
fn one_changed_file_of_fifty_thousand_takes_under_100_kb() {
    let site = Site::secure();
    let project = site.world.project("large", NOTES_CONTRACT);
    (0..50_000).for_each(|number| {
        _ = project.write(&format!("data/{}/{number}.txt", number % 250), &number.to_string())
    });
    let (port, count) = counting_proxy(site.port);
    let bytes_for = |line: &str| {
        run(site
            .command(GATE)
            .args(line.split(' '))
            .env("GATE_ADDR", format!("https://localhost:{port}")))
        .exits(0);
        count.swap(0, Ordering::SeqCst)
    };
    let whole = bytes_for("dispatch one --workspace large");
    project.write("notes.txt", "done");
    let [submit, dispatch] = ["submit one", "dispatch two --workspace large"].map(bytes_for);
    println!(
        "{whole} bytes for the first dispatch, {submit} for the submission, {dispatch} for the next dispatch"
    );
    assert!(whole > 2_000_000 && submit < 100_000 && dispatch < 100_000);
}

fn file(path: &str, content: &str) -> TreeEntry {
    TreeEntry {
        path: path.into(),
        content: Some(Content::Digest(Digest::of(content).0.to_vec())),
        ..Default::default()
    }
}

/// Sends `sent` as the content of `claimed`. Returns how many digests the runner has asked for, and its last word.
async fn upload(
    site: &Site,
    token: &str,
    task: &str,
    entries: Vec<TreeEntry>,
    content: Option<[&str; 2]>,
) -> (usize, Result<(), String>) {
    let channel = gate_api::connect(&format!("http://127.0.0.1:{}", site.port)).await.unwrap();
    let content = content.map(|[claimed, sent]| {
        [&Digest::of(claimed).0[..], &(sent.len() as u64).to_be_bytes(), sent.as_bytes()].concat()
    });
    let requests = [
        UploadTreeRequest { task_id: task.to_owned(), ..Default::default() },
        UploadTreeRequest { entries, ends_list: true, ..Default::default() },
        UploadTreeRequest { content: content.unwrap_or_default(), ..Default::default() },
    ];
    let mut lacking = 0;
    let exchange = async {
        let mut replies = gate_api::client(channel, token)?
            .upload_tree(tokio_stream::iter(requests))
            .await?
            .into_inner();
        while let Some(reply) = replies.message().await? {
            lacking += reply.lacking.len();
        }
        Ok(())
    };
    let result = exchange
        .await
        .map_err(|status: tonic::Status| format!("{:?}: {}", status.code(), status.message()));
    (lacking, result)
}

#[tokio::test]
async fn no_upload_leaves_its_tree_or_its_limits() {
    let site = Site::new("--max-files 10 --max-bytes 1MiB");
    site.world.project("mine", NOTES_CONTRACT);
    let (token, outside) = (site.dispatch("mine"), site.world.path("outside"));
    std::fs::create_dir(&outside).unwrap();
    let link = TreeEntry {
        path: "link".into(),
        content: Some(Content::LinkTarget(outside.to_str().unwrap().into())),
        ..Default::default()
    };
    let (absolute, large, half) =
        (format!("{}/a", outside.display()), "a".repeat(2 << 20), "a".repeat(600 << 10));
    let paths =
        ["../a", "a/../../b", &absolute, "", "a//b", "./a", ".git/config", "a\0b", &large[..300]];
    let mut cases: Vec<_> =
        paths.iter().map(|path| (vec![file(path, "a")], ["a"; 2], "is no plain path")).collect();
    cases.extend([
        (vec![link, file("link/a", "a")], ["a"; 2], "below a file or a link"),
        (vec![file("gate.toml/a", "a")], ["a"; 2], "below a file or a link"),
        (vec![file("tests/__pycache__/test_a.pyc", "a")], ["a"; 2], "never delivered"),
        (vec![file("node_modules/a.js", "a")], ["a"; 2], "never delivered"),
        (vec![file("notes.txt", "a")], ["a", "b"], "Aborted"),
        ((0..10).map(|number| file(&number.to_string(), "a")).collect(), ["a"; 2], "--max-files"),
        (vec![file("a", &large)], [&large; 2], "--max-bytes"),
        (vec![file("a", &half), file("b", &half)], [&half; 2], "--max-bytes"),
    ]);
    for (entries, content, cause) in cases {
        let (_, result) = upload(&site, &token, "mine", entries.clone(), Some(content)).await;
        assert!(
            result.as_ref().is_err_and(|refusal| refusal.contains(cause)),
            "{entries:?}: {result:?}"
        );
    }
    assert_eq!(std::fs::read_dir(outside).unwrap().count(), 0);
    assert_eq!(
        upload(&site, &token, "mine", vec![file("notes.txt", "a")], Some(["a"; 2])).await,
        (1, Ok(()))
    );
}

#[tokio::test]
async fn a_digest_obtains_no_file_of_another_task_and_does_not_tell_whether_there_is_one() {
    let site = Site::new("");
    let theirs = site.world.project("theirs", NOTES_CONTRACT);
    theirs.write("secret.txt", "in the baseline");
    site.dispatch("theirs");
    theirs.write("notes.txt", "in the work");
    site.gate("submit theirs").exits(0);
    site.world.project("mine", NOTES_CONTRACT).write("own.txt", "my own");
    let token = site.dispatch("mine");

    for content in ["in the baseline", "in the work", "nowhere"] {
        let (lacking, result) =
            upload(&site, &token, "mine", vec![file("notes.txt", content)], None).await;
        assert!(
            lacking == 1 && result.is_err_and(|refusal| refusal.contains("has ended without")),
            "{content}"
        );
    }
    assert_eq!(
        upload(&site, &token, "mine", vec![file("notes.txt", "my own")], None).await,
        (0, Ok(()))
    );
    for task in ["theirs", ""] {
        assert!(
            upload(&site, &token, task, Vec::new(), None)
                .await
                .1
                .unwrap_err()
                .starts_with("PermissionDenied")
        );
    }
}
