#!/bin/sh
# Stands in for a worker's executable, and does what the test put into its environment.
eval "$SCRIPT"
