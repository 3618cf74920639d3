//! A topology as text and as a diagram.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::graph::{GlobalUse, Graph, Node, Role};

pub(super) struct Text<'a>(pub(super) &'a Graph);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, nodes) in self.0.sub_topologies().into_iter().enumerate() {
            writeln!(f, "sub-topology {index}")?;
            for id in nodes {
                let node = &self.0.nodes[id];
                write!(f, "  {id}: {}", label(node).escape_debug())?;
                for (nth, child) in node.children.iter().enumerate() {
                    write!(f, "{} {child}", if nth == 0 { " ->" } else { "," })?;
                }
                node.borrowers.iter().try_for_each(|borrower| write!(f, ", read by {borrower}"))?;
                writeln!(f)?;
            }
        }
        for GlobalUse { name, topic, .. } in &self.0.globals {
            writeln!(f, "global {} from {}", name.escape_debug(), topic.escape_debug())?;
        }
        Ok(())
    }
}

pub(super) struct Mermaid<'a>(pub(super) &'a Graph);

impl Display for Mermaid<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "flowchart TD")?;
        for (index, nodes) in self.0.sub_topologies().into_iter().enumerate() {
            writeln!(f, "  subgraph s{index} [\"sub-topology {index}\"]")?;
            for id in nodes {
                let node = &self.0.nodes[id];
                match node.role {
                    Role::Stateful { .. } => writeln!(f, "    n{id}[({})]", quoted(&label(node)))?,
                    _ => writeln!(f, "    n{id}({})", quoted(node.operator))?,
                }
            }
            writeln!(f, "  end")?;
        }
        let mut topics = BTreeMap::new();
        for (id, node) in self.0.nodes.iter().enumerate() {
            if let Role::Source(topic) | Role::Sink(topic) = &node.role {
                let unused = topics.len();
                let number = *topics.entry(topic).or_insert(unused);
                let topic = format!("t{number}[{}]", quoted(&topic.short_name()));
                match node.role {
                    Role::Source(_) => writeln!(f, "  {topic} --> n{id}")?,
                    _ => writeln!(f, "  n{id} --> {topic}")?,
                }
            }
            for child in &node.children {
                writeln!(f, "  n{id} --> n{child}")?;
            }
            node.borrowers
                .iter()
                .try_for_each(|borrower| writeln!(f, "  n{id} -.-> n{borrower}"))?;
        }
        for (index, GlobalUse { name, topic, .. }) in self.0.globals.iter().enumerate() {
            let store = quoted(&format!("global {name}"));
            writeln!(f, "  gt{index}[{}] --> g{index}[({store})]", quoted(topic))?;
        }
        Ok(())
    }
}

fn label(node: &Node) -> String {
    match &node.role {
        Role::Inner | Role::Port => node.operator.to_owned(),
        Role::Source(topic) | Role::Sink(topic) => {
            format!("{} {}", node.operator, topic.short_name())
        }
        Role::Stateful { stores, processor } => {
            let mut label = node.operator.to_owned();
            label.extend(processor.iter().flat_map(|processor| [" ", &processor.name]));
            for (nth, store) in stores.iter().enumerate() {
                label.extend([if nth == 0 { " in " } else { " and " }, &store.name]);
            }
            label
        }
    }
}

/// Names are not checked until the topology runs, so any of them may hold markup.
fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' | ' ' | '.' | '_' | '-' | '(' | ')' => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
