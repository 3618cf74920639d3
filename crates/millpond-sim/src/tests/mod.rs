mod races;
mod seeds;
