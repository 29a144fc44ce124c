"""Plans, frames and the step function."""
