mod fencing;
mod recovery;
mod seeds;
mod stage;
mod tables;
mod time;
