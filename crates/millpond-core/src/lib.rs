//! Millpond's topologies, operators, tasks and test driver
