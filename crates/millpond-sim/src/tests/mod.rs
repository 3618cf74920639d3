mod fencing;
mod recovery;
mod seeds;
mod stage;
mod time;
