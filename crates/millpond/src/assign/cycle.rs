//! Finds a round of exchanges that lowers a total cost: a negative cycle, by Bellman and Ford.

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) cost: i64,
}

/// The edges of a cycle whose costs add up to less than zero. Nodes are numbered below `nodes`.
pub(super) fn negative_cycle(nodes: usize, edges: &[Edge]) -> Option<Vec<Edge>> {
    let mut distances = vec![0; nodes];
    let mut reached_by = vec![None; nodes];
    loop {
        let mut improved = None;
        for &edge in edges {
            if distances[edge.from] + edge.cost < distances[edge.to] {
                distances[edge.to] = distances[edge.from] + edge.cost;
                reached_by[edge.to] = Some(edge);
                improved = Some(edge.to);
            }
        }
        // While there is such a cycle, distances fall for ever, and paths come to lead back to it.
        let mut path = std::iter::successors(reached_by[improved?], |edge| reached_by[edge.from]);
        let Some(mut edge) = path.nth(nodes) else { continue };
        let mut cycle = vec![edge];
        while edge.from != cycle[0].to {
            edge = reached_by[edge.from].expect("it is on the cycle");
            cycle.push(edge);
        }
        return Some(cycle);
    }
}
