use gate_snapshot::RelPath;

#[test]
fn blank_lines_and_comments_are_not_code() {
    for (name, text, expected) in [
        (
            "a.py",
            "\"\"\"Doc\nstring\"\"\"\n# comment\n\ndef f():  # trailing\n    'doc'\n    pass\n",
            2,
        ),
        ("a.py", "QUERY = '''\n# not a comment\n\nselect'''\r\n", 3),
        ("a.py", "def broken(:\n# comment\n    x = 1\n", 2),
        (
            "a.rs",
            "/* one\n two */\n// three\nfn f<'a>() {} /* four */\nlet s = \"/*\";\nlet t = 1;\n",
            3,
        ),
        ("a.ts", "const a = '/*';\nconst b = `\n// text\n`;\n/** doc */\n", 4),
        ("a.sql", "-- comment\nselect 1;\n", 1),
        ("run.sh", "#!/bin/sh\n# comment\nls *.c /*.h\necho\n", 2),
        ("README.md", "# Title\n\n<!-- padding\npadding -->\nDon't \"quote\n", 2),
        ("notes.txt", "# counted\n \n// counted\n", 2),
    ] {
        assert_eq!(
            gate_languages::all().lines_of_code(&RelPath::new(name).unwrap(), text),
            expected,
            "{name}: {text}"
        );
    }
}

#[test]
fn deeply_nested_python_does_not_overflow_the_stack() {
    for text in [
        "(".repeat(300_000),
        "-".repeat(300_000) + "1",
        "1+".repeat(300_000) + "1",
        "a".to_owned() + &".b".repeat(300_000),
    ] {
        assert_eq!(gate_languages::all().lines_of_code(&RelPath::new("a.py").unwrap(), &text), 1);
    }
}
