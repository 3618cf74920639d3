mod fencing;
mod recovery;
mod seeds;
mod stage;
