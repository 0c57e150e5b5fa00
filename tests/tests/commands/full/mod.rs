mod many;
mod packages;
mod rollback;
