use super::verdict::layer_name;
use console::{Alignment, measure_text_width, pad_str, style, truncate_str};
use gate_api::text::{duration, one_line};
use gate_api::v1::{Cluster, GetStatsResponse, Share};

const MOST_ROWS: usize = 10;
const MESSAGE_WIDTH: usize = 80;

pub fn stats(stats: &GetStatsResponse) -> String {
    if stats.tasks == 0 {
        return "There is no verdict to count.\n".to_owned();
    }
    let (verdicts, warned) = (
        stats.verdicts.unwrap_or_default(),
        stats.escapes_with_warnings.filter(|share| share.of > 0),
    );
    let tries: Vec<String> = stats
        .attempts_until_verified
        .iter()
        .map(|row| format!("{} in {}", row.tasks, row.attempts))
        .collect();
    let escapes = match stats.escapes.filter(|share| share.of > 0) {
        None => "unknown, since no task is audited. `gate audit` begins".to_owned(),
        audited => {
            format!("{} audited", share(audited))
                + &warned.map(|_| format!("; with warnings, {}", share(warned))).unwrap_or_default()
        }
    };
    let headlines = [
        ("Tasks", stats.tasks.to_string()),
        (
            "Verdicts",
            format!(
                "{} passed, {} rejected, {} not judged",
                verdicts.passed, verdicts.failed, verdicts.errors
            ),
        ),
        ("Pass at the first try", share(stats.first_try)),
        (
            "Attempts until verified",
            stats.mean_attempts.map_or("-".to_owned(), |mean| {
                format!("{mean:.2} on average ({})", tries.join(", "))
            }),
        ),
        ("Escape rate", escapes),
    ];
    let layers = stats.layers.iter().map(|layer| {
        let counts = [layer.runs, layer.rejections, layer.errors].map(|count| count.to_string());
        [
            &[layer_name(layer.layer())][..],
            &counts,
            &[layer.median_ms, layer.p95_ms, layer.total_ms].map(duration),
        ]
        .concat()
    });
    let hints = stats
        .hints
        .iter()
        .map(|hint| vec![hint.code.clone(), hint.given.to_string(), share(hint.got_past)]);
    let flaky = stats
        .flaky_tests
        .iter()
        .map(|flaky| vec![flaky.test.clone(), flaky.count.to_string(), flaky.project.clone()]);
    let cluster = |it: &Cluster| {
        vec![
            it.code.clone(),
            it.count.to_string(),
            it.tasks.to_string(),
            it.example_task_id.clone(),
            it.message.clone(),
        ]
    };
    [
        headlines
            .iter()
            .map(|(name, value)| format!("{:<25}{value}\n", style(name).bold()))
            .collect(),
        table(
            &["LAYER", ">RUNS", ">REJECTIONS", ">ERRORS", ">MEDIAN", ">95%", ">ALL TIME"],
            layers,
        ),
        table(
            &["FAILURE", ">VERDICTS", ">TASKS", "LATEST", "MESSAGE"],
            stats.failures.iter().map(cluster),
        ),
        table(&["HINT", ">GIVEN", "THE NEXT ATTEMPT GOT PAST IT"], hints),
        table(
            &["GATE ERROR", ">VERDICTS", ">TASKS", "LATEST", "MESSAGE"],
            stats.errors.iter().map(cluster),
        ),
        table(&["FLAKY TEST", ">TIMES", "PROJECT"], flaky),
    ]
    .concat()
}

fn share(share: Option<Share>) -> String {
    share.filter(|share| share.of > 0).map_or("-".to_owned(), |share| {
        format!("{}, {} of {}", share.percent(), share.count, share.of)
    })
}

/// A heading that starts with `>` is that of a column of numbers. A table with no rows is left out.
fn table(headings: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>) -> String {
    let more = rows
        .len()
        .checked_sub(MOST_ROWS + 1)
        .map(|rest| format!("… and {} more, which --json lists\n", rest + 1));
    let cell = |text: &String| truncate_str(&one_line(text), MESSAGE_WIDTH, "…").into_owned();
    let mut lines = vec![
        headings
            .iter()
            .map(|heading| style(heading.trim_start_matches('>')).bold().to_string())
            .collect(),
    ];
    lines.extend(rows.take(MOST_ROWS).map(|row| row.iter().map(cell).collect::<Vec<_>>()));
    let width = |column: usize| {
        lines.iter().map(|line| measure_text_width(&line[column])).max().unwrap_or(0)
    };
    let padded = |(column, text): (usize, &String)| {
        let side =
            if headings[column].starts_with('>') { Alignment::Right } else { Alignment::Left };
        pad_str(text, width(column), side, None).into_owned()
    };
    let text = lines.iter().map(|line| {
        format!(
            "\n{}",
            line.iter().enumerate().map(padded).collect::<Vec<_>>().join("  ").trim_end()
        )
    });
    if lines.len() == 1 {
        String::new()
    } else {
        text.collect::<String>() + "\n" + &more.unwrap_or_default()
    }
}
