//! The package, the classes and the test methods that a source file declares.

use super::tokens::{self, Kind, Token};

/// A `@TestFactory` or a `@TestTemplate` may make no test at all.
const TEST_ANNOTATIONS: &[&str] = &["Test", "ParameterizedTest", "RepeatedTest"];
/// Any other annotation may be a condition, or bring one.
const PLAIN_ANNOTATIONS: &str = "Test ParameterizedTest RepeatedTest Nested DisplayName BeforeEach AfterEach BeforeAll \
    AfterAll ValueSource CsvSource EnumSource MethodSource TempDir Timeout Override SuppressWarnings";

#[derive(Default)]
pub(in crate::jvm) struct Outline {
    pub package: String,
    /// The outermost ones.
    pub classes: Vec<String>,
    /// As in `CartTest::WhenEmpty::addsUp`. Only those that run for their class's own sake.
    pub tests: Vec<String>,
    pub may_skip: bool,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let code = tokens::code(text);
        let mut outline = Self { may_skip: may_skip(&code), ..Self::default() };
        // For each open brace, the name of its class, if JUnit runs the tests in that.
        let mut open: Vec<Option<String>> = Vec::new();
        // The declaration so far, without what is in parentheses.
        let (mut head, mut parentheses) = (Vec::<&str>::new(), 0_usize);
        for token in &code {
            match token.text {
                "(" => {
                    head.extend((parentheses == 0).then_some("("));
                    parentheses += 1;
                }
                ")" => parentheses = parentheses.saturating_sub(1),
                _ if parentheses > 0 => {}
                "{" => open.push(outline.enter(&std::mem::take(&mut head), open.last())),
                "}" => {
                    open.pop();
                    head.clear();
                }
                ";" => {
                    if let ["package", name @ ..] = &head[..] {
                        outline.package = name.concat();
                    }
                    head.clear();
                }
                word => head.push(word),
            }
        }
        outline
    }

    /// Notes what `head` declares. Returns its name if that is a class whose tests run.
    fn enter(&mut self, head: &[&str], outer: Option<&Option<String>>) -> Option<String> {
        let has = |word: &str| head.contains(&word);
        let is_marked =
            |name: &str| head.windows(2).any(|it| it[1] == name && "@.".contains(it[0]));
        let class = head.windows(2).find(|pair| pair[0] == "class").map(|pair| pair[1]);
        let runs = !has("abstract") && !has("private") && !has("static");
        match (outer, class) {
            (None, Some(class)) => {
                self.classes.push(class.to_owned());
                runs.then(|| class.to_owned())
            }
            (Some(Some(outer)), Some(class)) if runs && is_marked("Nested") => {
                Some(format!("{outer}::{class}"))
            }
            (Some(Some(outer)), None)
                if runs && TEST_ANNOTATIONS.iter().any(|it| is_marked(it)) =>
            {
                let method = head.windows(3).find(|words| words[0] == "void" && words[2] == "(")?;
                self.tests.push(format!("{outer}::{}", method[1]));
                None
            }
            _ => None,
        }
    }
}

fn may_skip(code: &[Token<'_>]) -> bool {
    let is_plain = |name: &str| PLAIN_ANNOTATIONS.split_whitespace().any(|plain| plain == name);
    let is_telling = |word: &str| {
        let word = word.to_lowercase();
        ["assum", "abort", "skip", "extends", "implements"].iter().any(|it| word.contains(it))
    };
    code.windows(2).any(|pair| pair[0].text == "@" && !is_plain(pair[1].text))
        || code.iter().any(|token| token.kind == Kind::Word && is_telling(token.text))
}

#[cfg(test)]
mod tests {
    use super::Outline;

    #[test]
    fn only_tests_that_surely_run_are_declared() {
        let outline = Outline::of(
            r#"package shop.cart;
            class CartTest {
                @Test void adds() throws Exception { run(() -> { }); class Local { @Test void no() {} } }
                @ParameterizedTest @ValueSource(classes = {A.class}) void each(Class<?> kind) {}
                // @Test void off() {}
                @Test private void hidden() {}
                void helper() { String text = "@Test void quoted() {"; }
                @Nested class Empty { @Test void isFree() {} }
                static class Sample { @Test void no() {} }
            }
            abstract class Base { @Test void inherited() {} }"#,
        );
        assert_eq!(outline.package, "shop.cart");
        assert_eq!(outline.classes, ["CartTest", "Base"]);
        assert_eq!(outline.tests, ["CartTest::adds", "CartTest::each", "CartTest::Empty::isFree"]);
        assert!(!outline.may_skip);
        assert!(Outline::of("class ATest { @Test @Slow void a() {} }").may_skip);
    }
}
