//! A small tree of XML elements, for poms, settings and reports.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

/// Walking and dropping a tree recurse.
const DEEPEST: usize = 100;

#[derive(Default)]
pub(super) struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    text: String,
    pub children: Vec<Element>,
}

impl Element {
    /// The outermost element. `None` when the text is no XML, or ends in the middle.
    pub fn parse(text: &str) -> Option<Self> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Self> = Vec::new();
        loop {
            let part = match reader.read_event().ok()? {
                Event::Start(start) if open.len() < DEEPEST => {
                    open.push(Self::new(&start));
                    continue;
                }
                Event::End(_) => {
                    let closed = open.pop()?;
                    let Some(outer) = open.last_mut() else { return Some(closed) };
                    outer.children.push(closed);
                    continue;
                }
                Event::Text(part) => part.xml10_content().into_owned(),
                Event::CData(part) => part.xml10_content().into_owned(),
                Event::GeneralRef(entity) => {
                    let written = format!("&{};", entity.xml10_content());
                    quick_xml::escape::unescape(&written).unwrap_or_default().into_owned()
                }
                Event::Start(_) | Event::Eof => return None,
                _ => continue,
            };
            if let Some(element) = open.last_mut() {
                element.text += &part;
            }
        }
    }

    fn new(start: &BytesStart<'_>) -> Self {
        let attributes = start.attributes().flatten().map(|attribute| {
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).unwrap_or_default();
            (attribute.key.as_ref().to_owned(), value.into_owned())
        });
        let name = start.local_name().as_ref().to_owned();
        Self { name, attributes: attributes.collect(), ..Self::default() }
    }

    pub fn text(&self) -> &str {
        self.text.trim()
    }

    pub fn attributes(&self) -> &[(String, String)] {
        &self.attributes
    }

    /// Empty where there is none.
    pub fn attribute(&self, name: &str) -> &str {
        self.attributes.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    /// Empty where there is no such child.
    pub fn text_of(&self, child: &str) -> &str {
        self.child(child).map_or("", Self::text)
    }

    /// The entries of a list, such as each `module` of `modules`.
    pub fn entries(&self, list: &str) -> &[Self] {
        self.child(list).map_or(&[], |list| &list.children)
    }
}

#[cfg(test)]
mod tests {
    use super::Element;

    #[test]
    fn text_is_unescaped_and_a_cut_or_endless_document_is_refused() {
        let text = "<?xml version='1.0'?><a k='1 &lt; 2'><b> x &amp; <![CDATA[<y>]]> </b><c/></a>";
        let root = Element::parse(text).unwrap();
        assert_eq!((root.attribute("k"), root.text_of("b")), ("1 < 2", "x & <y>"));
        assert!((0..text.len()).all(|end| Element::parse(&text[..end]).is_none()));
        assert!(Element::parse(&["<a>".repeat(9999), "</a>".repeat(9999)].concat()).is_none());
    }
}
