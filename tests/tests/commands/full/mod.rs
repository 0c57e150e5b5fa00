mod packages;
mod rollback;
